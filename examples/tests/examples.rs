//! Runs the examples as their readers would.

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
