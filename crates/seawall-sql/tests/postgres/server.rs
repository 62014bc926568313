//! A PostgreSQL of one's own on loopback. The examples' tests and the benchmark include this file too.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub port: u16,
    process: Child,
    _folder: TempDir,
}

/// Debian keeps the server's programs off the path.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let found = versions
        .map(|it| it.path().join("bin").join(name))
        .find(|it| it.exists());
    found.unwrap_or_else(|| name.into())
}

impl Postgres {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        if is_root {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let command = |name| {
            let mut command = Command::new(program(name));
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
                .current_dir(&folder)
                .env("LC_ALL", "C")
                .args(["-D", "data"]);
            command
        };
        let made = command("initdb")
            .args(["-U", "test", "-A", "trust", "--no-sync"])
            .output();
        let made = made.expect("PostgreSQL should be installed");
        assert!(made.status.success(), "{made:?}");
        // It exits if the port has been taken in the meantime.
        for _ in 0..5 {
            let port = TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .port();
            let mut process = command("postgres")
                .args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", "", "-F"])
                .args(["-c", "deadlock_timeout=50ms"])
                .stderr(Stdio::piped())
                .spawn()
                .unwrap();
            let mut log = BufReader::new(process.stderr.take().unwrap())
                .lines()
                .map_while(Result::ok);
            if log.any(|line| line.contains("ready to accept connections")) {
                std::thread::spawn(|| log.count());
                return Self {
                    port,
                    process,
                    _folder: folder,
                };
            }
            process.wait().unwrap();
        }
        panic!("PostgreSQL did not start");
    }

    pub fn url(&self) -> String {
        url(self.port)
    }
}

pub fn url(port: u16) -> String {
    format!("postgres://test@127.0.0.1:{port}/postgres?sslmode=disable")
}

impl Drop for Postgres {
    /// Its sessions are processes of their own, which only the server can end.
    fn drop(&mut self) {
        let quit = format!("kill -QUIT {}", self.process.id());
        let _ = Command::new("sh").args(["-c", &quit]).status();
        let _ = self.process.wait();
    }
}
