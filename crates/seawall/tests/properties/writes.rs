//! Random nestings of calls around writes that are not repeatable, watched from the provider's side.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join, select};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use seawall::{
    Bulkhead, CircuitBreaker, Deadline, Hedge, Pipeline, PipelineSettings, Retry, Stage, TestClock,
    Timeout, Verdict,
};

use crate::support::seeded;

#[derive(Clone, Debug)]
enum Work {
    Write(Write),
    Wait(u64),
    Fail,
    /// The second runs whatever became of the first.
    Then(Box<Work>, Box<Work>),
    Together(Box<Work>, Box<Work>),
    /// Its caller drops it after this many milliseconds.
    Impatient(u64, Box<Work>),
    /// It goes on in a task of its own, which has been given the deadline.
    Spawned(Box<Work>),
    Guarded(Vec<Policy>, Manner, Box<Work>),
}

#[derive(Clone, Debug)]
struct Write {
    stages: Vec<Policy>,
    /// It is judged attempt by attempt, as a POST is, instead of being declared not repeatable.
    is_classified: bool,
    /// What the transport does each time, in a cycle, and how long that takes.
    script: Vec<(Transport, u64)>,
    effects: Rc<Cell<u32>>,
    sends: Rc<Cell<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Transport {
    Answers,
    CannotConnect,
    ResetsAfterSending,
}

#[derive(Clone, Copy, Debug)]
enum Policy {
    Retry(u64),
    Hedge(u64),
    Timeout(u64),
    Bulkhead,
    Breaker,
}

#[derive(Clone, Copy, Debug)]
enum Manner {
    Plain,
    Once,
    Within(u64),
    /// Its classifier knows nothing of the writes, and says that every failure was harmless.
    Oblivious,
    DeclaredRepeatable,
}

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn stages() -> impl Strategy<Value = Vec<Policy>> {
    let policy = prop_oneof![
        3 => (0..20_u64).prop_map(Policy::Retry),
        3 => (1..30_u64).prop_map(Policy::Hedge),
        2 => (1..60_u64).prop_map(Policy::Timeout),
        1 => Just(Policy::Bulkhead),
        1 => Just(Policy::Breaker),
    ];
    vec(policy, 0..4)
}

fn work() -> impl Strategy<Value = Work> {
    use Transport::{Answers, CannotConnect, ResetsAfterSending};
    let transport = prop_oneof![Just(Answers), Just(CannotConnect), Just(ResetsAfterSending)];
    let write = (stages(), any::<bool>(), vec((transport, 0..40_u64), 1..4));
    let write = write.prop_map(|(stages, is_classified, script)| {
        Work::Write(Write {
            stages,
            is_classified,
            script,
            effects: Rc::default(),
            sends: Rc::default(),
        })
    });
    let leaf =
        prop_oneof![3 => write, 1 => (0..40_u64).prop_map(Work::Wait), 1 => Just(Work::Fail)];
    leaf.prop_recursive(5, 16, 2, |inner| {
        let inner = || inner.clone().prop_map(Box::new);
        let manner = prop_oneof![
            4 => Just(Manner::Plain),
            1 => Just(Manner::Once),
            1 => (1..60_u64).prop_map(Manner::Within),
            2 => Just(Manner::Oblivious),
        ];
        prop_oneof![
            5 => (stages(), manner, inner()).prop_map(|(stages, manner, it)| Work::Guarded(stages, manner, it)),
            3 => (inner(), inner()).prop_map(|(a, b)| Work::Then(a, b)),
            1 => (inner(), inner()).prop_map(|(a, b)| Work::Together(a, b)),
            1 => (0..40_u64, inner()).prop_map(|(limit, it)| Work::Impatient(limit, it)),
            1 => inner().prop_map(Work::Spawned),
        ]
    })
}

struct World<'a> {
    clock: TestClock,
    spawned: RefCell<Vec<LocalBoxFuture<'a, ()>>>,
    most_effects: Cell<u32>,
}

/// One flag for each call that encloses some work, which a write in that work raises.
type Witnesses = Vec<Rc<Cell<bool>>>;
type Done = Result<(), Failure>;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it failed")]
struct Failure(Option<Transport>);

impl<'a> World<'a> {
    fn pipeline(&self, stages: &[Policy]) -> Pipeline {
        let stages = stages.iter().map(|policy| match *policy {
            Policy::Retry(wait) => Stage::from(Retry::builder().wait(ms(wait))),
            Policy::Hedge(delay) => Hedge::builder().delay(ms(delay)).into(),
            Policy::Timeout(limit) => Timeout::builder().duration(ms(limit)).into(),
            Policy::Bulkhead => Bulkhead::builder().max_concurrent_calls(1).into(),
            Policy::Breaker => CircuitBreaker::builder().failure_threshold(2, 2).into(),
        });
        PipelineSettings::from_iter(stages)
            .build_with_clock("p", &self.clock)
            .unwrap()
    }

    fn run(self: Rc<Self>, work: &'a Work, mut witnesses: Witnesses) -> LocalBoxFuture<'a, Done> {
        let future = async move {
            let run = |work, witnesses: &Witnesses| Rc::clone(&self).run(work, witnesses.clone());
            let witness = Rc::new(Cell::new(false));
            witnesses.push(Rc::clone(&witness));
            let result = match work {
                Work::Fail => return Err(Failure(None)),
                Work::Wait(time) => return self.clock.sleep(ms(*time)).map(Ok).await,
                Work::Then(first, second) => {
                    return run(first, &witnesses)
                        .await
                        .and(run(second, &witnesses).await);
                }
                Work::Together(a, b) => {
                    return join(run(a, &witnesses), run(b, &witnesses))
                        .map(|(a, b)| a.and(b))
                        .await;
                }
                Work::Impatient(limit, work) => {
                    let giving_up = self
                        .clock
                        .sleep(ms(*limit))
                        .map(|()| Err(Failure(None)))
                        .boxed_local();
                    return select(run(work, &witnesses), giving_up)
                        .await
                        .factor_first()
                        .0;
                }
                Work::Spawned(work) => {
                    let task = Deadline::current().wrap(run(work, &witnesses));
                    self.spawned.borrow_mut().push(task.map(drop).boxed_local());
                    return Ok(());
                }
                Work::Write(write) => self.write(write, &witnesses).await,
                Work::Guarded(stages, manner, work) => {
                    let pipeline = self.pipeline(stages);
                    let call = pipeline.prepare(|_| run(work, &witnesses));
                    let harmless =
                        |done: &Done| done.is_err().then_some(Verdict::failure().without_effect());
                    match manner {
                        Manner::Plain => call.run().await,
                        Manner::Once => call.once().run().await,
                        Manner::Within(limit) => call.within(ms(*limit)).run().await,
                        Manner::Oblivious => {
                            call.classify(harmless).retry_timeouts(true).run().await
                        }
                        Manner::DeclaredRepeatable => call.repeatable(true).run().await,
                    }
                }
            };
            result.map_err(|error| {
                assert!(error.may_have_taken_effect() || !witness.get(), "{error:?}");
                let by_rejection = error
                    .rejection()
                    .is_none_or(|it| it.may_have_taken_effect());
                assert!(by_rejection || !witness.get(), "{error:?}");
                Failure(None)
            })
        };
        future.boxed_local()
    }

    async fn write(
        &self,
        write: &Write,
        witnesses: &Witnesses,
    ) -> Result<(), seawall::Error<Failure>> {
        let pipeline = self.pipeline(&write.stages);
        let call = pipeline.prepare(async |_| {
            let sends = write.sends.replace(write.sends.get() + 1);
            let (transport, time) = write.script[sends % write.script.len()];
            if transport != Transport::CannotConnect {
                write.effects.set(write.effects.get() + 1);
                self.most_effects
                    .set(self.most_effects.get().max(write.effects.get()));
                witnesses.iter().for_each(|witness| witness.set(true));
            }
            self.clock.sleep(ms(time)).await;
            (transport == Transport::Answers)
                .then_some(())
                .ok_or(Failure(Some(transport)))
        });
        if !write.is_classified {
            return call.repeatable(false).run().await;
        }
        let call = call.classify(|result| {
            Some(match result {
                Ok(()) => Verdict::success().not_repeatable(),
                Err(Failure(Some(Transport::CannotConnect))) => Verdict::failure().without_effect(),
                Err(_) => Verdict::failure().not_repeatable(),
            })
        });
        call.run().await
    }
}

/// Gives each write counters of its own, as the shrinker's copies of one share theirs.
fn afresh(work: &mut Work) {
    match work {
        Work::Write(write) => (write.effects, write.sends) = Default::default(),
        Work::Then(a, b) | Work::Together(a, b) => [a, b].into_iter().for_each(|it| afresh(it)),
        Work::Impatient(_, it) | Work::Spawned(it) | Work::Guarded(_, _, it) => afresh(it),
        Work::Wait(_) | Work::Fail => {}
    }
}

/// The most times that any one write took effect.
fn most_effects(mut work: Work) -> u32 {
    afresh(&mut work);
    let world = Rc::new(World {
        clock: TestClock::manual(),
        spawned: RefCell::default(),
        most_effects: Cell::new(0),
    });
    let mut tasks = vec![
        Rc::clone(&world)
            .run(&work, Vec::new())
            .map(drop)
            .boxed_local(),
    ];
    world.clock.block_on(poll_fn(|context| {
        tasks.retain_mut(|task| task.poll_unpin(context).is_pending());
        if !world.spawned.borrow().is_empty() {
            tasks.append(&mut world.spawned.borrow_mut());
            context.waker().wake_by_ref();
        }
        if tasks.is_empty() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }));
    world.most_effects.get()
}

fn around(stages: Vec<Policy>, manner: Manner, work: Work) -> Work {
    Work::Guarded(stages, manner, Box::new(work))
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_write_takes_effect_once_at_most_and_no_error_denies_it(stages in stages(), work in work()) {
        prop_assert!(most_effects(around(stages, Manner::Plain, work)) <= 1);
    }
}

#[test]
fn the_same_nestings_do_repeat_writes_when_they_are_declared_repeatable() {
    let mut runner = TestRunner::new(seeded(0));
    let cases = (0..300).map(|_| (stages(), work()).new_tree(&mut runner).unwrap().current());
    let repeated = cases.filter(|(stages, work)| {
        most_effects(around(
            stages.clone(),
            Manner::DeclaredRepeatable,
            work.clone(),
        )) > 1
    });
    assert!(repeated.count() >= 30);
}
