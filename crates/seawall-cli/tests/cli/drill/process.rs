use std::io;

use super::{finish, seawall};

#[test]
fn closed_streams_are_not_an_error() {
    for flags in ["", "--json"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let mut command = seawall(&format!("drill --calls 2 {flags}"));
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(finish(&mut command).code, Some(0));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_written_is_an_error() {
    let full = std::fs::File::options().write(true).open("/dev/full");
    let run = finish(seawall("drill --calls 1").stdout(full.unwrap()));
    assert_eq!(run.code, Some(1));
    assert!(run.stderr.contains("cannot write to standard output"));
}

#[cfg(unix)]
mod signals {
    use std::process::{Child, Command};
    use std::thread::sleep;
    use std::time::{Duration, Instant};

    use crate::command::{Finished, seawall};
    use crate::server::{Server, answer, hang};

    fn start_and_wait_for(requests: usize, server: &Server, flags: &str) -> Child {
        let mut command = seawall(&format!("drill --url {} --json {flags}", server.url()));
        let (child, started) = (command.spawn().unwrap(), Instant::now());
        while server.requests().len() < requests && started.elapsed().as_secs() < 60 {
            sleep(Duration::from_millis(10));
        }
        child
    }

    fn signal(child: &Child, name: &str) {
        let kill = format!("kill -{name} {}", child.id());
        let status = Command::new("sh").args(["-c", &kill]).status();
        assert!(status.unwrap().success());
    }

    #[test]
    fn ctrl_c_gives_the_figures_so_far() {
        let server = Server::start(|number, stream| match number {
            0..3 => answer(stream, "200 OK"),
            _ => hang(stream),
        });
        let child = start_and_wait_for(15, &server, "--seconds 60");
        signal(&child, "INT");
        let run = Finished::from(child.wait_with_output().unwrap());
        let guarded = run.guarded();
        assert_eq!(guarded.succeeded, 3);
        assert!(guarded.requests >= 15 && guarded.calls < 600, "{guarded:?}");
        assert!(run.stderr.contains("Interrupted"), "{run:?}");
    }

    #[test]
    fn time_spent_suspended_is_not_made_up_with_a_flood() {
        let server = Server::answering("200 OK");
        let child = start_and_wait_for(1, &server, "--seconds 6");
        signal(&child, "STOP");
        sleep(Duration::from_secs(2));
        signal(&child, "CONT");
        let run = Finished::from(child.wait_with_output().unwrap());
        assert_eq!(run.guarded().calls, 60);
        assert!(run.stderr.contains("s behind"), "{run:?}");
    }
}
