//! Ways to a server on which replies come late, or some commands are not known.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread::{sleep, spawn};
use std::time::Duration;

use super::Server;

/// Gives the URL to connect to.
pub fn delay_replies(server: &Server, delay: Duration) -> String {
    relay(server, delay, &[])
}

/// A proxy that closes the connection at any of these commands.
pub fn closing_at(server: &Server, commands: &'static [&str]) -> String {
    relay(server, Duration::ZERO, commands)
}

fn relay(server: &Server, delay: Duration, unknown: &'static [&str]) -> String {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port);
    let url = format!("redis://{}", listener.local_addr().unwrap());
    spawn(move || {
        for node in listener.incoming().map(Result::unwrap) {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else {
                return;
            };
            pass_on(&node, &server, Duration::ZERO, unknown);
            pass_on(&server, &node, delay, &[]);
        }
    });
    url
}

fn pass_on(from: &TcpStream, to: &TcpStream, delay: Duration, unknown: &'static [&str]) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    spawn(move || {
        let mut bytes = [0; 4096];
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            sleep(delay);
            let text = String::from_utf8_lossy(&bytes[..length]);
            if unknown.iter().any(|it| text.contains(&format!("\n{it}\r")))
                || to.write_all(&bytes[..length]).is_err()
            {
                break;
            }
        }
        let _closed = to.shutdown(Shutdown::Both);
    });
}
