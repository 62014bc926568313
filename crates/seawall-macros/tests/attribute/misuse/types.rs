use seawall::{Error, Rejection, resilient};

struct Upload;
struct Busy;

impl seawall::Fault for Busy {}

#[resilient("a")]
fn not_clone(_upload: Upload) -> Result<(), Rejection> { Ok(()) }

#[resilient("a")]
fn no_conversion() -> Result<(), Busy> { Ok(()) }

#[resilient(pipeline = Upload)]
fn not_a_pipeline() -> Result<(), Rejection> { Ok(()) }

#[resilient("a", fallback = bare_value)]
async fn wrong_fallback() -> Result<u32, Busy> { Ok(7) }

fn bare_value(_: Error<Busy>) -> u32 { 0 }

#[resilient("a", fallback = no_error)]
fn short_fallback(id: u32) -> Result<u32, Busy> { Ok(id) }

fn no_error(id: u32) -> Result<u32, Busy> { Ok(id) }

struct SearchResult;

#[resilient("a")]
impl Upload {
    fn search(&self) -> SearchResult { SearchResult }
}

fn main() {}
