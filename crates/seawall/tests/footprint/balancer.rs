//! What a choice of endpoint allocates.

use seawall::{Balancer, Connections, PipelineSettings, TestClock};

#[test]
fn a_balanced_call_allocates_nothing() {
    for count in [3, 1000] {
        let balancer = Balancer::builder().endpoints((0..count).map(|it| it.to_string()));
        let pipeline = PipelineSettings::standard()
            .stage(balancer)
            .build_with_clock("shop", &TestClock::manual())
            .unwrap();
        let numbers = Connections::new(|endpoint| endpoint.name().len());
        pipeline
            .balancer()
            .unwrap()
            .metrics()
            .endpoints
            .iter()
            .for_each(|it| _ = numbers.get(&it.endpoint));
        let calls = || (0..1000).for_each(|_| _ = pipeline.call_on(&numbers, Ok::<_, ()>).unwrap());
        calls();
        assert_eq!(allocation_counter::measure(calls).count_total, 0);
    }
}
