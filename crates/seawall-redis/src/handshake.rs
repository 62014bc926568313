//! Opens a channel: finds out what sort of server a seed is, and where the keys are.

use std::collections::HashMap;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, FromRedisValue, InfoDict, RedisResult,
    Value,
};

use crate::StoreError;
use crate::address::{Addresses, Seed, client, tcp_settings};

#[derive(Clone)]
pub(crate) enum Channel {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Channel {
    pub async fn send<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        match self {
            Self::Single(channel) => command.query_async(channel).await,
            Self::Cluster(channel) => command.query_async(channel).await,
        }
    }
}

pub(crate) struct Handshake<'a> {
    pub addresses: &'a Addresses,
    /// For each step.
    pub timeout: Duration,
}

impl Handshake<'_> {
    /// Also returns whether the server is set to evict keys, as far as it will say.
    pub async fn open(&self, seed: &Seed) -> Result<(Channel, bool), StoreError> {
        let server = match &self.addresses.sentinel_primary {
            Some(name) => self.find_primary(seed, name).await?,
            None => seed.client.clone(),
        };
        let mut single = self.connect(&server).await?;
        let greeting: Option<HashMap<String, Value>> = self
            .ask_if_known(&server, &mut single, &redis::cmd("HELLO"))
            .await?;
        let mode = greeting.and_then(|it| String::from_redis_value_ref(it.get("mode")?).ok());
        if mode.as_deref() == Some("sentinel") {
            return Err(self
                .addresses
                .failure("it is a Sentinel, so `sentinel_primary` has to name a primary"));
        }
        let memory: Option<InfoDict> = self
            .ask_if_known(&server, &mut single, redis::cmd("INFO").arg("memory"))
            .await?;
        let may_evict = memory.is_some_and(|it| {
            it.get::<u64>("maxmemory") > Some(0)
                && it
                    .get::<String>("maxmemory_policy")
                    .is_some_and(|it| it != "noeviction")
        });
        Ok(match mode.as_deref() {
            Some("cluster") => (
                self.open_cluster(&server)
                    .await
                    .map_err(|it| self.addresses.error(&it))?,
                may_evict,
            ),
            _ => (Channel::Single(single), may_evict),
        })
    }

    async fn connect(&self, server: &Client) -> Result<MultiplexedConnection, StoreError> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(self.timeout))
            .set_response_timeout(Some(self.timeout));
        (server
            .get_multiplexed_async_connection_with_config(&config)
            .await)
            .map_err(|it| self.addresses.error(&it))
    }

    /// A proxy refuses the commands that it does not know, and some then close the connection. A
    /// fault that is more than that shows at the first script.
    async fn ask_if_known<T: FromRedisValue>(
        &self,
        server: &Client,
        connection: &mut MultiplexedConnection,
        command: &Cmd,
    ) -> Result<Option<T>, StoreError> {
        match command.query_async(connection).await {
            Ok(answer) => return Ok(Some(answer)),
            Err(error) if error.is_timeout() || error.code() == Some("NOAUTH") => {
                return Err(self.addresses.error(&error));
            }
            Err(_) => *connection = self.connect(server).await?,
        }
        Ok(None)
    }

    async fn find_primary(&self, sentinel: &Seed, name: &str) -> Result<Client, StoreError> {
        let mut command = redis::cmd("SENTINEL");
        let command = command.arg("GET-MASTER-ADDR-BY-NAME").arg(name);
        let found: Option<(String, u16)> = (command
            .query_async(&mut self.connect(&sentinel.client).await?)
            .await)
            .map_err(|it| self.addresses.error(&it))?;
        let found = found.ok_or_else(|| {
            self.addresses
                .failure("its Sentinel knows no primary by that name")
        })?;
        let server = sentinel.client.get_connection_info().clone();
        let mut address = server.addr().clone();
        match &mut address {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                (*host, *port) = found
            }
            other => *other = ConnectionAddr::Tcp(found.0, found.1),
        }
        let primary = server
            .set_addr(address)
            .set_redis_settings(sentinel.login.clone());
        client(primary, self.addresses.certificates.clone()).map_err(|it| self.addresses.error(&it))
    }

    async fn open_cluster(&self, seed: &Client) -> RedisResult<Channel> {
        let mut cluster = ClusterClient::builder([seed.get_connection_info().clone()])
            .tcp_settings(tcp_settings())
            .connection_timeout(self.timeout)
            .response_timeout(self.timeout)
            .retries(3)
            .min_retry_wait(5)
            .max_retry_wait(50);
        if let Some(certificates) = self.addresses.certificates.clone() {
            cluster = cluster.certs(certificates);
        }
        Ok(Channel::Cluster(
            cluster.build()?.get_async_connection().await?,
        ))
    }
}
