use seawall::BreakerState::{Closed, ForcedOpen, HalfOpen, Open};
use seawall::{CircuitBreaker, Reason, TestClock};

use super::{Script, scripted};
use crate::support::*;

fn shared_breaker(clock: &TestClock) -> (Script, CircuitBreaker) {
    let (script, store) = scripted();
    let settings = CircuitBreaker::builder()
        .failure_threshold(1, 1)
        .probes(1)
        .shared(&store);
    (script, settings.build_with_clock("pay", clock).unwrap())
}

#[test]
fn its_link_hears_its_own_changes_and_decides_who_probes() {
    both_ways(|way| {
        let (script, breaker) = shared_breaker(&way.clock);
        script.lines().forbids_probes = true;
        assert!(call!(way, breaker, succeed).is_ok());
        assert_eq!(reason(call!(way, breaker, fail)), None);
        assert_eq!(script.heard(), ["#2 Calls: closed to open, Some(5s)"]);

        way.clock.advance(secs(6));
        assert_eq!(
            reason(call!(way, breaker, unreachable)),
            Some(Reason::BreakerOpen)
        );
        assert_eq!((breaker.state(), breaker.metrics().rejected), (Open, 1));

        script.lines().forbids_probes = false;
        assert!(call!(way, breaker, succeed).is_ok());
        let trial = [
            "#3 Calls: open to half-open, None",
            "#4 Calls: half-open to closed, None",
        ];
        assert_eq!(script.heard(), trial);
    });
}

#[test]
fn a_command_reaches_the_fleet_even_if_it_changes_nothing_here() {
    let (script, breaker) = shared_breaker(&TestClock::manual());
    breaker.transition_to(Closed);
    breaker.transition_to(ForcedOpen);
    breaker.reset();
    let commands = [
        "#1 Operator: closed to closed, None",
        "#2 Operator: closed to forced open, None",
        "#3 Operator: forced open to closed, None",
    ];
    assert_eq!(script.heard(), commands);
}

#[test]
fn it_follows_the_fleet_only_from_the_given_states_and_does_not_echo() {
    let (script, breaker) = shared_breaker(&TestClock::manual());
    let (log, member) = (
        Log::of(breaker.events()),
        script.lines().breaker.clone().unwrap(),
    );
    member.move_to(Open, &[HalfOpen]);
    assert_eq!(breaker.state(), Closed);
    member.move_to(Open, &[Closed, Open]);
    member.move_to(Open, &[Closed, Open]);
    assert_eq!(
        log.phrases(),
        ["follows its fleet to open", "went from closed to open"]
    );
    assert!(script.heard().is_empty());
}
