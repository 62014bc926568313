//! Scrapers that ask and never read.

use std::io::{Read, Write};
use std::net::TcpStream;

use seawall::Registry;
use seawall_monitor::axum_0_8::Routes;

use crate::support::{HANG_GUARD, Service};

#[test]
fn stalled_scrapers_are_cut_off_and_hold_up_nobody_for_good() {
    let registry = Registry::standard();
    // Long names make a scrape larger than the buffers of a socket.
    for number in 0..20 {
        registry
            .pipeline(&format!("{number}{}", "x".repeat(8000)))
            .unwrap();
    }
    let service = Service::start(Routes::all(&registry));
    let size = service.get("/prometheus").1.len();
    assert!(size > 12 << 20, "{size}");
    let stall = |_| {
        let mut stream = TcpStream::connect(service.address).unwrap();
        stream.set_read_timeout(Some(HANG_GUARD)).unwrap();
        write!(
            stream,
            "GET /actuator/prometheus HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n"
        )
        .unwrap();
        stream.read_exact(&mut [0]).unwrap();
        stream
    };
    let stalled = Vec::from_iter((0..4).map(stall));
    assert_eq!(
        (
            service.status("/health/liveness"),
            service.get("/prometheus").1.len()
        ),
        (200, size)
    );

    let is_whole = |mut stream: &TcpStream| {
        stream
            .read_to_end(&mut Vec::new())
            .is_ok_and(|read| read > size)
    };
    assert!(stalled.iter().filter(|it| is_whole(it)).count() <= 1);
}
