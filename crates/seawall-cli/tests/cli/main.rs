//! Runs the real `seawall` binary, against servers that the tests start on loopback.

mod check;
mod command;
mod completions;
mod dashboard;
mod drill;
mod help;
#[cfg(unix)]
mod interrupt;
mod server;
mod simulate;
mod streams;
#[cfg(unix)]
mod terminal;
