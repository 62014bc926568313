//! Policies on real threads. Each test does a fixed amount of work, and then checks the books.

mod cache;
mod caller;
mod keyed;
mod mixed;
mod overload;
mod pool;
mod rig;
mod still;
mod support;
