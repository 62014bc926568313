use std::sync::{Arc, Mutex};

use futures::channel::oneshot;
use seawall::{
    Admission, Bulkhead, CustomGate, Error, Gate, GateRelease, GateRequest, Pipeline, PolicyKind,
    Priority, Reason, Registry, Retry, TestClock,
};

use crate::support::*;

/// Answers as it is told to, and writes down each release.
struct Scripted<F> {
    admit: F,
    releases: Mutex<Vec<String>>,
}

fn scripted<F: Fn(&GateRequest) -> Admission + Send + Sync>(admit: F) -> Arc<Scripted<F>> {
    let releases = Mutex::default();
    Arc::new(Scripted { admit, releases })
}

impl<F> Scripted<F> {
    fn releases(&self) -> Vec<String> {
        std::mem::take(&mut self.releases.lock().unwrap())
    }
}

impl<F: Fn(&GateRequest) -> Admission + Send + Sync + 'static> Gate for Scripted<F> {
    fn admit(&self, request: &GateRequest) -> Admission {
        (self.admit)(request)
    }

    fn release(&self, release: &GateRelease<'_>) {
        let (token, duration, outcome) = (release.token(), release.duration(), release.outcome());
        self.releases
            .lock()
            .unwrap()
            .push(format!("{token} after {duration:?}: {outcome}"));
    }
}

/// Opens for good after two failures in a row.
#[derive(Default)]
struct Fuse(Mutex<FuseCounts>);

#[derive(Clone, Copy, Default)]
struct FuseCounts {
    failures: u32,
    admitted: u32,
    released: u32,
}

impl Gate for Fuse {
    fn admit(&self, _: &GateRequest) -> Admission {
        let mut counts = self.0.lock().unwrap();
        if counts.failures >= 2 {
            return Admission::refused();
        }
        counts.admitted += 1;
        Admission::granted()
    }

    fn release(&self, release: &GateRelease<'_>) {
        let mut counts = self.0.lock().unwrap();
        counts.released += 1;
        counts.failures = match release.outcome().verdict().is_failure() {
            true => counts.failures + 1,
            false => 0,
        };
    }
}

#[test]
fn custom_gate_joins_a_pipeline() {
    both_ways(|way| {
        let fuses = Arc::new(Mutex::new(Vec::new()));
        let made = Arc::clone(&fuses);
        let factory = move |_: &str| {
            let fuse = Arc::new(Fuse::default());
            made.lock().unwrap().push(Arc::clone(&fuse));
            Pipeline::builder().gate(fuse)
        };
        let registry = Registry::builder()
            .factory(factory)
            .build_with_clock(&way.clock)
            .unwrap();
        let price = |name, result: Answer| {
            let pipeline = registry.pipeline(name).unwrap();
            let price = if way.is_async {
                let call = pipeline.prepare(way.as_async(|_| result));
                way.clock
                    .block_on(call.fallback_if(Error::is_rejection).run_or(99))
            } else {
                pipeline
                    .prepare(|_| result)
                    .fallback_if(Error::is_rejection)
                    .call_or(99)
            };
            price.ok()
        };

        let results = [Ok(7), Err(Trouble::Down), Err(Trouble::Down), Ok(7)];
        assert_eq!(
            results.map(|result| price("legacy", result)),
            [Some(7), None, None, Some(99)]
        );
        assert_eq!(price("modern", Ok(7)), Some(7));
        let counts = *fuses.lock().unwrap()[0].0.lock().unwrap();
        assert_eq!((counts.admitted, counts.released), (3, 3));
    });
}

#[test]
fn every_ending_releases_it_exactly_once() {
    both_ways(|way| {
        let gate = scripted(|request| Admission::granted_with(request.cost().into()));
        let stages = Pipeline::builder().gate(Arc::clone(&gate)).timeout(secs(5));
        let stages = stages.stage(seawall::RateLimiter::builder().borrowing(true));
        let pipeline = stages.build_with_clock("legacy", &way.clock).unwrap();

        call!(way, pipeline, way.taking(secs(1), Ok(7)), cost(1)).unwrap();
        call!(
            way,
            pipeline,
            way.taking(secs(2), Err(Trouble::Down)),
            cost(2)
        )
        .unwrap_err();
        assert_panics(|| call!(way, pipeline, unreachable, cost(3)));
        drop(Task::waiting(pipeline.prepare(|_| hang()).cost(4).run()));
        way.clock
            .block_on(pipeline.prepare(|_| hang()).cost(5).run())
            .unwrap_err();
        call!(way, pipeline, unreachable, cost(60)).unwrap_err();
        assert_eq!(
            gate.releases(),
            [
                "1 after 1s: a value",
                "2 after 2s: service is down",
                "3 after 0ns: a cancelled call",
                "4 after 0ns: a cancelled call",
                "5 after 5s: timeout `legacy` expired: no answer came in time",
                "60 after 0ns: rate limiter `legacy` is out of permits; try again in 1.0s: no permit was due in time",
            ]
        );
    });
}

#[test]
fn inside_a_retry_it_sees_each_attempt() {
    both_ways(|way| {
        let gate = scripted(|_| Admission::granted());
        let stages = Pipeline::builder()
            .stage(Retry::builder())
            .gate(Arc::clone(&gate));
        let pipeline = stages.build_with_clock("legacy", &way.clock).unwrap();
        call!(way, pipeline, succeed_at(2)).unwrap();
        assert_eq!(
            gate.releases(),
            ["0 after 0ns: service is down", "0 after 0ns: a value"]
        );
    });
}

#[test]
fn a_refusal_is_reported_and_not_released() {
    both_ways(|way| {
        let gate = scripted(|_| Admission::refused_for(secs(2)));
        let custom = CustomGate::with_clock("legacy", Arc::clone(&gate), &way.clock);
        let log = Log::of(custom.events());
        let error = call!(way, custom, unreachable).unwrap_err();
        assert_eq!(
            error.to_string(),
            "gate `legacy` refused the call; try again in 2.0s"
        );
        assert_eq!(
            log.lines(),
            ["gate `legacy` rejected a call: the call was not admitted"]
        );
        assert_eq!((custom.metrics().rejected, gate.releases().len()), (1, 0));
    });
}

#[test]
fn a_request_tells_the_cost_the_priority_the_time_left_and_whether_the_caller_waits() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&seen);
    let gate = scripted(move |request| {
        noted.lock().unwrap().push((
            request.cost(),
            request.priority(),
            request.remaining(),
            request.may_wait(),
        ));
        Admission::granted()
    });
    let custom = CustomGate::with_clock("legacy", gate, &TestClock::manual());
    custom
        .prepare(succeed)
        .cost(3)
        .priority(Priority::Low)
        .within(secs(2))
        .call()
        .unwrap();
    drop(custom.try_acquire());
    assert_eq!(
        *seen.lock().unwrap(),
        [
            (3, Priority::Low, Some(secs(2)), true),
            (1, Priority::Normal, None, false)
        ]
    );
}

#[test]
fn a_call_waits_for_a_pending_admission() {
    both_ways(|way| {
        let clock = way.clock.clone();
        let gate = scripted(move |request| {
            let (first, second) = (clock.sleep(secs(1)), clock.sleep(secs(2)));
            let is_granted = request.cost() == 1;
            Admission::pending(async move {
                first.await;
                Admission::pending(async move {
                    second.await;
                    if is_granted {
                        Admission::granted_with(5)
                    } else {
                        Admission::refused()
                    }
                })
            })
        });
        let custom = CustomGate::with_clock("legacy", Arc::clone(&gate), &way.clock);
        let log = Log::of(custom.events());
        call!(way, custom, succeed).unwrap();
        assert_eq!(log.phrases(), ["admitted a call after 3.0s"]);
        assert_eq!(
            reason(call!(way, custom, unreachable, cost(2))),
            Some(Reason::Refused)
        );
        assert_eq!(gate.releases(), ["5 after 0ns: a value"]);
    });
}

#[test]
fn a_pending_admission_is_dropped_when_nobody_waits_for_it_any_more() {
    let senders = Arc::new(Mutex::new(Vec::new()));
    let kept = Arc::clone(&senders);
    let gate = scripted(move |_| {
        let (sender, answer) = oneshot::channel();
        kept.lock().unwrap().push(sender);
        Admission::pending(async { answer.await.unwrap() })
    });
    let clock = TestClock::manual();
    let custom = CustomGate::with_clock("legacy", Arc::clone(&gate), &clock);

    let waiter = Task::waiting(custom.run(answer));
    assert_eq!(custom.metrics().waiting, 1);
    drop(waiter);
    assert_eq!(custom.try_acquire().unwrap_err().reason(), Reason::Refused);
    let late = clock.block_on(custom.prepare(|_| answer()).within(secs(2)).run());
    assert_eq!(
        (reason(late), clock.elapsed()),
        (Some(Reason::Refused), secs(2))
    );

    let senders = senders.lock().unwrap();
    assert_eq!(
        Vec::from_iter(senders.iter().map(oneshot::Sender::is_canceled)),
        [true; 3]
    );
    assert_eq!((custom.metrics().waiting, gate.releases().len()), (0, 0));
}

#[test]
fn a_panic_while_admitting_frees_the_other_permits() {
    both_ways(|way| {
        let gate = scripted(|request| match request.cost() {
            1 => panic!("at once"),
            _ => Admission::pending(async { panic!("later") }),
        });
        let custom = CustomGate::with_clock("legacy", gate, &way.clock);
        let pipeline = Pipeline::builder()
            .stage(Bulkhead::builder())
            .stage(&custom)
            .build("p")
            .unwrap();
        for permits in [1, 2] {
            assert_panics(|| call!(way, pipeline, succeed, cost(permits)));
        }
        assert_eq!(
            (
                pipeline.bulkhead().unwrap().metrics().running,
                custom.metrics().waiting
            ),
            (0, 0)
        );
    });
}

#[test]
fn a_panic_while_releasing_is_contained() {
    struct Clumsy;
    impl Gate for Clumsy {
        fn admit(&self, _: &GateRequest) -> Admission {
            Admission::granted()
        }

        fn release(&self, _: &GateRelease<'_>) {
            panic!("while releasing");
        }
    }

    both_ways(|way| {
        let stages = Pipeline::builder().stage(Bulkhead::builder()).gate(Clumsy);
        let pipeline = stages.build_with_clock("legacy", &way.clock).unwrap();
        assert_eq!(call!(way, pipeline, succeed).unwrap(), 7);
        assert_panics(|| call!(way, pipeline, unreachable));
        assert_eq!(pipeline.bulkhead().unwrap().metrics().running, 0);
    });
}

#[test]
fn time_that_it_spends_deciding_counts_against_the_deadline() {
    let clock = TestClock::manual();
    let slow = clock.clone();
    let gate = scripted(move |_| {
        slow.advance(secs(2));
        Admission::granted()
    });
    let custom = CustomGate::with_clock("legacy", gate, &clock);
    let left = custom
        .prepare(|attempt| Ok::<_, Trouble>(attempt.remaining()))
        .within(secs(5));
    assert_eq!(left.call().unwrap(), Some(secs(3)));
}

#[test]
fn a_call_that_it_admits_too_late_is_not_started() {
    both_ways(|way| {
        let clock = way.clock.clone();
        let gate = scripted(move |_| {
            clock.advance(secs(2));
            Admission::granted()
        });
        let stages = Pipeline::builder().timeout(secs(1)).gate(Arc::clone(&gate));
        let pipeline = stages.build_with_clock("p", &way.clock).unwrap();
        assert_eq!(
            reason(call!(way, pipeline, unreachable)),
            Some(Reason::TimedOut)
        );
        assert_eq!(gate.releases().len(), 1);
    });
}

#[test]
fn it_keeps_its_place_and_its_counters_through_new_settings() {
    let pipeline = Pipeline::builder()
        .gate(Fuse::default())
        .build("legacy")
        .unwrap();
    let before = pipeline.policies();
    pipeline
        .reconfigure(pipeline.settings().insert(0, Retry::builder()))
        .unwrap();
    assert_eq!(pipeline.policies()[1..], before);
    assert_eq!(before[0].kind(), PolicyKind::Gate);
}

#[test]
fn a_gate_that_is_taken_out_of_a_pipeline_is_dropped() {
    let fuse = Arc::new(Fuse::default());
    let pipeline = Pipeline::builder().build("legacy").unwrap();
    pipeline
        .reconfigure(Pipeline::builder().gate(Arc::clone(&fuse)))
        .unwrap();
    let in_flight = pipeline.try_acquire().unwrap();
    pipeline.reconfigure(Pipeline::builder()).unwrap();
    drop(in_flight);
    assert_eq!(
        (Arc::strong_count(&fuse), fuse.0.lock().unwrap().released),
        (1, 1)
    );
}
