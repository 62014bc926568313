//! Stands between a client and the server, and breaks one connection at a chosen statement.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone, Copy)]
pub enum Break {
    /// The server gets the statement and answers, and the connection is closed in place of that answer.
    Close,
    /// The same, and the connection stays open and silent.
    Hang,
}

/// Gives the port to connect to. Only the first message that holds `statement` is affected.
pub async fn start(server: u16, statement: &'static str, how: Break) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, is_armed) = (
        listener.local_addr().unwrap().port(),
        Arc::new(AtomicBool::new(true)),
    );
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, server, statement, how, Arc::clone(&is_armed)));
        }
    });
    port
}

async fn relay(
    mut client: TcpStream,
    server: u16,
    statement: &str,
    how: Break,
    is_armed: Arc<AtomicBool>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server)).await?;
    let (mut request, mut reply) = ([0; 8192], [0; 8192]);
    loop {
        tokio::select! {
            length = server.read(&mut reply) => match length? {
                0 => return Ok(()),
                length => client.write_all(&reply[..length]).await?,
            },
            length = client.read(&mut request) => {
                let request = &request[..length?];
                if request.is_empty() {
                    return Ok(());
                }
                server.write_all(request).await?;
                if String::from_utf8_lossy(request).contains(statement) && is_armed.swap(false, SeqCst) {
                    break;
                }
            }
        }
    }
    server.read_u8().await?;
    if let Break::Hang = how {
        io::copy(&mut client, &mut io::sink()).await?;
    }
    Ok(())
}
