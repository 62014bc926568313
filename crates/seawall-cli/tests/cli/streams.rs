//! What every subcommand writes to a pipe and to a terminal, and does when it cannot write.

use std::io;
use std::process::Command;

use crate::command::{among, seawall};

const FILES: [(&str, &str); 3] = [
    ("good.yml", "seawall.pipelines.a.preset: standard"),
    ("bad.yml", "seawall.pipelines.a.retry.max-atempts: 3"),
    ("s.yml", "{duration: 2s, traffic.rate: 20}"),
];

/// Command lines that use colour where they may, with their exit codes.
const COLOURFUL: [(&str, i32); 10] = [
    ("--help", 0),
    ("drill --calls 5", 0),
    ("drill --config bad.yml", 1),
    ("drill --rate 0", 2),
    ("check good.yml", 0),
    ("check bad.yml", 1),
    ("simulate --scenario s.yml", 0),
    ("simulate --scenario bad.yml", 1),
    ("dashboard ftp://127.0.0.1", 2),
    ("completions csh", 2),
];

/// Those whose result is for a program.
const PLAIN: [(&str, i32); 5] = [
    ("drill --calls 2 --json", 0),
    ("check bad.yml --json", 1),
    ("check --schema", 0),
    ("simulate --scenario s.yml --json", 0),
    ("completions zsh", 0),
];

fn on_colour_terminal(arguments: &str) -> Command {
    let mut command = seawall(arguments);
    command.env("TERM", "xterm-256color");
    command
}

#[test]
fn a_pipe_gets_no_escape_codes() {
    for (arguments, code) in COLOURFUL.into_iter().chain(PLAIN) {
        let run = among(&FILES, on_colour_terminal(arguments));
        assert_eq!(run.code, Some(code), "{arguments}: {run:?}");
        let text = run.stdout + &run.stderr;
        assert!(!text.contains(['\x1b', '\r']), "{arguments}: {text:?}");
    }
}

#[test]
fn colour_can_be_forced_but_not_into_json_nor_past_no_color() {
    let forced = |arguments, no_color| {
        let mut command = seawall(arguments);
        command.envs([("CLICOLOR_FORCE", "1"), ("NO_COLOR", no_color)]);
        among(&FILES, command)
    };
    for (arguments, _) in COLOURFUL {
        for (no_color, is_coloured) in [("", true), ("1", false)] {
            let run = forced(arguments, no_color);
            let text = run.stdout + &run.stderr;
            assert_eq!(text.contains('\x1b'), is_coloured, "{arguments}: {text:?}");
        }
    }
    for (arguments, _) in PLAIN {
        assert!(
            !forced(arguments, "").stdout.contains('\x1b'),
            "{arguments}"
        );
    }
}

#[test]
fn closed_streams_leave_the_exit_code_as_it_was() {
    for (arguments, code) in COLOURFUL.into_iter().chain(PLAIN) {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let mut command = seawall(arguments);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(among(&FILES, command).code, Some(code), "{arguments}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_written_is_an_error() {
    for (arguments, _) in PLAIN {
        let full = std::fs::File::options().write(true).open("/dev/full");
        let mut command = seawall(arguments);
        command.stdout(full.unwrap());
        let run = among(&FILES, command);
        assert_eq!(run.code, Some(1), "{arguments}");
        assert!(run.stderr.contains("cannot write to standard output"));
    }
}

#[cfg(unix)]
mod terminals {
    use super::*;
    use crate::command::folder_of;
    use crate::terminal::Terminal;

    /// Whether any escape code sets a colour or a weight, as opposed to moving the cursor.
    fn is_styled(text: &str) -> bool {
        let mut codes = text.split("\x1b[").skip(1);
        codes.any(|code| code.chars().find(char::is_ascii_alphabetic) == Some('m'))
    }

    #[test]
    fn a_terminal_gets_colour_unless_no_color_is_set() {
        let folder = folder_of(&FILES);
        for (arguments, code) in COLOURFUL {
            for is_wanted in [true, false] {
                let mut command = on_colour_terminal(arguments);
                command.current_dir(folder.path());
                command.envs((!is_wanted).then_some(("NO_COLOR", "1")));
                let (exit, screen) = Terminal::start(command).finish();
                assert_eq!(exit, Some(code), "{arguments}: {screen}");
                assert_eq!(is_styled(&screen), is_wanted, "{arguments}: {screen:?}");
            }
        }
    }

    #[test]
    fn a_dumb_terminal_gets_lines_in_place_of_a_bar() {
        let mut command = seawall("drill --calls 10");
        command.env("TERM", "dumb");
        let (exit, screen) = Terminal::start(command).finish();
        assert_eq!(exit, Some(0));
        assert!(screen.contains("call 6/10, "), "{screen}");
        assert!(!screen.contains('\x1b'), "{screen:?}");
    }
}
