//! An HTTP server whose worker threads take requests from one queue, and sleep over each.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use seawall_simulate::Scenario;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

type Job = oneshot::Sender<StatusCode>;

/// It runs until the process ends.
pub async fn start(scenario: &Scenario, start: Instant) -> io::Result<SocketAddr> {
    let (jobs, queue) = mpsc::channel();
    let queue = Arc::new(Mutex::new(queue));
    for number in 0..scenario.usual.workers {
        let (scenario, queue) = (scenario.clone(), Arc::clone(&queue));
        thread::spawn(move || work(number, &scenario, start, &queue));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        loop {
            let (stream, _) = listener.accept().await.expect("there are sockets left");
            tokio::spawn(serve(stream, jobs.clone()));
        }
    });
    Ok(address)
}

async fn serve(stream: TcpStream, jobs: mpsc::Sender<Job>) {
    let answer = service_fn(|_| {
        let (job, done) = oneshot::channel();
        jobs.send(job).expect("the workers outlive the connections");
        async {
            let mut response = Response::new(String::new());
            *response.status_mut() = done.await?;
            Ok::<_, oneshot::error::RecvError>(response)
        }
    });
    // It fails when a client gives up. The job stays in the queue.
    let _ = (http1::Builder::new().serve_connection(TokioIo::new(stream), answer)).await;
}

fn work(number: u32, scenario: &Scenario, start: Instant, queue: &Mutex<mpsc::Receiver<Job>>) {
    let happens = |percent| fastrand::f64() * 100.0 < percent;
    loop {
        if number >= scenario.conditions_at(start.elapsed()).workers {
            thread::sleep(Duration::from_millis(1));
            continue;
        }
        let Ok(job) = queue.lock().expect("no worker panics").recv() else {
            return;
        };
        let now = scenario.conditions_at(start.elapsed());
        let variation = (fastrand::f64() * 2.0 - 1.0) * now.jitter / 100.0;
        thread::sleep(match happens(now.slow_rate) {
            true => now.slow_latency,
            false => now.latency.mul_f64(1.0 + variation),
        });
        let _ = job.send(match happens(now.failure_rate) {
            true => StatusCode::SERVICE_UNAVAILABLE,
            false => StatusCode::OK,
        });
    }
}
