//! More keys than there is room for, while the room changes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, EventKind, KeyedPipelines, KeyedSettings, Pipeline,
    RateLimiter, Reason, TestClock, WhenFull,
};

use crate::caller::{Caller, Record};
use crate::rig::up_to_micros;
use crate::support::{Count, crowd_size, in_a_crowd, while_meddling, without_hanging};

const KEYS: usize = 12;
const ROUNDS: u64 = 3000;

#[test]
fn keys_keep_their_slots_and_totals_while_they_come_and_go() {
    const MOST_KEYS: u32 = 8;
    fn settings(random: &mut Rng) -> KeyedSettings {
        let slot = Bulkhead::builder().max_concurrent_calls(1);
        KeyedPipelines::builder()
            .pipeline(Pipeline::builder().stage(slot.max_wait(up_to_micros(2000, random))))
            .max_keys(random.u32(2..=MOST_KEYS))
            .when_full(WhenFull::Refuse)
    }

    without_hanging(|| {
        let mut random = Rng::with_seed(1);
        let hosts = settings(&mut random).build::<usize>("hosts").unwrap();
        let (records, refused) = (<[Record; KEYS]>::default(), Count::default());
        let evictions = Arc::<Count>::default();
        let heard = Arc::clone(&evictions);
        let _listening = hosts.events().subscribe(move |event| {
            if matches!(event.kind(), EventKind::Evicted { .. }) {
                heard.add();
            }
        });

        let resize = || {
            thread::sleep(up_to_micros(2000, &mut random));
            hosts.reconfigure(settings(&mut random)).unwrap();
            assert!(hosts.pipelines().count() <= MOST_KEYS as usize);
        };
        let call = |thread| {
            let mut random = Rng::with_seed(thread);
            for _ in 0..ROUNDS / crowd_size() {
                let key = random.usize(..KEYS);
                let Ok(pipeline) = &hosts.pipeline(&key) else {
                    refused.add();
                    thread::sleep(up_to_micros(1000, &mut random));
                    continue;
                };
                let (record, random) = (&records[key], random.fork());
                let mut caller = Caller {
                    pipeline,
                    record,
                    random,
                };
                caller.make_some_call();
            }
        };
        while_meddling(resize, || in_a_crowd(call));

        let totals = hosts.metrics();
        println!("{totals:?}");
        let sum = |count: fn(&Record) -> u64| records.iter().map(count).sum::<u64>();
        assert_eq!(totals.calls.succeeded, sum(|it| it.succeeded.get()));
        assert_eq!(
            totals.calls.failed + totals.calls.rejected + totals.calls.cancelled,
            sum(|it| it.failed.get() + it.rejected.get() + it.dropped.get() + it.panicked.get())
        );
        assert_eq!(totals.rejected, refused.get());
        assert_eq!(totals.evicted, evictions.get());
        assert!(totals.evicted > 0);
        assert!(records.iter().all(|it| it.most_running.load(Relaxed) == 1));

        // Nothing is left that protects a key.
        hosts.reconfigure(hosts.settings().max_keys(1)).unwrap();
        assert_eq!(hosts.metrics().keys, 1);
    });
}

/// The clock stands still, so no permit is earned back and the breaker stays open.
#[test]
fn a_flood_of_keys_resets_no_quota_and_no_open_breaker() {
    const QUOTA: u32 = 50;
    const BROKEN: usize = KEYS;
    fn settings(random: &mut Rng) -> KeyedSettings {
        let quota = RateLimiter::builder().limit(QUOTA);
        let stages = Pipeline::builder()
            .stage(CircuitBreaker::builder())
            .stage(quota.period(Duration::from_secs(60)));
        KeyedPipelines::builder()
            .pipeline(stages)
            .max_keys(random.u32(1..=2 * KEYS as u32))
            .when_full(WhenFull::Refuse)
    }

    without_hanging(|| {
        let (mut random, clock) = (Rng::with_seed(1), TestClock::manual());
        let built = settings(&mut random).build_with_clock::<usize>("hosts", &clock);
        let (hosts, admitted) = (built.unwrap(), <[Count; KEYS]>::default());
        let breaker = hosts.pipeline(&BROKEN).unwrap().circuit_breaker().unwrap();
        breaker.transition_to(BreakerState::Open);
        drop(breaker);
        let ask = |key: usize| hosts.call(&key, || Ok::<_, ()>(()));
        let spend = |key: usize| ask(key).map(|()| admitted[key].add()).is_ok();

        let resize = || {
            thread::sleep(up_to_micros(200, &mut random));
            hosts.reconfigure(settings(&mut random)).unwrap();
        };
        let flood = |thread| {
            let mut random = Rng::with_seed(thread);
            for _ in 0..3 * ROUNDS / crowd_size() {
                _ = hosts.pipeline(&random.usize(BROKEN + 1..));
                spend(random.usize(..KEYS));
                assert_eq!(ask(BROKEN).unwrap_err().reason(), Some(Reason::BreakerOpen));
            }
        };
        while_meddling(resize, || in_a_crowd(flood));

        hosts.reconfigure(hosts.settings().max_keys(1000)).unwrap();
        for (key, admitted) in admitted.iter().enumerate() {
            while spend(key) {}
            assert_eq!(admitted.get(), u64::from(QUOTA));
        }
    });
}
