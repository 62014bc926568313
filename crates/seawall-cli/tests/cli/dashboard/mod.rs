//! `seawall dashboard` and `seawall drill --listen`. The ignored tests need a real browser.

mod browser;
mod command;
mod controls;
mod page;
mod trouble;

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use reqwest::blocking::Client;
use serde_json::Value;

use crate::command::seawall;

const HANG_GUARD: Duration = Duration::from_secs(120);

/// A process that serves HTTP until this is dropped.
struct Serving {
    child: Child,
    /// With no slash at its end.
    url: String,
}

impl Serving {
    fn seawall(arguments: &str) -> Self {
        Self::dashboard_of(&mut seawall(arguments))
    }

    fn dashboard_of(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let announcements = child.stderr.take().unwrap();
        let url = announced(announcements, "The dashboard is at ")
            .trim_end_matches('/')
            .to_owned();
        Self { child, url }
    }

    /// Ten calls a second to `service`, for longer than any test takes.
    fn drill(service: &str) -> Self {
        Self::seawall(&format!(
            "drill --url {service} --rate 10 --seconds 600 --listen 0"
        ))
    }

    fn dashboard(urls: &[&str]) -> Self {
        Self::seawall(&format!("dashboard --listen 0 {}", urls.join(" ")))
    }

    fn start(command: &mut Command, port_follows: &str) -> Self {
        let mut child = command
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let port = announced(child.stdout.take().unwrap(), port_follows);
        let url = format!("http://127.0.0.1:{}", port.trim_end_matches('.'));
        Self { child, url }
    }

    fn name(&self) -> &str {
        &self.url["http://".len()..]
    }

    fn get(&self, path: &str) -> String {
        let response = client().get(format!("{}{path}", self.url)).send().unwrap();
        response.error_for_status().unwrap().text().unwrap()
    }

    #[track_caller]
    fn view_when(&self, opened: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        let view = || {
            serde_json::from_str(&self.get(&format!("/actuator/dashboard/view?open={opened}")))
                .unwrap()
        };
        eventually(view, is_ready)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _already_ended = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// What follows `words` on the first line that has them. The rest is read so that it cannot block.
fn announced(stream: impl io::Read + Send + 'static, words: &str) -> String {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let found = lines.find_map(|line| Some(line.split_once(words)?.1.to_owned()));
    thread::spawn(move || lines.count());
    found.unwrap_or_else(|| panic!("it ended without saying {words:?}"))
}

fn client() -> Client {
    #[allow(deprecated, reason = "the tests use no TLS")]
    let _only_the_first_succeeds = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(HANG_GUARD)
        .build()
        .unwrap()
}

#[track_caller]
fn eventually<T: std::fmt::Debug>(mut look: impl FnMut() -> T, is_ready: impl Fn(&T) -> bool) -> T {
    let started = Instant::now();
    loop {
        let seen = look();
        if is_ready(&seen) {
            return seen;
        }
        assert!(started.elapsed() < HANG_GUARD, "it stayed {seen:?}");
        thread::sleep(Duration::from_millis(200));
    }
}
