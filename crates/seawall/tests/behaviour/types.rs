//! Code that has to compile: borrows, `Send` and the lack of it, and any executor.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use futures::executor::block_on;
use seawall::{
    Admission, Attempt, Bulkhead, CircuitBreaker, CustomGate, Deadline, Error, Gate, GateRequest,
    Pipeline, RateLimiter, Reason, Retry, Timeout, Verdict,
};

use crate::support::*;

/// Not `Clone`, so operations have to borrow it.
#[derive(Default)]
struct Client(AtomicU32);

impl Client {
    async fn length(&self, key: &str) -> Result<usize, Trouble> {
        tokio::task::yield_now().await;
        self.0.fetch_add(1, SeqCst);
        Ok(key.len())
    }
}

struct Open;

impl Gate for Open {
    fn admit(&self, _: &GateRequest) -> Admission {
        Admission::granted()
    }
}

/// Spawns a task that makes every form of async call through `$guard`, borrowing its own locals.
macro_rules! spawn_every_form {
    ($guard:expr) => {{
        let guard = $guard;
        tokio::spawn(async move {
            let (client, key) = (Client::default(), String::from("seven"));
            let operation = |_: Attempt| client.length(&key);
            guard.run(|| client.length(&key)).await?;
            guard.run(async || client.length(&key).await).await?;
            guard.run_once(|| client.length(&key)).await?;
            guard.prepare_once(operation).run().await?;
            guard.prepare(operation).run_or(0).await;
            guard
                .prepare(operation)
                .run_or_else(async |_| client.length(&key).await)
                .await?;
            guard
                .prepare(operation)
                .fallback_if(Error::is_rejection)
                .run_or(0)
                .await?;
            guard
                .prepare(async |attempt| client.length(&key[attempt.number() as usize..]).await)
                .classify(|result| (*result == Ok(key.len())).then(Verdict::try_again))
                .wait_with(|_, _| ms(key.len() as u64))
                .within(PATIENCE)
                .cost(2)
                .fallback_if(|error| error.attempts() as usize > key.len())
                .run_or_else(async |error| client.length(&error.to_string()).await)
                .await?;
            Deadline::current()
                .wrap(guard.run(|| client.length(&key)))
                .await?;
            anyhow::Ok(client.0.into_inner())
        })
    }};
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_borrowing_operation_can_run_in_a_spawned_task() -> anyhow::Result<()> {
    for task in [
        spawn_every_form!(
            Pipeline::builder()
                .timeout(PATIENCE)
                .stage(Retry::builder())
                .build("p")?
        ),
        spawn_every_form!(CircuitBreaker::builder().build("p")?),
        spawn_every_form!(Retry::builder().build("p")?),
        spawn_every_form!(RateLimiter::builder().build("p")?),
        spawn_every_form!(Bulkhead::builder().build("p")?),
        spawn_every_form!(Timeout::builder().duration(PATIENCE).build("p")?),
        spawn_every_form!(CustomGate::new("p", Open)),
    ] {
        assert_eq!(task.await??, 9);
    }
    Ok(())
}

#[tokio::test]
async fn permits_can_be_taken_and_held_in_a_spawned_task() -> anyhow::Result<()> {
    let task = tokio::spawn(async {
        let permits = [
            Pipeline::standard("p").acquire().await?,
            CircuitBreaker::builder().build("p")?.acquire().await?,
            RateLimiter::builder().build("p")?.acquire().await?,
            Bulkhead::builder().build("p")?.acquire().await?,
            CustomGate::new("p", Open).acquire().await?,
        ];
        tokio::task::yield_now().await;
        anyhow::Ok(permits)
    });
    assert_eq!(format!("{:?}", task.await??[0]), r#"Permit("p")"#);
    Ok(())
}

#[tokio::test]
async fn an_operation_that_is_send_but_not_sync_can_be_spawned() -> anyhow::Result<()> {
    let pipeline = Pipeline::builder()
        .stage(Retry::builder().wait(ms(0)))
        .build("p")?;
    let count = Cell::new(0);
    let operation = move || {
        count.set(count.get() + 1);
        std::future::ready(if count.get() < 3 {
            Err(Trouble::Down)
        } else {
            Ok(count.clone())
        })
    };
    assert_eq!(
        tokio::spawn(async move { pipeline.run(operation).await })
            .await??
            .get(),
        3
    );
    Ok(())
}

#[tokio::test]
async fn an_operation_its_value_and_its_error_need_not_be_send() {
    let pipeline = Pipeline::builder()
        .stage(Retry::builder().wait(ms(0)))
        .build("p")
        .unwrap();
    let count = Rc::new(Cell::new(0));
    let operation = async || -> Result<_, Box<dyn std::error::Error>> {
        let held = Rc::clone(&count);
        tokio::task::yield_now().await;
        held.set(held.get() + 1);
        if held.get() < 3 {
            Err("not yet".into())
        } else {
            Ok(held)
        }
    };
    assert_eq!(pipeline.run(operation).await.unwrap().get(), 3);
}

#[test]
fn an_operation_can_borrow_mutably_and_return_a_borrow() {
    let pipeline = Pipeline::builder()
        .stage(Retry::builder().wait(ms(0)))
        .build("p")
        .unwrap();
    let text = String::from("one two three");
    let mut words = text.split(' ');
    let long_word = pipeline.call(|| words.next().filter(|word| word.len() > 3).ok_or(&text[..3]));
    assert_eq!(long_word.unwrap(), "three");

    let mut connection = Vec::new();
    let write = pipeline.run_once(async || {
        connection.push(7);
        Ok::<_, Trouble>(())
    });
    block_on(write).unwrap();
    assert_eq!(connection, [7]);
}

#[test]
fn backoffs_and_timeouts_work_on_an_executor_other_than_tokio() {
    let retry = Retry::builder().wait(ms(5));
    let pipeline = Pipeline::builder()
        .stage(retry)
        .timeout(ms(10))
        .build("p")
        .unwrap();
    let started = pipeline.clock().elapsed();
    let error = block_on(pipeline.run(hang)).unwrap_err();
    assert_eq!(
        (error.reason(), error.attempts()),
        (Some(Reason::TimedOut), 3)
    );
    assert!(pipeline.clock().elapsed() - started >= ms(40));
}

#[test]
fn public_types_can_be_shared_between_threads() {
    macro_rules! assert_shareable {
        ($($shared:ty),* $(,)?) => {
            fn shareable<T: Send + Sync + Unpin + std::fmt::Debug + 'static>() {}
            $(shareable::<$shared>();)*
        };
    }
    use seawall::*;
    assert_shareable!(
        (
            Pipeline,
            Registry,
            Policy,
            Stage,
            PipelineSettings,
            RegistrySettings
        ),
        (
            CircuitBreaker,
            Retry,
            RetryBudget,
            RateLimiter,
            Bulkhead,
            Timeout,
            CustomGate
        ),
        (
            Permit,
            Reservation,
            Attempt,
            Deadline,
            Verdict,
            Backoff,
            Clock,
            TestClock
        ),
        (
            Error<Trouble>,
            Error<anyhow::Error>,
            Rejection,
            ErrorKind,
            SettingsError
        ),
        (Event, EventBuffer, Subscription),
    );
}
