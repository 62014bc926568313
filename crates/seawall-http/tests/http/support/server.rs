//! An HTTP/1 server that follows a script, and can misbehave in any way.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use seawall::TestClock;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use super::{ClosedPort, url_of};

/// What to do about one request.
#[derive(Clone)]
pub struct Act(Vec<Step>);

#[derive(Clone)]
enum Step {
    Write(String),
    Advance(TestClock, Duration),
    Await(Arc<Notify>),
    Close,
    Reset,
}

/// Says nothing, and waits for the client to hang up.
pub fn silence() -> Act {
    Act(Vec::new())
}

/// `head` is a status with any headers.
pub fn answer(head: &str, body: &str) -> Act {
    silence().write(&format!(
        "HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    ))
}

pub fn ok() -> Act {
    answer("200 OK", "tea")
}

/// The first two of four bytes.
pub fn half_answer(head: &str) -> Act {
    silence().write(&format!("HTTP/1.1 {head}\r\nContent-Length: 4\r\n\r\nte"))
}

impl Act {
    pub fn write(self, text: &str) -> Self {
        self.then(Step::Write(text.to_owned()))
    }

    pub fn advance(self, clock: &TestClock, duration: Duration) -> Self {
        self.then(Step::Advance(clock.clone(), duration))
    }

    pub fn wait_for(self, signal: &Arc<Notify>) -> Self {
        self.then(Step::Await(Arc::clone(signal)))
    }

    pub fn close(self) -> Self {
        self.then(Step::Close)
    }

    pub fn reset(self) -> Self {
        self.then(Step::Reset)
    }

    fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub head: String,
    pub body: Vec<u8>,
}

pub struct Server {
    pub url: String,
    shared: Arc<Shared>,
}

struct Shared {
    script: Vec<Act>,
    requests: Mutex<Vec<Seen>>,
    hang_ups: AtomicUsize,
}

impl Server {
    /// The last act serves all the remaining requests.
    pub fn start(script: impl Into<Vec<Act>>) -> Self {
        Self::on(ClosedPort::new().open(), script)
    }

    pub fn on(listener: TcpListener, script: impl Into<Vec<Act>>) -> Self {
        let shared = Arc::new(Shared {
            script: script.into(),
            requests: Mutex::default(),
            hang_ups: AtomicUsize::new(0),
        });
        let server = Self {
            url: url_of(listener.local_addr().unwrap()),
            shared: Arc::clone(&shared),
        };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let shared = Arc::clone(&shared);
                tokio::spawn(async move {
                    if shared.converse(BufReader::new(stream)).await.is_err() {
                        shared.hang_ups.fetch_add(1, SeqCst);
                    }
                });
            }
        });
        server
    }

    /// The requests that have come in whole.
    pub fn requests(&self) -> Vec<Seen> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.shared.requests.lock().unwrap().len()
    }

    /// How many connections their clients have closed.
    pub fn hang_ups(&self) -> usize {
        self.shared.hang_ups.load(SeqCst)
    }
}

impl Shared {
    async fn converse(&self, mut stream: BufReader<TcpStream>) -> io::Result<()> {
        loop {
            let request = read_request(&mut stream).await?;
            let number = {
                let mut requests = self.requests.lock().unwrap();
                requests.push(request);
                requests.len().min(self.script.len())
            };
            for step in &self.script[number - 1].0 {
                match step {
                    Step::Write(text) => stream.write_all(text.as_bytes()).await?,
                    Step::Advance(clock, duration) => clock.advance(*duration),
                    Step::Await(signal) => signal.notified().await,
                    Step::Close => return Ok(()),
                    Step::Reset => return stream.get_ref().set_zero_linger(),
                }
            }
        }
    }
}

async fn read_request(stream: &mut BufReader<TcpStream>) -> io::Result<Seen> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head += &read_line(stream).await?;
    }
    let mut body = Vec::new();
    if head.contains("transfer-encoding: chunked") {
        loop {
            let length = usize::from_str_radix(read_line(stream).await?.trim(), 16).unwrap();
            body.extend(read_bytes(stream, length).await?);
            read_line(stream).await?;
            if length == 0 {
                break;
            }
        }
    } else if let Some(length) = head
        .lines()
        .find_map(|it| it.strip_prefix("content-length: "))
    {
        body = read_bytes(stream, length.parse().unwrap()).await?;
    }
    Ok(Seen { head, body })
}

async fn read_line(stream: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut line = String::new();
    match stream.read_line(&mut line).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}

async fn read_bytes(stream: &mut BufReader<TcpStream>, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}
