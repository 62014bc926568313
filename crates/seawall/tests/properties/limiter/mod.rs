//! A rate limiter's reservations in both modes, with borrowing. Its calls are watched in `provider`.

mod model;
mod provider;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use seawall::{Reason, Rejection, Reservation, TestClock};

use crate::support::{nanos, seeded, take_any};
use model::{Answer, Model, Pace};

const HIGHEST_COST: u32 = 7;

#[derive(Clone, Debug)]
enum Step {
    Reserve(u32),
    Cancel(Index),
    CancelLatest,
    Advance(u64),
    Drain,
    Change(Pace, u64),
    Read,
}

fn paces(bursts: impl Strategy<Value = Option<u32>>) -> impl Strategy<Value = Pace> {
    (1..7u32, 1..40u64, bursts).prop_map(|(limit, period, burst)| Pace {
        limit,
        period,
        burst,
    })
}

fn bursts() -> impl Strategy<Value = Option<u32>> {
    prop_oneof![Just(1), 2..9u32].prop_map(Some)
}

fn max_waits() -> impl Strategy<Value = u64> {
    prop_oneof![1 => Just(0), 4 => 1..150u64]
}

fn steps() -> impl Strategy<Value = Step> {
    let costs = || prop_oneof![Just(1), 0..=HIGHEST_COST];
    prop_oneof![
        16 => costs().prop_map(Step::Reserve),
        3 => any::<Index>().prop_map(Step::Cancel),
        3 => Just(Step::CancelLatest),
        10 => prop_oneof![4 => 1..10u64, 1 => 10..150u64].prop_map(Step::Advance),
        1 => Just(Step::Drain),
        4 => Just(Step::Read),
    ]
}

fn steps_with_changes() -> impl Strategy<Value = Step> {
    let change = (paces(prop_oneof![Just(None), bursts()]), max_waits());
    prop_oneof![
        12 => steps(),
        1 => change.prop_map(|(pace, max_wait)| Step::Change(pace, max_wait)),
    ]
}

/// Permits that were granted, by the limiter's own account.
#[derive(Debug)]
struct Grant {
    due: u64,
    permits: u32,
}

fn refusal(rejection: &Rejection) -> Answer {
    match (rejection.reason(), rejection.retry_after()) {
        (Reason::CostTooHigh, None) => Answer::TooCostly,
        (Reason::RateLimited, Some(wait)) => Answer::Refused {
            due_in: wait.as_nanos() as u64,
        },
        _ => panic!("unexpected: {rejection}"),
    }
}

/// Returns the grants that were not cancelled before they were due, earliest first.
fn follow(pace: Pace, max_wait: u64, steps: Vec<Step>) -> Vec<Grant> {
    let clock = TestClock::manual();
    let limiter = (pace.settings(max_wait).build_with_clock("it", &clock)).unwrap();
    let mut model = Model::new(pace, max_wait);
    let (mut grants, mut rejected) = (Vec::<Grant>::new(), 0);
    let mut holders = Vec::<(usize, Reservation)>::new();

    for step in steps.into_iter().chain([Step::Read]) {
        let id = grants.len();
        let (mut request, mut leaver) = (None, None);
        match step {
            Step::Reserve(permits) => {
                let expected = model.reserve(id, permits);
                match limiter.reserve(permits) {
                    Ok(reservation) => {
                        assert_eq!(
                            Answer::DueIn(reservation.due_in().as_nanos() as u64),
                            expected
                        );
                        holders.push((id, reservation));
                    }
                    Err(rejection) => assert_eq!(refusal(&rejection), expected),
                }
                request = Some((permits, expected));
            }
            Step::Cancel(which) => leaver = take_any(&mut holders, which),
            Step::CancelLatest => leaver = holders.pop(),
            Step::Advance(span) => {
                clock.advance(nanos(span));
                model.advance(span);
            }
            Step::Drain => {
                limiter.drain();
                model.drain();
            }
            Step::Change(pace, max_wait) => {
                limiter.reconfigure(pace.settings(max_wait)).unwrap();
                model.change(pace);
                model.max_wait = max_wait;
            }
            Step::Read => {
                let metrics = limiter.metrics();
                assert_eq!(metrics.available, model.available());
                assert_eq!((metrics.admitted, metrics.rejected), (id as u64, rejected));
            }
        }
        match request {
            Some((permits, Answer::DueIn(wait))) => grants.push(Grant {
                due: model.now + wait,
                permits,
            }),
            Some(_) => rejected += 1,
            None => {}
        }
        if let Some((id, reservation)) = leaver {
            reservation.cancel();
            model.cancel(id);
            if grants[id].due > model.now {
                grants[id].permits = 0;
            }
        }
    }
    grants.retain(|grant| grant.permits > 0);
    grants.sort_by_key(|grant| grant.due);
    grants
}

/// Every run of grants: the first of them, when the last is due, and how many permits they hold.
fn stretches(grants: &[Grant]) -> impl Iterator<Item = (&Grant, u64, u64)> {
    grants.iter().enumerate().flat_map(|(index, first)| {
        grants[index..].iter().scan(0, move |permits, last| {
            *permits += u64::from(last.permits);
            Some((first, last.due, *permits))
        })
    })
}

proptest! {
    #![proptest_config(seeded(192))]

    #[test]
    fn periods_never_hold_more_than_their_limit(
        pace in paces(Just(None)),
        max_wait in max_waits(),
        steps in vec(steps(), 0..200),
    ) {
        let (limit, grants) = (u64::from(pace.limit), follow(pace, max_wait, steps));
        for (first, last_due, permits) in stretches(&grants) {
            let (from, to) = (first.due / pace.period, last_due / pace.period);
            // A costly call may have gathered all but one of its permits in earlier periods.
            let starters = grants.iter().filter(|grant| grant.due / pace.period == from);
            let gathered = || starters.map(|grant| grant.permits.saturating_sub(1)).max();
            let allowed = (to - from + 1) * limit;
            if permits > allowed {
                let gathered = gathered().map_or(0, u64::from).min(from * limit);
                prop_assert!(permits <= allowed + gathered, "{permits} in periods {from} to {to}");
            }
        }
    }

    #[test]
    fn a_smooth_limiter_never_passes_its_rate_by_more_than_the_burst(
        pace in paces(bursts()),
        max_wait in max_waits(),
        steps in vec(steps(), 0..200),
    ) {
        let grants = follow(pace, max_wait, steps);
        for (first, last_due, permits) in stretches(&grants) {
            let earned = (last_due - first.due) * u64::from(pace.limit) / pace.period;
            let allowed = earned + pace.burst.map_or(0, u64::from);
            prop_assert!(permits <= allowed, "{permits} from {} to {last_due}", first.due);
        }
    }

    #[test]
    fn new_settings_neither_make_nor_lose_permits(
        pace in paces(prop_oneof![Just(None), bursts()]),
        max_wait in max_waits(),
        steps in vec(steps_with_changes(), 0..200),
    ) {
        follow(pace, max_wait, steps);
    }

    #[test]
    fn callers_that_give_up_do_not_put_off_the_next_permit(
        pace in paces(prop_oneof![Just(None), bursts()]),
        cost in 1..=HIGHEST_COST,
    ) {
        let clock = TestClock::manual();
        let limiter = pace.settings(u64::MAX).build_with_clock("it", &clock)?;
        let cost = cost.min(pace.burst.unwrap_or(pace.limit));
        limiter.drain();
        let mut reservation = limiter.reserve(cost)?;
        let due = reservation.due_in();
        while clock.elapsed() + nanos(1) < due {
            clock.advance(nanos(1));
            reservation.cancel();
            reservation = limiter.reserve(cost)?;
            prop_assert_eq!(clock.elapsed() + reservation.due_in(), due);
        }
    }
}
