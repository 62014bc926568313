//! The replicas: copies of this program, so that they can be killed and frozen as real ones are.

use std::convert::Infallible;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

/// The variable that makes this program a server, on the port that it names.
pub const SERVE_ON: &str = "SEAWALL_BENCH_SERVE_ON";
pub const LATENCY: Duration = Duration::from_millis(10);

pub struct Server {
    pub port: u16,
    process: Child,
}

impl Server {
    /// Port 0 is any.
    pub fn on(port: u16) -> Self {
        let mut command = Command::new(std::env::current_exe().expect("it has a path"));
        command
            .env(SERVE_ON, port.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = command.spawn().expect("it can start itself");
        let line = BufReader::new(process.stdout.take().expect("it is piped"))
            .lines()
            .next();
        let port = line
            .and_then(|it| it.ok()?.parse().ok())
            .expect("it says its port");
        Self { port, process }
    }

    pub fn kill(&mut self) {
        let _ended = self.process.kill().and_then(|()| self.process.wait());
    }

    pub fn freeze(&mut self) {
        let stop = format!("kill -STOP {}", self.process.id());
        assert!(
            Command::new("sh")
                .args(["-c", &stop])
                .status()
                .is_ok_and(|it| it.success())
        );
    }

    pub fn answer(&mut self, status: u16, latency: Duration) {
        let input = self.process.stdin.as_mut().expect("it is piped");
        writeln!(input, "{status} {}", latency.as_millis()).expect("it is running");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Each line of input is a status and a latency for all that follows. It ends with its input.
pub fn serve(port: &str) -> ExitCode {
    static ANSWER: Mutex<(u16, Duration)> = Mutex::new((200, LATENCY));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build();
    let runtime = runtime.expect("the runtime starts");
    let listener = runtime
        .block_on(TcpListener::bind(format!("127.0.0.1:{port}")))
        .expect("the port is free");
    println!("{}", listener.local_addr().expect("it is bound").port());
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = hyper::service::service_fn(async |_| {
                let (status, latency) = *ANSWER.lock().expect("nothing panics under it");
                if !latency.is_zero() {
                    tokio::time::sleep(latency).await;
                }
                let response = http::Response::builder()
                    .status(status)
                    .body(String::from("tea"));
                Ok::<_, Infallible>(response.expect("the status is valid"))
            });
            let _ = stream.set_nodelay(true);
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    for line in io::stdin().lines().map_while(Result::ok) {
        let numbers = Vec::from_iter(line.split(' ').filter_map(|it| it.parse::<u16>().ok()));
        *ANSWER.lock().expect("nothing panics under it") =
            (numbers[0], Duration::from_millis(numbers[1].into()));
    }
    ExitCode::SUCCESS
}
