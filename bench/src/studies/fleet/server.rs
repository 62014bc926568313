//! A `redis-server` on loopback, for as long as the study runs.

use std::io::{self, BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use seawall_redis::RedisStore;

pub struct Server {
    url: String,
    process: Child,
}

impl Server {
    pub fn start() -> io::Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut process = Command::new("redis-server")
            .args([
                "--bind",
                "127.0.0.1",
                "--save",
                "",
                "--dbfilename",
                "seawall-bench.rdb",
            ])
            .args(["--port", &address.port().to_string()])
            .stdout(Stdio::piped())
            .spawn()?;
        let log = BufReader::new(process.stdout.take().expect("it is piped"));
        let url = format!("redis://{address}");
        let server = Self { url, process };
        match (log.lines().map_while(Result::ok)).any(|line| line.contains("Ready to accept")) {
            true => Ok(server),
            false => Err(io::Error::other("it exited at once")),
        }
    }

    /// Each store is a node, with its own connection and threads.
    pub fn node(&self) -> RedisStore {
        RedisStore::builder(&self.url)
            .build()
            .expect("the address is valid")
    }

    pub fn connect(&self) -> redis::Connection {
        let client = redis::Client::open(&*self.url);
        client
            .and_then(|client| client.get_connection())
            .expect("the server is up")
    }

    /// The scripts that it has been sent so far, by its own count. Each is one round trip.
    pub fn round_trips(&self) -> u64 {
        self.script_total("calls=")
    }

    /// All the processor time that it has used, on the network too.
    pub fn processor_time(&self) -> Duration {
        let info = redis::cmd("INFO")
            .arg("cpu")
            .query::<redis::InfoDict>(&mut self.connect())
            .expect("the server answers");
        Duration::from_secs_f64(
            ["used_cpu_sys", "used_cpu_user"]
                .iter()
                .filter_map(|it| info.get::<f64>(it))
                .sum(),
        )
    }

    fn script_total(&self, field: &str) -> u64 {
        let stats = redis::cmd("INFO")
            .arg("commandstats")
            .query::<String>(&mut self.connect());
        let value = |line: &str| {
            let (_, rest) = line.strip_prefix("cmdstat_eval")?.split_once(field)?;
            rest.split(',').next()?.parse::<u64>().ok()
        };
        stats
            .expect("the server answers")
            .lines()
            .filter_map(value)
            .sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ended = self.process.kill().and_then(|()| self.process.wait());
    }
}
