use std::sync::Arc;

use super::{check, spawn_with};
use crate::base::Counters;

/// Three threads meet two stripes, and one may inherit the stripe of another that has exited.
///
/// Fails if `Lease::take` leaves its slot among the free ones, or `add_shared` loads and stores.
#[test]
fn no_count_is_lost_as_threads_come_and_go() {
    check(|| {
        let counters = Arc::<Counters<1>>::default();
        let count_twice = |counters: &Arc<Counters<1>>| (0..2).for_each(|_| counters.add(0));
        counters.add(0);

        let threads = [(); 2].map(|()| spawn_with(&counters, count_twice));
        counters.add(0);
        threads.into_iter().for_each(|thread| thread.join());

        assert_eq!(counters.get(0), 6);
    });
}
