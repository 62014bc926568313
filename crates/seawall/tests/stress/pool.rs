//! Jobs on a pool's own threads, which outlive callers that give up, while the pool is resized.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use seawall::ThreadPool;

use crate::caller::{Record, answer, latency};
use crate::rig::{SLOTS, pool, up_to_micros};
use crate::support::{OnDrop, crowd_size, in_a_crowd, while_meddling, without_hanging};

const JOBS: u64 = 3000;

fn submit_some_job(pool: &ThreadPool, record: &Arc<Record>, random: &mut Rng) {
    let (log, mut luck) = (Arc::clone(record), random.fork());
    let job = move || {
        let _running = log.start_operation();
        let _last = OnDrop(|| {
            if thread::panicking() {
                log.panicked.add();
            }
        });
        thread::sleep(latency(&mut luck));
        answer(&mut luck)
    };
    let Ok(task) = pool.submit(job) else {
        record.rejected.add();
        return thread::sleep(up_to_micros(1000, random));
    };
    if random.bool() {
        _ = catch_unwind(AssertUnwindSafe(|| task.wait()));
    }
}

#[test]
fn every_job_is_refused_withdrawn_or_run_exactly_once() {
    without_hanging(|| {
        let mut random = Rng::with_seed(1);
        let shared = pool(&mut random).build("pool").unwrap();
        let (record, jobs_each) = (Arc::<Record>::default(), JOBS / crowd_size());

        let resize = || {
            thread::sleep(up_to_micros(1000, &mut random));
            shared.reconfigure(pool(&mut random)).unwrap();
        };
        let submit = |thread| {
            let mut random = Rng::with_seed(thread);
            (0..jobs_each).for_each(|_| submit_some_job(&shared, &record, &mut random));
        };
        while_meddling(resize, || in_a_crowd(submit));
        // Threads retire only once no work is left.
        while shared.metrics().threads > 0 {
            thread::sleep(Duration::from_millis(1));
        }

        let totals = shared.metrics();
        println!("{totals:?}");
        assert_eq!((totals.running, totals.waiting), (0, 0));
        assert_eq!(totals.admitted, record.operations.get());
        assert_eq!(totals.admitted, totals.completed);
        assert_eq!(totals.rejected, record.rejected.get());
        assert_eq!(totals.panicked, record.panicked.get());
        let endings = totals.admitted + totals.rejected + totals.cancelled;
        assert_eq!(endings, jobs_each * crowd_size());
        assert!(record.most_running.load(Relaxed) <= SLOTS);
    });
}
