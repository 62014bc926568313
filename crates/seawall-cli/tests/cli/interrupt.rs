//! Ctrl-C in each subcommand that can take a while.

use std::fs;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::command::{Finished, folder_of, seawall, signal};
use crate::server::Server;
use crate::terminal::Terminal;

const ERASE_LINE: &str = "\x1b[2K";
const HIDE_CURSOR: &str = "\x1b[?25l";
/// It takes minutes.
const LONG: (&str, &str) = ("s.yml", "{duration: 10h, traffic.rate: 1000}");

/// Presses Ctrl-C once `cue` is on the screen, and gives what was written after the last bar.
#[track_caller]
fn interrupt(arguments: &str, folder: &Path, cue: &str) -> String {
    let mut command = seawall(arguments);
    command.current_dir(folder).env("TERM", "xterm");
    let (code, screen) = Terminal::start(command).interrupt_after(cue).finish();
    assert_eq!(code, Some(130), "{screen:?}");
    assert!(!screen.contains(HIDE_CURSOR), "{screen:?}");
    screen.rsplit(ERASE_LINE).next().unwrap().to_owned()
}

fn make_fifo(path: &Path) {
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
}

#[test]
fn a_drill_erases_its_bar_and_prints_its_table() {
    let rest = interrupt("drill --seconds 600", Path::new("."), "waiting: bare");
    assert!(rest.contains("Requests sent"), "{rest:?}");
    assert!(!rest.contains("waiting: bare"), "{rest:?}");
    assert!(rest.ends_with('\n'), "{rest:?}");
}

#[test]
fn a_simulation_erases_its_bar_and_leaves_the_reports_path_as_it_was() {
    let folder = folder_of(&[LONG, ("old.html", "earlier")]);
    for report in ["old.html", "new.html"] {
        let arguments = format!("simulate --scenario s.yml --report {report}");
        assert_eq!(interrupt(&arguments, folder.path(), "Simulating"), "");
    }
    let old = fs::read_to_string(folder.path().join("old.html"));
    assert_eq!(old.unwrap(), "earlier");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_simulation_stops_waiting_for_the_reader_of_its_report() {
    let folder = folder_of(&[("s.yml", "{duration: 1s, traffic.rate: 20}")]);
    make_fifo(&folder.path().join("pipe"));
    let mut command = seawall("simulate --scenario s.yml --report pipe");
    let mut child = command.current_dir(folder.path()).spawn().unwrap();
    // The result is printed first. A Ctrl-C that comes with it may be too early for the wait.
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    while child.try_wait().unwrap().is_none() {
        signal(&child, Signal::INT);
        sleep(Duration::from_millis(50));
    }
    let run = Finished::from(child.wait_with_output().unwrap());
    assert_eq!((run.code, &*run.stderr), (Some(130), ""));
}

#[test]
fn a_dashboard_ends() {
    let server = Server::answering("404 Not Found");
    let arguments = format!("dashboard --listen 0 {}", server.url());
    let screen = interrupt(&arguments, Path::new("."), "The dashboard is at");
    assert_eq!(screen.lines().count(), 1, "{screen:?}");
}

#[test]
fn a_check_that_waits_for_its_reader_is_killed() {
    let pipelines =
        (0..500).map(|number| format!("seawall.pipelines.p{number}.preset: standard\n"));
    let folder = folder_of(&[("c.yml", &String::from_iter(pipelines))]);
    let mut command = seawall("check c.yml");
    let mut child = command.current_dir(folder.path()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    signal(&child, Signal::INT);
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
}
