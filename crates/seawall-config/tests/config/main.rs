//! Loads files as an application would, through the public API.

mod native;
mod support;
