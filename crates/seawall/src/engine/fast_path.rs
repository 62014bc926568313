//! A call that every stage admits at once, and whose first attempt succeeds.
//!
//! Most calls are like that, so this is inlined into the caller and builds no [`CallDriver`]. At the
//! first thing that needs a decision or a wait, it stops, and a driver goes on from there.

use std::mem;
use std::task::Poll;

use super::callbacks::is_plain;
use super::settle::Returned;
use super::stage_list::Tickets;
use super::{CallContext, CallDriver, Callbacks, Classifier, EnteredStages, StageList};
use crate::model::{CallResultKind, Effect, Error, Verdict};

/// How far a call got on the fast path.
pub enum FastPath<T, E> {
    Succeeded(T),
    /// The first stage refused it. Under overload most calls end like this, so it has to be cheap.
    Refused(Error<E>),
    /// A stage could not decide at once, or the attempt is pending.
    Unfinished,
    /// The stages that it has entered have to decide what follows this result.
    Unsettled(Returned<T, E>, Option<Verdict>),
}

/// `attempt` starts the operation, and polls it once if it is async.
#[inline(always)]
pub fn try_call<G: StageList, O, C: Classifier<T, E>, W, T, E>(
    stages: &G,
    entered: &mut EnteredStages<G>,
    callbacks: &mut Callbacks<'_, O, C, W, E>,
    attempt: impl FnOnce(&mut O, &CallContext) -> Poll<Result<T, E>>,
) -> FastPath<T, E> {
    match stages.try_enter_all(entered) {
        Some(Ok(())) => {}
        Some(Err(rejection)) if entered.tickets.held().is_empty() => {
            stages.count_call(CallResultKind::Rejected);
            return FastPath::Refused(Error::lone(rejection, callbacks.viewer));
        }
        Some(Err(rejection)) => return FastPath::Unsettled(Err(rejection), None),
        None => return FastPath::Unfinished,
    }
    entered.call.start_attempt();
    let scope = entered.call.inherited.enter(&stages.owner().clock);
    let frame = entered.enter_frame();
    let unwinding = CancelOnPanic(stages, entered);
    let polled = attempt(&mut callbacks.operation, &unwinding.1.call);
    let verdict = match &polled {
        Poll::Ready(result) => callbacks.classifier.classify(result),
        Poll::Pending => None,
    };
    mem::forget(unwinding);
    entered.end_frame(frame);
    drop(scope);
    let has_effects =
        entered.link.is_some() || verdict.is_some_and(|it| it.effect == Effect::NotRepeatable);
    match polled {
        Poll::Ready(Ok(value)) if is_plain(verdict) && !has_effects => {
            stages.succeed_all(entered);
            FastPath::Succeeded(value)
        }
        Poll::Ready(result) => FastPath::Unsettled(Ok(result), verdict),
        Poll::Pending => FastPath::Unfinished,
    }
}

struct CancelOnPanic<'a, G: StageList>(&'a G, &'a mut EnteredStages<G>);

impl<G: StageList> Drop for CancelOnPanic<'_, G> {
    fn drop(&mut self) {
        drop(CallDriver::resume(self.0, self.1.take()));
    }
}
