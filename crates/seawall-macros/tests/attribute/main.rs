//! What `#[resilient]` promises. The code that it writes must raise no warning.

#![deny(warnings)]

mod arguments;
mod blocks;
mod functions;
mod names;
mod shapes;
mod support;

/// After a change of wording, `TRYBUILD=overwrite` records the messages again.
#[test]
fn misuse_gets_an_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/attribute/misuse/*.rs");
}
