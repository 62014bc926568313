//! Ways to write a function that have to mean the same with the attribute as without.

use std::pin::Pin;
use std::sync::Arc;

use seawall::{Error, Pipeline, resilient};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
struct Counter(u32);

impl Counter {
    #[resilient(pipeline = RETRYING)]
    fn next(mut self) -> Result<Vec<String>, Trouble> {
        self.0 += 1;
        Ok(vec![format!("{self:?}",), format!("{{self}} {}", self.0)])
    }

    #[resilient(pipeline = RETRYING, once)]
    async fn pinned(mut self: Pin<&mut Self>) -> Result<u32, Trouble> {
        self.0 += 1;
        Ok(self.0)
    }
}

#[derive(Clone, Debug)]
struct Label(String);

impl Label {
    #[resilient(pipeline = RETRYING)]
    async fn show(self: Arc<Self>, end: char) -> Result<String, Trouble> {
        Ok(format!("{self:?}{end}{}", self.0))
    }
}

#[test]
fn a_format_string_sees_the_attempts_own_self() {
    assert_eq!(Counter(1).next().unwrap(), ["Counter(2)", "{self} 2"]);
    let shown = block_on(Arc::new(Label("a".into())).show('!'));
    assert_eq!(shown.unwrap(), "Label(\"a\")!a");
}

#[test]
fn an_argument_can_be_configured_away() {
    #[resilient(pipeline = RETRYING, fallback = same)]
    fn pick(#[cfg(not(test))] absent: String, #[cfg(test)] present: u32) -> Result<u32, Trouble> {
        (present == 0).then_some(0).ok_or(Trouble::Down)
    }

    fn same(present: u32, _: Error<Trouble>) -> Result<u32, Trouble> {
        Ok(present)
    }

    assert_eq!(pick(7), Ok(7));
}

#[test]
fn options_can_read_the_parts_of_a_pattern() {
    #[derive(Clone)]
    struct State<T>(T);

    struct App {
        pipeline: Pipeline,
        service: Flaky,
    }

    #[resilient(pipeline = app.pipeline, cost = weight)]
    async fn handle(
        State(app): State<Arc<App>>,
        (weight, mut sum): (u32, u32),
    ) -> Result<u32, Trouble> {
        sum += app.service.ask()?;
        Ok(sum)
    }

    #[resilient(pipeline = pipeline)]
    fn borrow(App { pipeline, service }: &mut App) -> Result<u32, Trouble> {
        service.ask()
    }

    #[resilient(pipeline = pipeline, once)]
    async fn consume(App { pipeline, service }: App) -> Result<u32, Trouble> {
        service.ask()
    }

    let app = || App {
        pipeline: retrying(),
        service: Flaky::failing(2),
    };
    assert_eq!(block_on(handle(State(app().into()), (1, 10))), Ok(13));
    assert_eq!(borrow(&mut app()), Ok(3));
    assert_eq!(block_on(consume(app())), Err(Trouble::Down));
}

#[test]
fn a_name_can_be_any_expression() {
    #[resilient(name = "re".to_owned() + rest)]
    fn joined(rest: &str, service: &Flaky) -> Result<u32, Trouble> {
        service.ask()
    }

    #[resilient(name = format!("re{rest}"))]
    fn formatted(rest: &str, service: &Flaky) -> Result<u32, Trouble> {
        service.ask()
    }

    registry();
    assert_eq!(joined("trying", &Flaky::failing(2)), Ok(3));
    assert_eq!(formatted("trying", &Flaky::failing(2)), Ok(3));
}

#[test]
fn generics_lifetimes_and_early_exits_are_kept() {
    #[resilient(pipeline = RETRYING)]
    async fn longest<'a, const N: usize, E>(words: [&'a str; N], r#else: E) -> Result<&'a str, E>
    where
        E: std::error::Error + From<seawall::Rejection> + Clone + 'static,
    {
        let Some(word) = words.into_iter().max_by_key(|word| word.len()) else {
            return Err(r#else);
        };
        Ok(word)
    }

    #[resilient(pipeline = RETRYING)]
    fn until(
        &limit: &u32,
        next: &mut dyn FnMut() -> u32,
    ) -> Result<impl Into<u64> + use<>, Trouble> {
        loop {
            let next = next();
            if next > limit {
                return Ok(next);
            }
        }
    }

    let refusal = seawall::Bulkhead::builder()
        .max_concurrent_calls(1)
        .build("one");
    let refusal = refusal.unwrap();
    let _taken = refusal.try_acquire();
    let refusal = refusal.try_acquire().unwrap_err();
    assert_eq!(block_on(longest(["a", "bc"], refusal)).unwrap(), "bc");
    assert_eq!(until(&2, &mut || 3).unwrap().into(), 3);
    assert_eq!(block_on(Pin::new(&mut Counter(1)).pinned()), Ok(2));
}
