use seawall::{Rejection, resilient};

type Answer = Result<(), Rejection>;

#[resilient]
fn no_pipeline() -> Answer { Ok(()) }

#[resilient(payments)]
fn unquoted_name() -> Answer { Ok(()) }

#[resilient("a", pipeline = B)]
fn two_pipelines() -> Answer { Ok(()) }

#[resilient(pipeline = "a")]
fn name_as_pipeline() -> Answer { Ok(()) }

#[resilient("a", fallback = "other")]
fn quoted_fallback() -> Answer { Ok(()) }

#[resilient("a", fallback)]
fn no_value() -> Answer { Ok(()) }

#[resilient("a", once = true)]
fn needless_value() -> Answer { Ok(()) }

#[resilient("a", cost = 1, cost = 2)]
fn repeated() -> Answer { Ok(()) }

#[resilient("a", fallback_if = seawall::Error::is_rejection)]
fn test_without_fallback() -> Answer { Ok(()) }

#[resilient(skip)]
fn lone_skip() -> Answer { Ok(()) }

fn main() {
    _ = no_pipeline();
}
