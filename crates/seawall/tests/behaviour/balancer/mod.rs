//! The standard pipeline with a balancer, watched from the replicas' side.

mod choosing;
mod failing;
mod membership;

use std::cell::RefCell;
use std::ops::Range;
use std::time::Duration;

use seawall::{
    Balancer, BalancerSettings, Connections, Endpoint, EndpointState, Pipeline, PipelineSettings,
    Preset, TestClock, Verdict,
};

use crate::support::*;

/// What a replica does with a request.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{self:?}")]
enum Reply {
    After(Duration),
    Refused,
    /// An error of this status, in a millisecond.
    Status(u16),
    Never,
}

const WELL: Reply = Reply::After(ms(10));

/// Replicas are named by their numbers.
struct Fleet {
    clock: TestClock,
    pipeline: Pipeline,
    numbers: Connections<usize>,
    /// When each attempt was made, and where.
    attempts: RefCell<Vec<(Duration, usize)>>,
}

fn numbered(count: usize) -> BalancerSettings {
    Balancer::builder().endpoints((0..count).map(|it| it.to_string()))
}

fn judge(result: &Result<(), Reply>) -> Option<Verdict> {
    Some(match result.err()? {
        Reply::Refused => Verdict::failure().without_effect(),
        Reply::Status(429) => Verdict::try_again().with_retry_after(secs(60)),
        _ => Verdict::failure(),
    })
}

impl Fleet {
    fn of(count: usize) -> Self {
        Self::behind(PipelineSettings::standard(), numbered(count))
    }

    fn behind(stages: PipelineSettings, balancer: BalancerSettings) -> Self {
        let clock = TestClock::manual();
        Self {
            pipeline: stages
                .stage(balancer)
                .build_with_clock("shop", &clock)
                .unwrap(),
            numbers: Connections::new(|endpoint| {
                (endpoint.address())
                    .map_or_else(|| endpoint.name().parse().unwrap(), |it| it.port().into())
            }),
            attempts: RefCell::default(),
            clock,
        }
    }

    fn balancer(&self) -> Balancer {
        self.pipeline.balancer().unwrap()
    }

    fn now(&self) -> Duration {
        self.clock.elapsed()
    }

    async fn ask(&self, replica: usize, reply: Reply) -> Result<(), Reply> {
        self.attempts.borrow_mut().push((self.now(), replica));
        match reply {
            Reply::After(latency) => self.clock.sleep(latency).await,
            Reply::Refused => return Err(reply),
            Reply::Status(_) => return (self.clock.sleep(ms(1)).await, Err(reply)).1,
            Reply::Never => std::future::pending().await,
        }
        Ok(())
    }

    /// A call that reads.
    async fn read(&self, replicas: impl Fn(usize) -> Reply) -> bool {
        let call = (self.pipeline).prepare_on(&self.numbers, |replica, _| {
            self.ask(replica, replicas(replica))
        });
        call.classify(judge).repeatable(true).run().await.is_ok()
    }

    /// A call that can be made again only if it was never sent.
    async fn write(&self, replicas: impl Fn(usize) -> Reply) -> bool {
        let call = (self.pipeline).prepare_on(&self.numbers, |replica, _| {
            self.ask(replica, replicas(replica))
        });
        let once = |it: Verdict| {
            if it.may_have_taken_effect() {
                it.with_retry(false).not_repeatable()
            } else {
                it
            }
        };
        call.classify(|result| judge(result).map(once))
            .run()
            .await
            .is_ok()
    }

    /// Makes `rate` reads a second, and returns how many failed.
    fn serve(&self, rate: u32, seconds: u32, replicas: impl Fn(usize) -> Reply) -> usize {
        let results = play(&self.clock, rate, seconds, async |_| {
            self.read(&replicas).await
        });
        results.iter().filter(|it| !**it).count()
    }

    fn share(&self, replica: usize, seconds: Range<u64>) -> f64 {
        let span = secs(seconds.start)..secs(seconds.end);
        let attempts = self.attempts.borrow();
        let all = attempts.iter().filter(|(at, _)| span.contains(at));
        all.clone().filter(|it| it.1 == replica).count() as f64 / all.count() as f64
    }

    fn states(&self) -> Vec<EndpointState> {
        Vec::from_iter(
            self.balancer()
                .metrics()
                .endpoints
                .iter()
                .map(|it| it.state),
        )
    }
}

#[track_caller]
fn assert_within(found: f64, expected: Range<f64>) {
    assert!(expected.contains(&found), "{found} is not in {expected:?}");
}

/// All are well but one.
fn one(sick: usize, reply: Reply) -> impl Fn(usize) -> Reply {
    move |replica| if replica == sick { reply } else { WELL }
}
