//! What the attribute asks of the user's types, each with a message that says what to write.

use std::future::{Ready, ready};
use std::ops::Deref;

use crate::engine::StageList;
use crate::model::{Error, Rejection};

pub enum Itself {}
pub enum Awaited {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cloned for another attempt or for a fallback",
    label = "this argument is not `Clone`",
    note = "derive `Clone`, take it by reference, or write `#[resilient(.., once)]` with no fallback"
)]
pub trait Again {
    fn again(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Again for T {
    fn again(&self) -> Self {
        self.clone()
    }
}

/// With `&mut`, a future that holds the argument is `Send` even if that is not `Sync`.
#[inline]
pub fn again<T: Again>(argument: &mut T) -> T {
    T::again(argument)
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Result`",
    label = "a guarded function can fail, so put this in a `Result`",
    note = "in a guarded `impl` block, `#[resilient(skip)]` leaves a method alone"
)]
pub trait Fallible {
    type Value;
    type Error;

    fn into_result(self) -> Result<Self::Value, Self::Error>;
}

#[diagnostic::do_not_recommend]
impl<T, E> Fallible for Result<T, E> {
    type Value = T;
    type Error = E;

    fn into_result(self) -> Self {
        self
    }
}

/// It gives a `Result` whatever it is handed, which spares the user errors from inside the call.
#[inline(always)]
pub fn fallible<R: Fallible>(output: R) -> Result<R::Value, R::Error> {
    output.into_result()
}

#[diagnostic::on_unimplemented(
    message = "a rejection cannot be turned into `{Self}`",
    label = "a policy may refuse the call, and this has to say so",
    note = "write `impl From<seawall::Rejection> for {Self}`, or add a `fallback` with no `fallback_if`"
)]
pub trait FromRejection: Sized {
    fn flatten(error: Error<Self>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<Rejection>> FromRejection for E {
    fn flatten(error: Error<Self>) -> Self {
        error.flatten()
    }
}

pub fn flatten<E: FromRejection>(error: Error<E>) -> E {
    E::flatten(error)
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a pipeline or a policy",
    note = "give a `Pipeline`, or a reference or an `Arc` to one; for keyed pipelines write \
            `pipeline = self.hosts.pipeline(host)?`"
)]
pub trait Guards<Via> {
    type StageList: StageList;

    fn guard(&self) -> &Self::StageList;
}

#[diagnostic::do_not_recommend]
impl<G: StageList> Guards<Itself> for G {
    type StageList = Self;

    fn guard(&self) -> &Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<D: Deref<Target: Guards<Via> + 'static>, Via> Guards<(Via,)> for D {
    type StageList = <D::Target as Guards<Via>>::StageList;

    fn guard(&self) -> &Self::StageList {
        D::Target::guard(self)
    }
}

#[inline(always)]
pub fn guard<G: Guards<Via>, Via>(given: &G) -> &G::StageList {
    given.guard()
}

#[diagnostic::on_unimplemented(
    message = "the fallback returns `{Self}`",
    label = "it has to return `{R}`, as the guarded function does"
)]
pub trait Substitute<R, When> {
    type Future: Future<Output = R>;

    fn settle(self) -> Self::Future;
}

#[diagnostic::do_not_recommend]
impl<T, E> Substitute<Self, Itself> for Result<T, E> {
    type Future = Ready<Self>;

    fn settle(self) -> Ready<Self> {
        ready(self)
    }
}

#[diagnostic::do_not_recommend]
impl<R, F: Future<Output = R>> Substitute<R, Awaited> for F {
    type Future = Self;

    fn settle(self) -> Self {
        self
    }
}

/// The fallback of an `async` function may be blocking or async.
pub fn settle<R, S: Substitute<R, When>, When>(substitute: S) -> S::Future {
    substitute.settle()
}
