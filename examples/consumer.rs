//! Consumes the Redis stream `orders` until Ctrl-C, through lost connections and poison messages.
//!
//! It takes the server's URL. Send it work with `redis-cli XADD orders '*' quantity 3`.

use std::time::Duration;

use anyhow::Context;
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;
use redis::streams::{StreamId, StreamReadOptions, StreamReadReply};
use seawall::{Pipeline, Redeliveries, Retry, Stop, Verdict};

const STREAM: &str = "orders";
const GROUP: &str = "warehouse";
const REDELIVERY_DELAY: Duration = Duration::from_secs(1);

struct Consumer {
    client: redis::Client,
    warehouse: Pipeline,
    redeliveries: Redeliveries,
    stop: Stop,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::args()
        .nth(1)
        .context("usage: consumer redis://…")?;
    let consumer = Consumer {
        client: redis::Client::open(url)?,
        warehouse: Pipeline::standard("warehouse"),
        redeliveries: Redeliveries::builder().build("orders")?,
        stop: Stop::when(tokio::signal::ctrl_c()),
    };
    let reconnect = Retry::builder().unlimited_attempts().build("connection")?;
    let _log = reconnect
        .events()
        .notable()
        .subscribe(|event| eprintln!("{event}"));

    // A session is not a repeat of the one before, whatever writes that has made.
    let sessions = reconnect.prepare(|_| consumer.session()).repeatable(true);
    let _only_the_stop_ends_it = sessions.until(&consumer.stop).run().await;
    println!("Stopped.");
    Ok(())
}

impl Consumer {
    async fn session(&self) -> anyhow::Result<()> {
        let mut redis = self.client.get_multiplexed_async_connection().await?;
        if let Err(error) = redis
            .xgroup_create_mkstream::<_, _, _, ()>(STREAM, GROUP, 0)
            .await
        {
            anyhow::ensure!(error.code() == Some("BUSYGROUP"), error);
        }
        // While the warehouse is down, messages stay in the stream.
        while self.stop.interrupt(self.warehouse.ready()).await.is_some() {
            if let Some(message) = next_message(&mut redis).await? {
                self.deliver(&message, &mut redis).await?;
            }
        }
        Ok(())
    }

    async fn deliver(
        &self,
        message: &StreamId,
        redis: &mut MultiplexedConnection,
    ) -> anyhow::Result<()> {
        let text: String = message.get("quantity").unwrap_or_default();
        let handle = || {
            let call = self
                .warehouse
                .prepare(async |_| ship(&text).await)
                .repeatable(true) // The warehouse would recognise an order that it has shipped.
                .until(&self.stop);
            // A bad message says nothing about the warehouse.
            let is_bad = |error: &anyhow::Error| error.is::<std::num::ParseIntError>();
            call.classify(move |result| result.as_ref().is_err_and(is_bad).then(Verdict::ignore))
                .run()
        };
        let set_aside = async || {
            let () = redis
                .xadd("dead-orders", "*", &[("quantity", &text)])
                .await?;
            println!("Set aside {text:?}.");
            anyhow::Ok(())
        };
        match self.redeliveries.run(&message.id, handle, set_aside).await {
            Ok(()) => redis.xack(STREAM, GROUP, &[&message.id]).await?,
            Err(error) => {
                println!("Not yet: {error:#}");
                // Redis would deliver it again at once.
                self.stop
                    .interrupt(tokio::time::sleep(REDELIVERY_DELAY))
                    .await;
            }
        }
        Ok(())
    }
}

/// Messages that were delivered and never acknowledged come first, and then new ones.
async fn next_message(redis: &mut MultiplexedConnection) -> anyhow::Result<Option<StreamId>> {
    let options = StreamReadOptions::default()
        .group(GROUP, "only")
        .count(1)
        .block(200);
    for start in ["0", ">"] {
        let reply: StreamReadReply = redis.xread_options(&[STREAM], &[start], &options).await?;
        if let Some(message) = reply.keys.into_iter().flat_map(|key| key.ids).next() {
            return Ok(Some(message));
        }
    }
    Ok(None)
}

/// Stands for a call to another service.
async fn ship(quantity: &str) -> anyhow::Result<()> {
    println!("Shipped {}.", quantity.parse::<u32>()?);
    Ok(())
}
