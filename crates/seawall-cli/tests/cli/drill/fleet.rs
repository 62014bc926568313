use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::command::{Finished, among, finish, seawall};
use crate::server::Server;

const LIMIT: &str = "{limit-for-period: 25, limit-refresh-period: 10000d, shared: true}";

fn file(store: &str) -> String {
    format!("seawall:\n  store: {{{store}}}\n  pipelines.partner.rate-limiter: {LIMIT}")
}

fn drill(server: &Server) -> Command {
    let url = server.url();
    seawall(&format!(
        "drill --config app.yml --calls 40 --rate 100 --json --url {url}"
    ))
}

struct Redis(Child);

impl Drop for Redis {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "starts redis-server"]
fn drills_share_one_limit_and_a_later_one_gets_no_more() {
    let (server, folder) = (Server::answering("200 OK"), tempfile::tempdir().unwrap());
    let mut redis = Command::new("redis-server");
    redis.args(["--port", "0", "--unixsocket", "socket", "--save", ""]);
    let _redis = Redis(
        redis
            .current_dir(&folder)
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let (socket, started) = (folder.path().join("socket"), Instant::now());
    while !socket.exists() {
        assert!(started.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(10));
    }
    let store = format!("url: 'unix://{}', timeout: 60s", socket.display());
    fs::write(folder.path().join("app.yml"), file(&store)).unwrap();

    let drills = [(); 3].map(|()| drill(&server).current_dir(&folder).spawn().unwrap());
    let finished = drills.map(|drill| Finished::from(drill.wait_with_output().unwrap()));
    let succeeded: usize = finished.iter().map(|it| it.guarded().succeeded).sum();
    let later = finish(drill(&server).current_dir(&folder)).guarded();
    assert_eq!(
        (succeeded + later.succeeded, server.requests().len()),
        (25, 25)
    );
    assert!(later.succeeded < succeeded);
}

#[test]
fn a_simulation_leaves_the_store_alone() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let store = file(&format!("url: 'redis://{}'", silent.local_addr().unwrap()));
    let finished = among(
        &[("app.yml", &store)],
        seawall("simulate --scenario outage --config app.yml"),
    );
    assert_eq!(finished.code, Some(0), "{finished:?}");
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_err());
}

#[test]
fn without_its_store_a_drill_keeps_to_its_share_and_says_so() {
    let server = Server::answering("200 OK");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let store = file(&format!(
        "url: 'rediss://:hunter2@{address}', expected-nodes: 5"
    ));
    let finished = among(&[("app.yml", &store)], drill(&server));
    assert_eq!(finished.guarded().succeeded, 5);
    assert!(finished.stderr.contains("decides alone"), "{finished:?}");

    let checked = among(&[("app.yml", &store)], seawall("check app.yml"));
    assert!(
        checked.stdout.contains(&format!("address: {address}")),
        "{checked:?}"
    );
    assert!(!format!("{finished:?} {checked:?}").contains("hunter2"));
}
