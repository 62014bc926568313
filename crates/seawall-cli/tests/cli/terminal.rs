//! Runs the binary on a pseudo-terminal.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command};

use rustix::fs::OFlags;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::command::signal;

pub struct Terminal {
    child: Child,
    screen: File,
    shown: Vec<u8>,
}

impl Terminal {
    /// Both standard output and standard error go to it.
    pub fn start(mut command: Command) -> Self {
        let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        fcntl_setfd(&screen, FdFlags::CLOEXEC).unwrap();
        grantpt(&screen).unwrap();
        unlockpt(&screen).unwrap();
        let name = ptsname(&screen, Vec::new()).unwrap();
        let line = (File::options().write(true))
            .custom_flags(OFlags::NOCTTY.bits().cast_signed())
            .open(OsStr::from_bytes(name.as_bytes()))
            .unwrap();
        command.stdout(line.try_clone().unwrap()).stderr(line);
        Self {
            child: command.spawn().unwrap(),
            screen: screen.into(),
            shown: Vec::new(),
        }
    }

    /// Presses Ctrl-C once `text` has been shown.
    #[track_caller]
    pub fn interrupt_after(mut self, text: &str) -> Self {
        while !self.text().contains(text) {
            assert!(self.read(), "no {text:?} in {:?}", self.text());
        }
        signal(&self.child, Signal::INT);
        self
    }

    /// The exit code, and all that was written.
    pub fn finish(mut self) -> (Option<i32>, String) {
        while self.read() {}
        (self.child.wait().unwrap().code(), self.text())
    }

    /// Linux reports the end of the process as an error.
    fn read(&mut self) -> bool {
        let mut buffer = [0; 4096];
        let count = self.screen.read(&mut buffer).unwrap_or(0);
        self.shown.extend(&buffer[..count]);
        count > 0
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.shown).into_owned()
    }
}
