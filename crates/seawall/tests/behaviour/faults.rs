//! The types that an operation can fail with. Each has to be inferred without annotations.

use std::borrow::Cow;
use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

use seawall::{Fault, Pipeline};

use crate::support::*;

/// What the error of a call that fails with `fault` adds to its headline, and whether it has a source.
fn shown<E: Fault<Via> + fmt::Debug, Via>(fault: E) -> (String, bool) {
    let pipeline = Pipeline::builder().build("p").unwrap();
    let error = pipeline.call_once(|| Err::<(), _>(fault)).unwrap_err();
    let detail = format!("{error:#}").replace("a call through pipeline `p` failed", "");
    (detail, error.source().is_some())
}

#[test]
fn standard_and_boxed_errors_become_the_source() {
    let down = Trouble::Down;
    for seen in [
        shown(down),
        shown(Box::new(down)),
        shown(Arc::new(down)),
        shown::<&Trouble, _>(&Trouble::Down),
        shown(io::Error::other(down)),
        shown(anyhow::Error::new(down)),
        shown(Box::<dyn Error>::from(down)),
        shown(Box::new(down) as Box<dyn Error + Send>),
        shown(Box::<dyn Error + Send + Sync>::from(down)),
        shown(Arc::new(down) as Arc<dyn Error + Send + Sync>),
    ] {
        assert_eq!(seen, (": service is down".to_owned(), true));
    }
}

#[test]
fn strings_and_numbers_become_part_of_the_message() {
    let owned = String::from("42");
    for seen in [
        shown(owned.as_str()),
        shown(owned.clone()),
        shown(Cow::from(&owned)),
        shown(42_u8),
        shown(42_u16),
        shown(42_u32),
        shown(42_u64),
        shown(42_usize),
        shown(42_i8),
        shown(42_i16),
        shown(42_i32),
        shown(42_i64),
        shown(42_isize),
    ] {
        assert_eq!(seen, (": 42".to_owned(), false));
    }
    assert_eq!(
        shown(io::ErrorKind::TimedOut),
        (": timed out".to_owned(), false)
    );
}

#[test]
fn any_other_type_needs_one_line() {
    #[derive(Debug)]
    struct Ours;
    impl Fault for Ours {}

    struct Marker;
    impl Fault<Marker> for Vec<u8> {}

    for seen in [shown(()), shown(Ours), shown(vec![1_u8])] {
        assert_eq!(seen, (String::new(), false));
    }
}

#[test]
fn a_type_of_ones_own_can_give_a_message_or_a_source() {
    #[derive(Debug)]
    struct Wrapper(Result<Trouble, u16>);
    impl Fault for Wrapper {
        fn as_error(&self) -> Option<&(dyn Error + 'static)> {
            Some(self.0.as_ref().ok()?)
        }

        fn as_message(&self) -> Option<&dyn fmt::Display> {
            Some(self.0.as_ref().err()?)
        }
    }

    assert_eq!(
        shown(Wrapper(Ok(Trouble::Down))),
        (": service is down".to_owned(), true)
    );
    assert_eq!(shown(Wrapper(Err(503))), (": 503".to_owned(), false));
}

#[test]
fn an_error_need_not_print_and_need_not_be_possible() {
    struct Silent;
    impl Fault for Silent {}

    let pipeline = Pipeline::builder().build("p").unwrap();
    let error = pipeline.call(|| Err::<(), _>(Silent)).err().unwrap();
    assert_eq!(error.to_string(), "a call through pipeline `p` failed");
    assert_eq!(
        pipeline
            .call(|| Ok::<_, std::convert::Infallible>(7))
            .unwrap(),
        7
    );
}
