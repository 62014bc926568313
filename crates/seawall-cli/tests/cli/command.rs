//! Runs the binary and reads what it printed.

use std::process::{Command, Output, Stdio};

/// The binary with these space-separated arguments, and none of the caller's proxies or colours.
pub fn seawall(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_seawall"));
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command.env_remove("CLICOLOR_FORCE");
    command.args(arguments.split_whitespace());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn finish(command: &mut Command) -> Finished {
    command.output().unwrap().into()
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// Runs the binary in a new folder that holds these files.
pub fn among(files: &[(&str, &str)], mut command: Command) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    finish(command.current_dir(folder.path()))
}
