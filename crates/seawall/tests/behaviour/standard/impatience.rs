//! Callers who give up are evidence, but not against those who would wait longer.

use std::pin::pin;

use futures::future::select;

use super::*;

#[derive(Clone, Copy, Debug)]
enum GivingUp {
    Within,
    Dropping,
    Nested,
}

/// Whether the call succeeded.
async fn call_for(
    patience: Duration,
    way: GivingUp,
    pipeline: &Pipeline,
    service: impl AsyncFn() -> Answer,
) -> bool {
    let (call, clock) = (pipeline.prepare(|_| service()), pipeline.clock());
    match way {
        GivingUp::Within => call.within(patience).run().await.is_ok(),
        GivingUp::Dropping => {
            let (call, gives_up) = (pin!(call.run()), pin!(clock.sleep(patience)));
            matches!(
                select(call, gives_up).await,
                futures::future::Either::Left((Ok(_), _))
            )
        }
        GivingUp::Nested => {
            let outer = Pipeline::builder()
                .timeout(patience)
                .build_with_clock("outer", clock);
            outer.unwrap().run_once(|| call.run()).await.is_ok()
        }
    }
}

const WAYS: [GivingUp; 3] = [GivingUp::Within, GivingUp::Dropping, GivingUp::Nested];

#[test]
fn a_dependency_that_answers_nobody_is_spared_although_every_caller_leaves_first() {
    for way in WAYS {
        let (clock, requests) = (TestClock::manual(), Cell::new(0));
        let pipeline = standard(&clock);
        let hung = async || {
            requests.set(requests.get() + 1);
            hang().await
        };
        play(&clock, 50, 60, async |_| {
            call_for(secs(2), way, &pipeline, hung).await
        });
        assert!(requests.get() < 300, "{way:?}: {} of 3000", requests.get());

        let healthy = async || answer_after(&clock, ms(10)).await;
        let results = play(&clock, 50, 10, async |_| {
            call_for(secs(2), way, &pipeline, healthy).await
        });
        assert!(results[150..].iter().all(|it| *it), "{way:?}");
    }
}

#[test]
fn an_overloaded_dependency_is_kept_busy_although_its_callers_leave_early() {
    for way in WAYS {
        let (clock, free_at) = (TestClock::manual(), Cell::new(Duration::ZERO));
        let pipeline = standard(&clock);
        // One worker, who finishes 100 a second whether or not anyone still waits.
        let service = async || {
            free_at.set(free_at.get().max(clock.elapsed()) + ms(10));
            answer_after(&clock, free_at.get() - clock.elapsed()).await
        };
        let results = play(&clock, 300, 20, async |_| {
            call_for(secs(1), way, &pipeline, service).await
        });
        let answered = results.iter().filter(|it| **it).count();
        assert!(answered >= 1800, "{way:?}: {answered} of 2000");
    }
}

#[test]
fn a_flood_of_impatient_calls_does_not_shut_out_a_patient_one() {
    let cases = [
        (ms(10), &WAYS[..]),
        (ms(500), &[GivingUp::Within, GivingUp::Nested]),
    ];
    for (patience, way) in cases
        .iter()
        .flat_map(|(it, ways)| ways.iter().map(|way| (*it, *way)))
    {
        let clock = TestClock::manual();
        let (pipeline, service) = (standard(&clock), async || {
            answer_after(&clock, secs(2)).await
        });
        let is_patient = |number: u32| number % 1000 == 999;
        let results = play(&clock, 100, 40, async |number| match is_patient(number) {
            true => pipeline.run(service).await.is_ok(),
            false => call_for(patience, way, &pipeline, service).await,
        });
        assert_eq!(
            results.iter().filter(|it| **it).count(),
            4,
            "{way:?} at {patience:?}"
        );
    }
}
