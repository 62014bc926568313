use std::fmt::Display;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, Deadline, Error, KeyedPipelines, Pipeline, RateLimiter,
    Reason, TestClock, Verdict, resilient,
};

use crate::support::*;

type Told = Result<String, Trouble>;

#[resilient("retrying", fallback = apology)]
fn greet(service: &Flaky, name: String) -> Told {
    Ok(format!("hello {name} at {}", service.ask()?))
}

#[resilient(name = "retrying", fallback = late_apology)]
async fn greet_later(service: &Flaky, name: String) -> Told {
    Ok(format!("hello {name} at {}", service.ask()?))
}

fn apology(_: &Flaky, name: String, error: Error<Trouble>) -> Told {
    Ok(format!(
        "sorry {name}: {} times {:?}",
        error.attempts(),
        error.flatten()
    ))
}

async fn late_apology(service: &Flaky, name: String, error: Error<Trouble>) -> Told {
    apology(service, name, error)
}

struct Greeter(Flaky);

impl Greeter {
    #[resilient("retrying", fallback = Self::apology)]
    fn greet(&self, name: String) -> Told {
        Ok(format!("hello {name} at {}", self.0.ask()?))
    }

    #[resilient("retrying", fallback = Self::apology)]
    async fn greet_later(&self, name: String) -> Told {
        Ok(format!("hello {name} at {}", self.0.ask()?))
    }

    fn apology(&self, name: String, error: Error<Trouble>) -> Told {
        apology(&self.0, name, error)
    }
}

#[test]
fn attribute_guards_a_function() {
    registry();
    let ways: [fn(&Greeter, String) -> Told; 4] = [
        |it, name| greet(&it.0, name),
        |it, name| block_on(greet_later(&it.0, name)),
        Greeter::greet,
        |it, name| block_on(it.greet_later(name)),
    ];
    for way in ways {
        let after = |failures| way(&Greeter(Flaky::failing(failures)), "Ada".into()).unwrap();
        assert_eq!(after(2), "hello Ada at 3");
        assert_eq!(after(3), "sorry Ada: 3 times Down");
    }
}

fn open_breaker() -> CircuitBreaker {
    let breaker = CircuitBreaker::builder().initial_state(BreakerState::ForcedOpen);
    breaker.build("shop").unwrap()
}

#[test]
fn the_last_error_comes_back_and_a_rejection_is_converted() {
    #[resilient(pipeline = breaker)]
    fn ask(breaker: &CircuitBreaker) -> Result<(), Trouble> {
        Err(Trouble::Down)
    }

    let breaker = open_breaker();
    assert_eq!(ask(&breaker), Err(Trouble::Refused(Reason::BreakerOpen)));
    breaker.transition_to(BreakerState::Closed);
    assert_eq!(ask(&breaker), Err(Trouble::Down));
}

#[test]
fn a_fallback_that_catches_everything_needs_no_conversion_and_is_reported() {
    #[resilient(pipeline = pipeline, fallback = second)]
    fn first(pipeline: &Pipeline, _: bool) -> Result<u32, String> {
        Err("first".into())
    }

    fn second(_: &Pipeline, works: bool, error: Error<String>) -> Result<u32, String> {
        works
            .then_some(7)
            .ok_or(format!("second, after {}", error.inner().unwrap()))
    }

    let pipeline = Pipeline::builder().build("shop").unwrap();
    assert_eq!(first(&pipeline, true), Ok(7));
    let events = pipeline.events().notable().buffer(10);
    assert_eq!(first(&pipeline, false).unwrap_err(), "second, after first");
    assert_eq!(
        events.drain()[0].kind().to_string(),
        "fell back in vain: a call through pipeline `shop` failed: first"
    );
    assert_eq!(
        (pipeline.metrics().failed, pipeline.metrics().fallbacks),
        (2, 2)
    );
}

#[test]
fn a_fallback_can_be_limited_to_chosen_errors() {
    #[resilient(pipeline = breaker, fallback = zero, fallback_if = |error| error.is_rejection())]
    async fn ask(breaker: &CircuitBreaker) -> Result<u32, Trouble> {
        Err(Trouble::Down)
    }

    fn zero(_: &CircuitBreaker, _: Error<Trouble>) -> Result<u32, Trouble> {
        Ok(0)
    }

    let breaker = open_breaker();
    assert_eq!(block_on(ask(&breaker)), Ok(0));
    breaker.transition_to(BreakerState::Closed);
    assert_eq!(block_on(ask(&breaker)), Err(Trouble::Down));
}

#[test]
fn the_options_of_a_call_can_read_the_arguments() {
    #[resilient(pipeline = quota, cost = items.len() as u32, within = limit, priority = seawall::Priority::High)]
    fn send(quota: &RateLimiter, items: Vec<u8>, limit: Duration) -> Result<usize, Trouble> {
        assert_eq!(Deadline::current().remaining(), Some(limit));
        Ok(items.len())
    }

    let quota = RateLimiter::builder()
        .limit(5)
        .build_with_clock("mail", &TestClock::manual());
    let send = |items| {
        send(
            quota.as_ref().unwrap(),
            vec![0; items],
            Duration::from_secs(2),
        )
    };
    assert_eq!(send(5), Ok(5));
    assert_eq!(send(1), Err(Trouble::Refused(Reason::RateLimited)));
}

#[test]
fn a_classifier_decides_what_is_retried() {
    #[resilient(pipeline = RETRYING, classify = |result| result.is_err().then(Verdict::fatal))]
    fn ask(service: &Flaky) -> Result<u32, Trouble> {
        service.ask()
    }

    let service = Flaky::failing(1);
    assert_eq!((ask(&service), service.calls()), (Err(Trouble::Down), 1));
}

#[test]
fn each_key_can_have_its_pipeline() {
    #[resilient(pipeline = hosts.pipeline(&host)?)]
    async fn get(hosts: &KeyedPipelines<String>, host: String) -> Result<String, Trouble> {
        Ok(host)
    }

    let hosts = KeyedPipelines::builder().build("hosts").unwrap();
    assert_eq!(block_on(get(&hosts, "a".into())).unwrap(), "a");
    assert_eq!(hosts.get("a").unwrap().metrics().succeeded, 1);
}

#[test]
fn dropping_the_future_frees_its_permit_and_runs_no_fallback() {
    #[resilient(pipeline = slots, fallback = never)]
    async fn hang(slots: &Bulkhead) -> Result<(), Trouble> {
        std::future::pending().await
    }

    fn never(_: &Bulkhead, error: Error<Trouble>) -> Result<(), Trouble> {
        panic!("fell back after {error}")
    }

    let slots = Bulkhead::builder()
        .max_concurrent_calls(1)
        .build("slots")
        .unwrap();
    {
        let polled = pin!(hang(&slots));
        assert!(
            polled
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
        assert!(slots.try_acquire().is_err());
    }
    assert!(slots.try_acquire().is_ok());
}

#[test]
fn a_body_keeps_its_meaning() {
    type Any = Box<dyn std::error::Error + Send + Sync>;

    #[resilient(pipeline = RETRYING)]
    async fn coerced(text: &str) -> Result<Box<dyn Display + Send>, Any> {
        if text.is_empty() {
            return Ok(Box::new("nothing"));
        }
        Ok(Box::new(text.parse::<u32>()?))
    }

    #[resilient(pipeline = RETRYING)]
    fn opaque<T>(items: &[T]) -> Result<impl Iterator<Item = &T>, Trouble>
    where
        T: PartialEq + Default,
    {
        Ok(items.iter().filter(|item| **item != T::default()))
    }

    #[resilient(pipeline = RETRYING, cost = 1)]
    fn shadowing(guard: u32, result: u32, cost: u32, copy_0: u32) -> Result<u32, Trouble> {
        #![allow(clippy::never_loop)]
        loop {
            return Ok(guard + result + cost + copy_0);
        }
    }

    assert_eq!(block_on(coerced("")).unwrap().to_string(), "nothing");
    assert_eq!(block_on(coerced("07")).unwrap().to_string(), "7");
    assert_eq!(opaque(&[0, 1, 0, 2]).unwrap().count(), 2);
    assert_eq!(shadowing(1, 2, 4, 8), Ok(15));
}

#[test]
fn it_works_in_a_macro_and_on_a_provided_method() {
    macro_rules! guarded {
        ($name:ident, $argument:ty, $output:ty, $pipeline:expr) => {
            #[resilient(pipeline = $pipeline)]
            fn $name(service: $argument) -> $output {
                service.ask()
            }
        };
    }
    guarded!(ask, &mut Flaky, Result<u32, Trouble>, &*RETRYING);

    trait Asking {
        #[resilient(pipeline = RETRYING)]
        fn ask(&self, service: &Flaky) -> Result<u32, Trouble> {
            service.ask()
        }
    }
    impl Asking for () {}

    assert_eq!(
        (ask(&mut Flaky::failing(1)), ().ask(&Flaky::failing(2))),
        (Ok(2), Ok(3))
    );
}
