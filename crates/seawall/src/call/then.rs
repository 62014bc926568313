//! One future after another. An `async` block would keep a second copy of the first.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

pin_project! {
    #[project = Projection]
    pub enum Then<A, N, B> {
        First { #[pin] first: A, next: Option<N> },
        Second { #[pin] second: B },
    }
}

pub fn then<A, N, B>(first: A, next: N) -> Then<A, N, B>
where
    A: Future,
    N: FnOnce(A::Output) -> B,
    B: Future,
{
    let next = Some(next);
    Then::First { first, next }
}

impl<A, N, B> Future for Then<A, N, B>
where
    A: Future,
    N: FnOnce(A::Output) -> B,
    B: Future,
{
    type Output = B::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<B::Output> {
        loop {
            match self.as_mut().project() {
                Projection::First { first, next } => {
                    let output = ready!(first.poll(context));
                    let second = next.take().expect("the first future finishes once")(output);
                    self.set(Self::Second { second });
                }
                Projection::Second { second } => return second.poll(context),
            }
        }
    }
}
