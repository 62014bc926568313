use super::{check, spawn_with};
use crate::{Balancer, TestClock};

/// A balancer decides under one lock, but a call's start and its end take that separately.
///
/// Fails if `forget_absent` drops a member that has a call in flight, or `succeed` does not end the call.
#[test]
fn a_call_ends_at_the_endpoint_where_it_began_although_the_list_changes() {
    check(|| {
        let clock = TestClock::manual();
        let balancer = Balancer::builder()
            .endpoints(["old"])
            .build_with_clock("", &clock)
            .unwrap();
        let caller = spawn_with(&balancer, |it| it.call(|| Ok::<_, ()>(())).is_ok());

        balancer.set_endpoints(["new"]).unwrap();
        clock.advance(super::SECOND * 600);
        balancer.set_endpoints(["newer"]).unwrap();

        assert!(caller.join());
        balancer.set_endpoints(["old", "new", "newer"]).unwrap();
        assert!(
            balancer
                .metrics()
                .endpoints
                .iter()
                .all(|it| it.running == 0)
        );
    });
}
