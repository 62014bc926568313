//! The address that a command serves its dashboard on.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::Context;
use axum::Router;
use tokio::net::TcpListener;

use crate::output;

/// A port with no host is on loopback.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    let port = (text.strip_prefix("localhost:").or(text.strip_prefix(':'))).unwrap_or(text);
    let on_loopback = port.parse().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    (on_loopback.or_else(|_| text.parse()))
        .map_err(|_| "must be a port, or an IP address and a port, such as 127.0.0.1:7979")
}

/// Serves `router` for as long as the runtime lives, and says where.
pub async fn serve(address: SocketAddr, router: Router) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    let mut address = listener.local_addr()?;
    let is_private = address.ip().is_loopback();
    if address.ip() == IpAddr::from(Ipv4Addr::UNSPECIFIED) {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    output::note(format_args!("The dashboard is at http://{address}/"));
    if !is_private {
        output::note("Anyone who can reach this machine can read it.");
    }
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(())
}
