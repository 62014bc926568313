//! An HTTP server that does as a test says, and keeps the requests that it saw.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub trait Stream: Read + Write + Send {}
impl<S: Read + Write + Send> Stream for S {}

pub struct Server {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Gives every request this status, and any headers that follow it.
    pub fn answering(head: &'static str) -> Self {
        Self::start(move |_, stream| answer(stream, head))
    }

    /// Calls `respond` with the number of each request, from 0. An error closes the connection.
    pub fn start(
        respond: impl Fn(usize, &mut dyn Stream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::behind(|stream| stream, respond)
    }

    /// Like `start`, with a layer such as TLS around each connection.
    pub fn behind<S: Stream + 'static>(
        layer: impl Fn(TcpStream) -> S + Send + 'static,
        respond: impl Fn(usize, &mut dyn Stream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap(),
            requests: Arc::default(),
        };
        let (requests, respond) = (Arc::clone(&server.requests), Arc::new(respond));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut stream = BufReader::new(layer(stream));
                let (requests, respond) = (Arc::clone(&requests), Arc::clone(&respond));
                thread::spawn(move || -> io::Result<()> {
                    loop {
                        let head = read_head(&mut stream)?;
                        let mut requests = requests.lock().unwrap();
                        let number = requests.len();
                        requests.push(head);
                        drop(requests);
                        respond(number, stream.get_mut())?;
                    }
                });
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The request line and headers of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn answer(stream: &mut dyn Stream, head: &str) -> io::Result<()> {
    stream.write_all(format!("HTTP/1.1 {head}\r\nContent-Length: 2\r\n\r\nhi").as_bytes())
}

/// Says nothing more until the client hangs up.
pub fn hang(stream: &mut dyn Stream) -> io::Result<()> {
    io::copy(stream, &mut io::sink()).map(drop)
}

fn read_head(stream: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}
