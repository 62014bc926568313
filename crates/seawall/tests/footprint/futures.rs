//! How much a pipeline adds to the future of an operation.

use std::future::ready;
use std::hint::black_box;
use std::time::Duration;

use seawall::{Attempt, Error, Pipeline, Verdict};

const ALLOWANCE: usize = 512;
/// Far above the allowance, so that a second copy cannot hide in it.
const LARGE: usize = 8192;

type Answer = Result<u64, String>;

async fn large() -> Answer {
    let buffer = [1; LARGE];
    ready(()).await;
    Ok(black_box(&buffer)[0]).map(|byte: u8| byte.into())
}

fn classify(answer: &Answer) -> Option<Verdict> {
    (*answer == Ok(0)).then_some(Verdict::try_again())
}

/// The size of each async form of a call, by its name.
fn sizes<F: Future<Output = Answer>>(
    operation: impl Fn() -> F + Copy,
) -> [(&'static str, usize); 8] {
    let pipeline = Pipeline::standard("sizes");
    let prepared = || {
        let call = pipeline.prepare(move |_: Attempt| operation());
        call.classify(classify).within(Duration::from_secs(1))
    };
    let chosen = || prepared().fallback_if(Error::is_rejection);
    let small = async |_: &Error<String>| Ok(0);
    let as_large = async |_: &Error<String>| large().await;
    [
        ("run", size_of_val(&pipeline.run(operation))),
        ("run_once", size_of_val(&pipeline.run_once(operation))),
        ("prepare", size_of_val(&prepared().run())),
        ("run_or", size_of_val(&prepared().run_or(0))),
        ("run_or_else", size_of_val(&prepared().run_or_else(small))),
        (
            "large fallback",
            size_of_val(&prepared().run_or_else(as_large)),
        ),
        ("chosen run_or", size_of_val(&chosen().run_or(0))),
        (
            "chosen run_or_else",
            size_of_val(&chosen().run_or_else(small)),
        ),
    ]
}

#[track_caller]
fn assert_within_allowance(sizes: &[(&str, usize)], own: usize) {
    let added: Vec<_> = (sizes.iter().map(|(form, size)| (form, size - own))).collect();
    println!("{added:?}");
    assert!(added.iter().all(|(_, added)| *added <= ALLOWANCE));
}

#[test]
fn a_call_adds_at_most_512_bytes_to_a_large_future() {
    assert!(size_of_val(&large()) >= LARGE);
    assert_within_allowance(&sizes(large), size_of_val(&large()));
}

#[test]
fn a_call_keeps_one_copy_of_what_its_operation_captures() {
    let request = [0_u8; LARGE];
    let operation = move || {
        black_box(&request);
        large()
    };
    let own = size_of_val(&operation) + size_of_val(&large());
    assert_within_allowance(&sizes(operation), own);
}
