//! Runs the examples as their readers would.

#[path = "../../crates/seawall-sql/tests/postgres/server.rs"]
mod postgres;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use reqwest::blocking::Client;

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("NO_PROXY", "127.0.0.1");
    command
}

/// The `rates` example, with the URLs that it has printed.
struct Rates {
    process: Child,
    dashboard: String,
    rate: String,
    stop_primary: String,
    stop_backup: String,
}

impl Rates {
    fn start() -> Self {
        let mut command = command(env!("CARGO_BIN_EXE_rates"));
        let command = command.arg("127.0.0.1:0").stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let [dashboard, rate, stop_primary, stop_backup] = [(); 4].map(|()| {
            let line = lines.next().expect("it should start").unwrap();
            line.rsplit(' ').next().unwrap().to_owned()
        });
        Self {
            process,
            dashboard,
            rate,
            stop_primary,
            stop_backup,
        }
    }
}

impl Drop for Rates {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn client() -> Client {
    let _ = rustls_graviola::default_provider().install_default();
    Client::builder().no_proxy().build().unwrap()
}

#[test]
fn the_service_falls_back_and_then_asks_its_callers_to_wait() {
    let (rates, client) = (Rates::start(), client());
    let ask = || client.get(&rates.rate).send().unwrap();
    assert_eq!(ask().text().unwrap(), "1.08 from the primary\n");
    let odd = client.get(rates.rate.replace("USD", "..%2Fdown"));
    assert_eq!(odd.send().unwrap().status(), 400);

    client.post(&rates.stop_primary).send().unwrap();
    client.post(&rates.stop_backup).send().unwrap();
    assert_eq!(ask().status(), 500);

    let start_backup = rates.stop_backup.replace("down", "up");
    client.post(start_backup).send().unwrap();
    assert_eq!(ask().text().unwrap(), "1.07 from the backup\n");
    let read = |url: &str| client.get(url).send().unwrap().text().unwrap();
    assert!(read(&rates.dashboard).contains("<html"));
    let series = read(&rates.dashboard.replace("dashboard", "prometheus"));
    let counted = r#"seawall_fallbacks_total{application="rates",name="either"} 2"#;
    assert!(series.lines().any(|line| line == counted), "{series}");

    client.post(&rates.stop_backup).send().unwrap();
    let refusal = (0..200).map(|_| ask()).find(|it| it.status() == 429);
    assert!(refusal.unwrap().headers().contains_key("retry-after"));
}

#[test]
fn the_blocking_client_retries_a_get() {
    let rates = Rates::start();
    let get = || {
        let url = rates.stop_primary.replace("down", "rates/USD");
        let mut command = command(env!("CARGO_BIN_EXE_blocking"));
        let output = command.args(["GET", &url]).output().unwrap();
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap())
    };
    assert_eq!(get(), ["200 OK\n1.08\n", ""]);

    client().post(&rates.stop_primary).send().unwrap();
    let [answer, events] = get();
    assert_eq!(answer, "503 Service Unavailable\n\n");
    assert!(events.contains("3 attempts"), "{events}");
}

#[test]
fn the_llm_client_gets_every_answer_and_no_429() {
    let output = command(env!("CARGO_BIN_EXE_llm")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        text.matches("is answered. (100 tokens)").count(),
        30,
        "{text}"
    );
    assert!(
        output.status.success() && text.ends_with("refused 0 of 30 requests.\n"),
        "{text}"
    );
}

#[test]
fn the_client_of_three_replicas_loses_no_call() {
    let output = command(env!("CARGO_BIN_EXE_replicas")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.contains("attempts, ejected") && text.ends_with("400 of 400 calls succeeded.\n"),
        "{text}"
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_tellers_commit_every_transfer_once() {
    let server = postgres::Postgres::start();
    let output = command(env!("CARGO_BIN_EXE_transfers"))
        .arg(server.url())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        text.starts_with("200 transfers") && text.contains("accounts hold 4000."),
        "{output:?}"
    );
}

/// A process that is ended when the test is, with the lines that it prints.
struct Running(Child, std::io::Lines<BufReader<std::process::ChildStdout>>);

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self(process, lines)
    }

    /// The lines up to the first that holds `end`, or all of them.
    fn read_to(&mut self, end: &str) -> Vec<String> {
        let mut lines = Vec::<String>::new();
        while !lines.last().is_some_and(|it| it.contains(end))
            && let Some(line) = self.1.next()
        {
            lines.push(line.unwrap());
        }
        lines
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
#[ignore = "needs redis-server"]
fn the_consumer_sets_poison_aside_reconnects_and_stops() {
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let (url, folder) = (
        format!("redis://127.0.0.1:{port}"),
        tempfile::tempdir().unwrap(),
    );
    let options = [
        "--bind",
        "127.0.0.1",
        "--save",
        "",
        "--port",
        &port.to_string(),
    ];
    let mut server = Running::start(
        Command::new("redis-server")
            .args(options)
            .current_dir(&folder),
    );
    server.read_to("Ready to accept");
    let mut redis = redis::Client::open(&*url)
        .unwrap()
        .get_connection()
        .unwrap();
    let mut send = |words: &str| {
        let mut command = redis::Cmd::new();
        command
            .arg(Vec::from_iter(words.split(' ')))
            .query::<redis::Value>(&mut redis)
            .unwrap()
    };
    let mut consumer = Running::start(command(env!("CARGO_BIN_EXE_consumer")).arg(&url));

    send("XADD orders * quantity many");
    send("XADD orders * quantity 1");
    let lines = consumer.read_to("Shipped 1.");
    assert!(
        lines[..3].iter().all(|line| line.starts_with("Not yet")),
        "{lines:?}"
    );
    assert_eq!(lines[3..], ["Set aside \"many\".", "Shipped 1."]);
    assert_eq!(send("XLEN dead-orders"), redis::Value::Int(1));

    assert_eq!(send("CLIENT KILL TYPE normal"), redis::Value::Int(1));
    send("XADD orders * quantity 2");
    assert_eq!(consumer.read_to("Shipped 2.").last().unwrap(), "Shipped 2.");

    let interrupt = format!("kill -INT {}", consumer.0.id());
    Command::new("sh")
        .args(["-c", &interrupt])
        .status()
        .unwrap();
    assert_eq!(consumer.read_to("Stopped"), ["Stopped."]);
    assert!(consumer.0.wait().unwrap().success());
}
