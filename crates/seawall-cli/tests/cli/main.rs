//! Runs the real `seawall` binary, against servers that the tests start on loopback.

mod check;
mod command;
mod dashboard;
mod drill;
mod server;
mod simulate;
