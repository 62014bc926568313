//! The built-in HTTP service.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use hyper::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;

use super::outage::Outage;

/// At a high rate, a slow phase brings a new connection with every call.
const BACKLOG: u32 = 4096;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(10);

struct Service {
    outage: Arc<Outage>,
    requests: AtomicU32,
}

/// Starts a copy on a free loopback port. It runs until the runtime ends.
pub fn start(outage: &Arc<Outage>) -> io::Result<SocketAddr> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(BACKLOG)?;
    let address = listener.local_addr()?;
    let service = Arc::new(Service {
        outage: Arc::clone(outage),
        requests: AtomicU32::new(0),
    });
    tokio::spawn(service.accept(listener));
    Ok(address)
}

impl Service {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(Arc::clone(&self).serve(stream))),
                // Sockets have run out, until some call ends.
                Err(_) => sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
            }
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) {
        let answer = service_fn(|_| self.answer());
        // It fails when a client times out and hangs up, which the client reports.
        let _ = (http1::Builder::new().serve_connection(TokioIo::new(stream), answer)).await;
    }

    async fn answer(&self) -> Result<Response<String>, Infallible> {
        let (status, latency) = self.outage.answer(self.requests.fetch_add(1, Relaxed));
        sleep(latency).await;
        let mut response = Response::new(status.to_string());
        *response.status_mut() = status;
        Ok(response)
    }
}
