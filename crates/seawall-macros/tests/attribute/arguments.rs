use std::cell::Cell;
use std::sync::Arc;

use seawall::{Error, Pipeline, resilient};

use crate::support::*;

#[test]
fn each_attempt_gets_its_own_clone_of_an_owned_argument() {
    #[resilient(pipeline = RETRYING)]
    async fn extend(
        service: &Flaky,
        mut list: Vec<u32>,
        (one, two): (u32, u32),
    ) -> Result<Vec<u32>, Trouble> {
        list.extend([one, two]);
        service.ask()?;
        Ok(list)
    }

    assert_eq!(
        block_on(extend(&Flaky::failing(2), vec![0], (1, 2))),
        Ok(vec![0, 1, 2])
    );
}

#[test]
fn an_argument_that_is_send_but_not_sync_keeps_the_future_send() {
    #[resilient(pipeline = RETRYING)]
    async fn echo<T: Clone + Send>(value: T, _: impl Send) -> Result<T, Trouble> {
        Ok(value)
    }

    assert_eq!(
        block_on(echo(Cell::new(7), Flaky::failing(0)))
            .unwrap()
            .get(),
        7
    );
}

#[test]
fn blocking_attempts_share_an_exclusive_reference_with_the_fallback() {
    #[resilient(pipeline = RETRYING, fallback = note)]
    fn write(log: &mut Vec<&str>) -> Result<(), Trouble> {
        log.push("attempt");
        Err(Trouble::Down)
    }

    fn note(log: &mut Vec<&str>, _: Error<Trouble>) -> Result<(), Trouble> {
        log.push("fallback");
        Ok(())
    }

    let mut log = Vec::new();
    write(&mut log).unwrap();
    assert_eq!(log, ["attempt", "attempt", "attempt", "fallback"]);
}

#[test]
fn once_takes_any_argument_and_never_repeats() {
    #[resilient(pipeline = RETRYING, once)]
    async fn consume(service: Flaky, calls: &mut u32) -> Result<u32, Trouble> {
        *calls += 1;
        service.ask()
    }

    #[resilient(pipeline = RETRYING, once)]
    fn first(list: &mut [u32]) -> Result<&mut u32, Trouble> {
        list.first_mut().ok_or(Trouble::Down)
    }

    let mut calls = [0];
    let result = block_on(consume(Flaky::failing(1), first(&mut calls).unwrap()));
    assert_eq!((result, calls), (Err(Trouble::Down), [1]));
}

#[derive(Clone, Debug)]
struct Client {
    pipeline: Pipeline,
    service: Arc<Flaky>,
    steps: u32,
}

fn client(failures: u32) -> Client {
    Client {
        pipeline: retrying(),
        service: Arc::new(Flaky::failing(failures)),
        steps: 0,
    }
}

fn same(number: u32) -> u32 {
    number
}

#[resilient(pipeline = self.pipeline)]
impl Client {
    fn borrow(&self) -> Result<&u32, Trouble> {
        self.service.ask().map(|_| &self.steps)
    }

    fn step(&mut self) -> Result<u32, Trouble> {
        self.steps += 1;
        self.service.ask().map(|_| self.steps)
    }

    #[resilient(once, fallback = Self::step_back)]
    async fn step_later(&mut self, by: u32) -> Result<u32, Trouble> {
        self.steps += by;
        self.service.ask()
    }

    async fn step_back(&mut self, by: u32, _: Error<Trouble>) -> Result<u32, Trouble> {
        self.steps -= by - 1;
        Ok(self.steps)
    }

    async fn spend(mut self) -> Result<String, Trouble> {
        struct Inner(u32);
        impl Inner {
            fn get(&self) -> u32 {
                self.0
            }
        }
        self.steps += 1;
        self.service.ask()?;
        Ok(format!("{} {}", self::same(self.steps), Inner(7).get()))
    }

    fn shared(self: Arc<Self>) -> Result<u32, Trouble> {
        self.service.ask()
    }

    #[resilient(once)]
    async fn into_steps(self) -> Result<u32, Trouble> {
        Ok(self.steps)
    }
}

#[test]
fn every_kind_of_receiver_works() {
    assert_eq!(client(2).borrow(), Ok(&0));
    assert_eq!(client(2).step(), Ok(3));
    assert_eq!(block_on(client(1).step_later(5)), Ok(1));
    assert_eq!(block_on(client(2).spend()).unwrap(), "1 7");
    assert_eq!(Arc::new(client(2)).shared(), Ok(3));
    assert_eq!(block_on(client(0).into_steps()), Ok(0));
}
