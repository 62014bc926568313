//! What a consumer or any other endless loop needs.

mod endless;
mod pausing;
mod redeliveries;
mod stopping;
