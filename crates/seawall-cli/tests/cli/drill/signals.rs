//! Signals in the middle of the traffic.

use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::command::{Finished, seawall, signal};
use crate::server::{Server, answer, hang};

fn start_and_wait_for(requests: usize, server: &Server, flags: &str) -> Child {
    let mut command = seawall(&format!("drill --url {} --json {flags}", server.url()));
    let (child, started) = (command.spawn().unwrap(), Instant::now());
    while server.requests().len() < requests && started.elapsed().as_secs() < 60 {
        sleep(Duration::from_millis(10));
    }
    child
}

#[test]
fn ctrl_c_gives_the_figures_so_far() {
    let server = Server::start(|number, stream| match number {
        0..3 => answer(stream, "200 OK"),
        _ => hang(stream),
    });
    let child = start_and_wait_for(15, &server, "--seconds 60");
    signal(&child, Signal::INT);
    let run = Finished::from(child.wait_with_output().unwrap());
    let guarded = run.clients_at_exit(130)["guarded"];
    assert_eq!(guarded.succeeded, 3);
    assert!(guarded.requests >= 15 && guarded.calls < 600, "{guarded:?}");
    assert!(run.stderr.contains("Interrupted"), "{run:?}");
}

#[test]
fn time_spent_suspended_is_not_made_up_with_a_flood() {
    let server = Server::answering("200 OK");
    let child = start_and_wait_for(1, &server, "--seconds 6");
    signal(&child, Signal::STOP);
    sleep(Duration::from_secs(2));
    signal(&child, Signal::CONT);
    let run = Finished::from(child.wait_with_output().unwrap());
    assert_eq!(run.guarded().calls, 60);
    assert!(run.stderr.contains("s behind"), "{run:?}");
}
