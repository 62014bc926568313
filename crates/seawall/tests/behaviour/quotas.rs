//! A rate limiter as its provider sees it: among other stages, with several limits, and settled.

use std::cell::RefCell;
use std::pin::pin;
use std::time::Duration;

use futures::future::select;
use futures::{TryStreamExt, stream};
use seawall::{
    Bulkhead, Limit, Pipeline, RateLimiter, RateLimiterSettings, Reason, Retry, TestClock, Usage,
    Verdict,
};

use crate::support::*;

const MINUTE: Duration = secs(60);

fn per(limit: u32, period: Duration) -> RateLimiterSettings {
    RateLimiter::builder().limit(limit).period(period)
}

fn around(
    limiter: RateLimiterSettings,
    inner: impl Into<seawall::Stage>,
    clock: &TestClock,
) -> (Pipeline, RateLimiter) {
    let stages = Pipeline::builder().stage(limiter).stage(inner);
    let pipeline = stages.build_with_clock("partner", clock).unwrap();
    (pipeline.clone(), pipeline.rate_limiter().unwrap())
}

fn llm(burst: Option<u32>, clock: &TestClock) -> RateLimiter {
    let tokens = Limit::new(10_000, MINUTE)
        .unit("tokens")
        .smooth_burst(burst);
    let settings = RateLimiter::builder().limits([Limit::new(60, MINUTE), tokens]);
    settings
        .max_wait(secs(20))
        .build_with_clock("llm", clock)
        .unwrap()
}

fn left(limiter: &RateLimiter) -> Vec<i64> {
    limiter
        .metrics()
        .limits
        .iter()
        .map(|it| it.available)
        .collect()
}

fn tokens(amount: u32) -> Usage {
    Usage::estimate("tokens", amount)
}

fn in_each_second(starts: &[Duration], seconds: u64) -> Vec<usize> {
    Vec::from_iter(
        (0..seconds).map(|second| starts.iter().filter(|it| it.as_secs() == second).count()),
    )
}

#[test]
fn callers_that_leave_do_not_burn_the_quota() {
    for settings in [
        per(50, secs(1)),
        per(50, secs(1)).smooth_burst(1),
        per(50, secs(1)).borrowing(true),
    ] {
        let (clock, starts) = (TestClock::manual(), RefCell::new(Vec::new()));
        let limiter = settings
            .max_wait(secs(5))
            .build_with_clock("partner", &clock)
            .unwrap();
        let request = async || Answer::Ok(7).inspect(|_| starts.borrow_mut().push(clock.elapsed()));
        play(&clock, 150, 20, async |_| {
            drop(select(pin!(limiter.run(request)), pin!(clock.sleep(secs(2)))).await)
        });
        assert_eq!(in_each_second(&starts.borrow(), 20), [50; 20]);
        assert_eq!(limiter.metrics().waiting, 0);
    }
}

#[test]
fn a_permit_is_spent_only_by_a_call_that_starts() {
    for settings in [
        per(1000, secs(3600)),
        per(1000, secs(3600)).smooth_burst(1000),
    ] {
        let (pipeline, limiter) = around(settings, Bulkhead::builder(), &TestClock::manual());
        let sent = Vec::from_iter((0..1000).filter_map(|_| pipeline.try_acquire().ok()));
        assert_eq!((sent.len(), limiter.metrics().available), (25, 975));
    }
}

#[test]
fn queued_calls_still_start_within_the_rate() {
    for max_wait in [secs(0), secs(30)] {
        let (clock, starts) = (TestClock::manual(), RefCell::new(Vec::new()));
        let bulkhead = Bulkhead::builder()
            .max_concurrent_calls(5)
            .max_wait(secs(30));
        let (pipeline, _) = around(
            per(10, secs(1)).smooth_burst(1).max_wait(max_wait),
            bulkhead,
            &clock,
        );
        let stalled = async || {
            starts.borrow_mut().push(clock.elapsed());
            answer_after(&clock, secs(5).saturating_sub(clock.elapsed())).await
        };
        let results = play(&clock, 10, 10, async |_| pipeline.run(stalled).await);
        assert!(
            starts
                .borrow()
                .windows(11)
                .all(|it| it[10] - it[0] >= secs(1))
        );
        assert!(
            in_each_second(&starts.borrow(), 10)[5..]
                .iter()
                .all(|it| *it >= 9)
        );
        assert!(max_wait.is_zero() || results.iter().all(Result::is_ok));
    }
}

#[test]
fn a_permit_that_is_turned_back_does_not_draw_the_whole_line_after_it() {
    let clock = TestClock::manual();
    let settings = per(10, secs(1)).smooth_burst(1).max_wait(secs(60));
    let (pipeline, _) = around(
        settings,
        Bulkhead::builder().max_concurrent_calls(1),
        &clock,
    );
    let clock = &clock;
    let call =
        |number| pipeline.run(move || answer_after(clock, ms(if number == 0 { 150 } else { 1 })));
    let results = clock.block_on(futures::future::join_all((0..20).map(call)));
    assert_eq!(results.iter().filter(|it| it.is_err()).count(), 1);
}

#[test]
fn a_waiter_that_nobody_polls_does_not_hold_up_the_line() {
    let clock = TestClock::manual();
    let limiter = per(2, secs(1))
        .max_wait(secs(9))
        .build_with_clock("sms", &clock)
        .unwrap();
    limiter.drain();
    let forgotten = Task::waiting(limiter.run(answer));
    clock.block_on(limiter.run(answer)).unwrap();
    assert!(clock.elapsed() <= secs(2));
    assert!(forgotten.finish().is_ok());
}

#[test]
fn a_costly_call_takes_all_its_permits_from_one_period() {
    both_ways(|way| {
        let limiter = per(10, secs(1))
            .max_wait(secs(60))
            .build_with_clock("sms", &way.clock)
            .unwrap();
        let start = |cost| {
            call!(
                way,
                limiter,
                |_| Ok::<_, Trouble>(way.clock.elapsed()),
                cost(cost)
            )
        };
        assert_eq!(
            [6, 6, 6, 4, 6].map(|cost| start(cost).unwrap()),
            [0, 1, 2, 2, 3].map(secs)
        );
        assert_eq!(
            [6, 6].map(|cost| limiter.reserve(cost).unwrap().due_in()),
            [1, 2].map(secs)
        );
        let too_high = start(11).unwrap_err();
        assert_eq!(
            (
                too_high.reason(),
                too_high.rejection().unwrap().retry_after()
            ),
            (Some(Reason::CostTooHigh), None)
        );
    });
}

#[test]
fn a_lower_limit_holds_at_once_for_those_who_wait_too() {
    let clock = TestClock::manual();
    let limiter = per(100, secs(1))
        .max_wait(secs(9))
        .build_with_clock("sms", &clock)
        .unwrap();
    limiter.prepare(succeed).cost(4).call().unwrap();
    limiter.reconfigure(limiter.settings().limit(10)).unwrap();
    assert_eq!(limiter.metrics().available, 6);

    let waiter = Task::waiting(limiter.prepare(|_| answer()).cost(8).run());
    limiter.reconfigure(limiter.settings().limit(5)).unwrap();
    assert_eq!(reason(waiter.finish()), Some(Reason::CostTooHigh));
}

#[test]
fn a_request_that_found_no_connection_costs_nothing() {
    both_ways(|way| {
        let (pipeline, limiter) = around(per(10, secs(3600)), Retry::builder(), &way.clock);
        let unsent = Verdict::failure().with_kind("io").without_effect();
        let verdict =
            move |result: &Answer| (*result != Err(Trouble::Numbered(1))).then_some(unsent);
        call!(way, pipeline, fail, classify(verdict)).unwrap_err();
        pipeline.try_acquire().unwrap().cancel();
        assert_eq!(limiter.metrics().available, 10);

        // Only the first of its three attempts is sent.
        call!(way, pipeline, fail_with_number, classify(verdict)).unwrap_err();
        assert_eq!(limiter.metrics().available, 9);
    });
}

#[test]
fn requests_and_tokens_are_limited_together() {
    both_ways(|way| {
        let limiter = llm(None, &way.clock);
        let ask = |cost, amount| {
            reason(call!(
                way,
                limiter,
                succeed,
                cost(cost),
                usage(&tokens(amount))
            ))
        };
        assert_eq!((ask(1, 500), left(&limiter)), (None, vec![59, 9500]));
        assert_eq!([ask(1, 9501), ask(60, 1)], [Some(Reason::RateLimited); 2]);
        assert_eq!([ask(1, 10_001), ask(61, 1)], [Some(Reason::CostTooHigh); 2]);
        assert_eq!(left(&limiter), [59, 9500]);
    });
}

#[test]
fn each_limit_keeps_its_count_wherever_new_settings_put_it() {
    let limiter = llm(None, &TestClock::manual());
    limiter.prepare(succeed).usage(&tokens(500)).call().unwrap();
    let mut limits = limiter.settings().get_limits();
    limits.reverse();
    limits.insert(0, Limit::new(1000, secs(86_400)));
    limiter
        .reconfigure(limiter.settings().limits(limits.clone()))
        .unwrap();
    assert_eq!(left(&limiter), [1000, 9500, 59]);
    limiter
        .reconfigure(limiter.settings().limits(limits.pop()))
        .unwrap();
    limiter.prepare(succeed).call().unwrap();
    assert_eq!(left(&limiter), [58]);
}

#[test]
fn a_cost_is_settled_after_the_answer() {
    for burst in [None, Some(10_000)] {
        for (used, expected) in [(1000, 9000), (6000, 4000), (12_000, -2000)] {
            let (clock, usage) = (TestClock::manual(), tokens(4000));
            let limiter = llm(burst, &clock);
            limiter.prepare(succeed).usage(&usage).call().unwrap();
            assert_eq!(left(&limiter), [59, 6000]);
            usage.settle("tokens", 3000);
            usage.settle("tokens", used);
            assert_eq!(left(&limiter), [59, expected]);
        }
    }
}

#[test]
fn a_debt_delays_later_calls_and_a_refund_hurries_them() {
    let (clock, usage) = (TestClock::manual(), tokens(4000));
    let limiter = llm(Some(10_000), &clock);
    limiter.prepare(succeed).usage(&usage).call().unwrap();
    usage.settle("tokens", 12_000);
    clock.block_on(limiter.run(answer)).unwrap();
    assert_eq!(clock.elapsed(), secs(12));

    let waiter = Task::waiting(limiter.prepare(|_| answer()).usage(&tokens(3000)).run());
    usage.settle("tokens", 9000);
    assert!(waiter.finish().is_ok());
}

#[test]
fn a_stream_is_settled_at_its_end_unless_its_period_is_over() {
    for (lasts, expected) in [(secs(59), 8000), (secs(60), 9000)] {
        let (clock, usage) = (TestClock::manual(), tokens(4000));
        let limiter = llm(None, &clock);
        let open = async |_| Ok(stream::iter([Answer::Ok(400), Ok(600)]));
        let parts = clock
            .block_on(limiter.prepare(open).usage(&usage).run_stream())
            .unwrap();
        clock.advance(lasts);
        limiter
            .prepare(succeed)
            .usage(&tokens(1000))
            .call()
            .unwrap();
        usage.settle(
            "tokens",
            clock
                .block_on(parts.try_collect::<Vec<_>>())
                .unwrap()
                .iter()
                .sum(),
        );
        assert_eq!(left(&limiter)[1], expected);
    }
}

#[test]
fn limits_that_make_no_sense_are_refused() {
    let limit = || Limit::new(5, MINUTE);
    for (limits, setting) in [
        (vec![], "limit"),
        (vec![limit(), limit().unit("requests")], "limits"),
        (vec![limit().unit("a:b")], "limits"),
    ] {
        let error = RateLimiter::builder()
            .limits(limits)
            .build("llm")
            .unwrap_err();
        assert_eq!(error.problems()[0].setting(), setting);
    }
}

#[test]
fn a_misspelt_unit_is_reported_once() {
    let tokens = seawall::Limit::new(1000, secs(1)).unit("tokens");
    let limiter = seawall::RateLimiter::builder()
        .limits([tokens])
        .build_with_clock("llm", &TestClock::sleepless())
        .unwrap();
    let log = Log::of(limiter.events().notable());
    let call = |unit| {
        limiter
            .prepare(succeed)
            .usage(&seawall::Usage::estimate(unit, 1))
            .call()
            .unwrap()
    };
    call("tokens");
    assert_eq!(log.phrases(), [""; 0]);
    call("token");
    call("token");
    assert_eq!(
        log.phrases(),
        [r#"counts "tokens", but a call estimated only other units, and so is not limited"#]
    );
}
