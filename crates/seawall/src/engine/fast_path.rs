//! A call that every stage admits at once, and whose first attempt succeeds.
//!
//! Most calls are like that, so this is inlined into the caller and builds no [`CallDriver`]. At the
//! first thing that needs a decision or a wait, it stops, and a driver goes on from there.

use std::mem::{self, ManuallyDrop};
use std::task::Poll;

use super::callbacks::is_plain;
use super::settle::Returned;
use super::stage_list::Tickets;
use super::{
    CallContext, CallDriver, CallOptions, Callbacks, Classifier, EnteredStages, StageHooks,
    StageList,
};
use crate::model::{CallResultKind, Error, Verdict};
use crate::nesting::AttemptLink;

/// How far a call got on the fast path.
pub enum FastPath<T, E> {
    Succeeded(T),
    /// The first stage refused it. Under overload most calls end like this, so it has to be cheap.
    Refused(Error<E>),
    Unfinished(Progress<T, E>),
}

/// What a driver has to take over, besides the tickets.
pub struct Progress<T, E> {
    /// The first attempt's result and verdict. Without it, a stage could not decide at once, or the
    /// attempt is pending.
    pub first: Option<(Returned<T, E>, Option<Verdict>)>,
    pub link: Option<AttemptLink>,
}

impl<T, E> Progress<T, E> {
    pub const NONE: Self = Self {
        first: None,
        link: None,
    };
}

/// The stages that a call has entered on the fast path.
///
/// A destructor that is not inlined takes the address of all this, which then has to be in memory. That
/// doubles the cost of a call through one policy, so there is no destructor where nothing can be owned.
pub struct FastEntry<G: StageList>(ManuallyDrop<EnteredStages<G>>);

impl<G: StageList> FastEntry<G> {
    #[inline(always)]
    pub fn new(options: CallOptions) -> Self {
        Self(ManuallyDrop::new(EnteredStages::new(options)))
    }

    #[inline(always)]
    pub fn take(&mut self) -> EnteredStages<G> {
        self.0.take()
    }
}

impl<G: StageList> Drop for FastEntry<G> {
    #[inline(always)]
    fn drop(&mut self) {
        if !G::IS_ONE_STAGE || G::Stage::CHOOSES_ENDPOINT {
            drop(self.take());
        }
    }
}

/// `attempt` starts the operation, and polls it once if it is async.
#[inline(always)]
pub fn try_call<G: StageList, O, C: Classifier<T, E>, W, T, E>(
    stages: &G,
    entered: &mut FastEntry<G>,
    callbacks: &mut Callbacks<'_, O, C, W, E>,
    attempt: impl FnOnce(&mut O, &CallContext) -> Poll<Result<T, E>>,
) -> FastPath<T, E> {
    let entered = &mut *entered.0;
    match stages.try_enter_all(entered) {
        Some(Ok(())) => {}
        Some(Err(rejection)) if entered.tickets.held().is_empty() => {
            stages.count_call(CallResultKind::Rejected);
            return FastPath::Refused(Error::lone(rejection, callbacks.viewer));
        }
        Some(Err(rejection)) => {
            let first = Some((Err(rejection), None));
            return FastPath::Unfinished(Progress { first, link: None });
        }
        None => return FastPath::Unfinished(Progress::NONE),
    }
    entered.call.start_attempt();
    let (mut verdict, mut link) = (None, None);
    let polled = {
        let _scope = entered.call.inherited.enter(&stages.owner().clock);
        let _frame = entered.enter_frame(&mut link);
        let unwinding = CancelOnPanic(stages, entered);
        let polled = attempt(&mut callbacks.operation, &unwinding.1.call);
        if let Poll::Ready(result) = &polled {
            verdict = callbacks.classifier.classify(result);
        }
        mem::forget(unwinding);
        polled
    };
    let has_effects = link.is_some() || verdict.is_some_and(|it| it.may_forbid_repeats());
    let first = match polled {
        Poll::Ready(Ok(value)) if is_plain(verdict) && !has_effects => {
            stages.succeed_all(entered);
            return FastPath::Succeeded(value);
        }
        Poll::Ready(result) => Some((Ok(result), verdict)),
        Poll::Pending => None,
    };
    FastPath::Unfinished(Progress { first, link })
}

struct CancelOnPanic<'a, G: StageList>(&'a G, &'a mut EnteredStages<G>);

impl<G: StageList> Drop for CancelOnPanic<'_, G> {
    #[inline(always)]
    fn drop(&mut self) {
        drop(CallDriver::resume(self.0, self.1.take()));
    }
}
