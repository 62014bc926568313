//! Policies on real threads. Each test does a fixed amount of work, and then checks the books.

mod caller;
mod mixed;
mod rig;
mod still;
mod support;
