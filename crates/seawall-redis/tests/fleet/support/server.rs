//! A `redis-server` of the test's own, which keeps nothing on disk.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use redis::FromRedisValue;
use seawall_redis::{RedisStore, RedisStoreSettings};
use tempfile::TempDir;

use super::{PATIENCE, eventually, ms};

pub struct Server {
    pub port: u16,
    options: Vec<String>,
    folder: TempDir,
    process: Child,
}

pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// Nothing answers there, and no other test can take the port.
pub fn silent_store() -> (TcpListener, RedisStoreSettings) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    (listener, RedisStore::builder(&url).timeout(ms(50)))
}

/// Gives `None` if it exits instead, as it does when a port is taken.
fn launch(port: u16, options: &[String], folder: &TempDir) -> Option<Child> {
    let program = std::env::var("SEAWALL_REDIS_SERVER").unwrap_or("redis-server".into());
    // A Sentinel keeps its state in its file, so it needs one.
    let is_sentinel = options.iter().any(|it| it == "--sentinel");
    let file = is_sentinel.then(|| folder.path().join("sentinel.conf"));
    file.iter()
        .for_each(|file| std::fs::write(file, "").unwrap());
    let mut process = Command::new(&program)
        .args(file)
        .args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &port.to_string(),
        ])
        .args(options)
        .current_dir(folder)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot start {program}: {error}"));
    let log = BufReader::new(process.stdout.take().unwrap()).lines();
    let mut log = log.map(Result::unwrap).inspect(|line| println!("{line}"));
    if log
        .any(|line| line.contains("Ready to accept connections") || line.contains("Sentinel ID is"))
    {
        return Some(process);
    }
    process.wait().unwrap();
    None
}

impl Server {
    pub fn start() -> Self {
        Self::with(String::new)
    }

    /// `options` are separated by spaces, and asked for again if a port was taken.
    pub fn with(mut options: impl FnMut() -> String) -> Self {
        let attempt = |_| {
            let (port, folder) = (free_port(), TempDir::new().unwrap());
            let options: Vec<_> = options().split_whitespace().map(String::from).collect();
            let process = launch(port, &options, &folder)?;
            Some(Self {
                port,
                options,
                folder,
                process,
            })
        };
        (0..20).find_map(attempt).expect("the server should start")
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Settings with which a busy machine does not pass for an outage.
    /// A node expects to be alone, so that a test can kill the server before it has been counted.
    pub fn settings(&self) -> RedisStoreSettings {
        RedisStore::builder(&self.url())
            .timeout(PATIENCE)
            .expected_nodes(1)
    }

    /// Each store is a node, with a connection of its own.
    pub fn store(&self) -> RedisStore {
        self.settings().build().unwrap()
    }

    pub fn ask<T: FromRedisValue>(&self, command: &str) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap();
        let words: Vec<_> = command.split(' ').collect();
        redis::cmd(words[0])
            .arg(&words[1..])
            .query(&mut connection)
            .unwrap()
    }

    /// Settings that log in as the only user who may run scripts, with the documented permissions.
    pub fn restrict(&self) -> RedisStoreSettings {
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/fleet.md");
        let manual = std::fs::read_to_string(manual).unwrap();
        let mut quoted = manual.split('`');
        let rights = quoted.find(|it| it.starts_with("~seawall:*")).unwrap();
        self.ask::<()>(&format!("ACL SETUSER fleet on >secret {rights}"));
        self.ask::<()>("ACL SETUSER default -@scripting");
        self.settings().username("fleet").password("secret")
    }

    /// Settings for a node that `silence` can cut off, as if it had been killed.
    pub fn doomed(&self) -> RedisStoreSettings {
        self.ask::<()>("ACL SETUSER doomed on >secret ~* +@all");
        self.settings().username("doomed").password("secret")
    }

    pub fn silence(&self) {
        self.ask::<()>("ACL DELUSER doomed");
    }

    pub fn keys(&self) -> Vec<String> {
        self.ask("KEYS *")
    }

    pub fn scripts_run(&self) -> usize {
        let stats: String = self.ask("INFO commandstats");
        let calls = stats
            .lines()
            .find_map(|line| line.strip_prefix("cmdstat_evalsha:calls="));
        calls.map_or(0, |calls| calls.split(',').next().unwrap().parse().unwrap())
    }

    pub fn pause(&self) {
        self.signal("STOP");
    }

    pub fn resume(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let command = format!("kill -s {name} {}", self.process.id());
        assert!(
            Command::new("sh")
                .args(["-c", &command])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Starts it again, empty, after `kill`.
    pub fn restart(&mut self) {
        let process = (0..5).find_map(|_| launch(self.port, &self.options, &self.folder));
        self.process = process.expect("the server should start again");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Three primaries, each with a third of the slots.
pub struct Cluster(pub [Server; 3]);

impl Cluster {
    pub fn start() -> Self {
        let options = || "--cluster-enabled yes --cluster-require-full-coverage no".to_owned();
        let servers = [(); 3].map(|()| Server::with(options));
        for (server, slots) in servers.iter().zip([0..5461, 5461..10923, 10923..16384]) {
            let slots: String = slots.map(|slot| format!(" {slot}")).collect();
            server.ask::<()>(&format!("CLUSTER ADDSLOTS{slots}"));
        }
        for (index, server) in servers.iter().enumerate() {
            for other in &servers[..index] {
                server.ask::<()>(&format!("CLUSTER MEET 127.0.0.1 {}", other.port));
            }
        }
        eventually(|| {
            servers.iter().all(|server| {
                let info: String = server.ask("CLUSTER INFO");
                info.contains("cluster_state:ok") && info.contains("cluster_slots_ok:16384")
            })
        });
        Self(servers)
    }
}
