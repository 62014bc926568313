//! A pacer as a stage of a call.
//!
//! An admission's ticket has the time and the number of its request. A pause's has the call's arrival
//! and the waiter's id.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use super::hold::Block;
use super::scopes::{End, Request};
use super::{Locked, Pacer};
use crate::base::Nanos;
use crate::engine::{CallContext, Exit, Halt, Pause, StageHooks, Ticket};
use crate::model::{Ending, Health, Outcome, Reason, Rejection};
use crate::observe::{EventKind, Identity};
use crate::policies::Granted;

/// The pacer has yet to hear how the request ends.
const IS_OPEN: u64 = 1 << 63;
const GIVEN_BACK: u64 = 1 << 62;
/// The share of its time that a call may spend waiting. The rest is for the request.
const SHARE_FOR_WAITING: f64 = 0.9;

enum Decision {
    Goes(Ticket),
    Waits { scope: u32, block: Block },
    Refused { wait: Nanos },
}

impl StageHooks for Pacer {
    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        if self.0.is_watching.load(Relaxed) {
            return None;
        }
        Some(Ok(Ticket {
            since: call.now(&self.0.identity.clock),
            word: IS_OPEN,
        }))
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        let now = call.now(&self.0.identity.clock);
        let allowed = if call.options.may_wait {
            call.time_allowed(now).scale(SHARE_FOR_WAITING)
        } else {
            Nanos::ZERO
        };
        let entry = self.update(|locked, woken| {
            let until = now + allowed.min(locked.settings.max_wait.into());
            match locked.decide(Request::of(call), now, until, true) {
                Decision::Goes(ticket) => Ok(ticket),
                Decision::Refused { wait } => Err(Err(wait)),
                Decision::Waits { scope, block } => {
                    let ticket = Ticket {
                        since: now,
                        word: locked.waiters.join(until),
                    };
                    self.sleep(locked, ticket, (scope, block), now, woken);
                    Err(Ok(Pause { ticket, until }))
                }
            }
        });
        entry
            .map_err(|halt| halt.map_or_else(|wait| Halt::Refused(self.refuse(wait)), Halt::Paused))
    }

    fn poll_pause(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        let (now, mut waker) = (
            call.now(&self.0.identity.clock),
            Some(context.waker().clone()),
        );
        let (decision, _waker) = self.update(|locked, woken| {
            let waiter = locked.waiters.get_mut(ticket.word);
            mem::swap(&mut waiter.waker, &mut waker);
            let (looks_at, until) = (waiter.looks_at, waiter.until);
            if now < looks_at.min(until) {
                return (Poll::Pending, None);
            }
            let decision = match locked.decide(Request::of(call), now, until, false) {
                Decision::Goes(ticket) => Ok(ticket),
                Decision::Refused { wait } => Err(wait),
                Decision::Waits { scope, block } => {
                    self.sleep(locked, ticket, (scope, block), now, woken);
                    return (Poll::Pending, None);
                }
            };
            (
                Poll::Ready(decision),
                locked.waiters.remove(ticket.word, woken),
            )
        });
        decision.map_err(|wait| self.refuse(wait))
    }

    fn next_look(&self, ticket: Ticket) -> Option<Nanos> {
        Some(self.update(|locked, _| locked.waiters.get_mut(ticket.word).looks_at))
    }

    fn end_pause(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Rejection> {
        match self.poll_pause(
            ticket,
            call,
            &mut Context::from_waker(std::task::Waker::noop()),
        ) {
            Poll::Ready(admission) => admission,
            Poll::Pending => unreachable!("a call with no time left does not wait"),
        }
    }

    fn abandon_pause(&self, ticket: Ticket, _: &mut CallContext) {
        drop(self.update(|locked, woken| locked.waiters.remove(ticket.word, woken)));
    }

    fn give_back(&self, ticket: &mut Ticket, call: &mut CallContext) {
        if ticket.word & IS_OPEN != 0 {
            self.finish(*ticket, call, End::Unsent);
            ticket.word = GIVEN_BACK;
        }
    }

    fn take_again(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Halt> {
        match ticket.word {
            GIVEN_BACK => (self.try_enter(call))
                .map_or_else(|| self.enter(call), |it| it.map_err(Halt::Refused)),
            _ => Ok(ticket),
        }
    }

    fn hear_answer(&self, ticket: &mut Ticket, call: &mut CallContext) {
        self.succeed(mem::take(ticket), call);
    }

    #[inline(always)]
    fn succeed(&self, ticket: Ticket, call: &mut CallContext) {
        if ticket.word != IS_OPEN || call.extras.get().is_some() {
            self.finish(ticket, call, End::Served);
        }
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        self.finish(ticket, call, end_of(&exit.outcome));
        None
    }

    fn admits_at(&self, now: Nanos) -> Nanos {
        match self.update(|locked, _| locked.scopes.block(Request::default(), now, |_| 0)) {
            None | Some((_, Block::Test { .. })) => Nanos::ZERO,
            Some((_, block)) => block.until(),
        }
    }

    fn kept_until(&self, now: Nanos) -> Nanos {
        self.read(|locked| locked.scopes.paused(now).max().unwrap_or_default())
    }
}

fn end_of(outcome: &Outcome<'_>) -> End {
    let (verdict, is_answer) = (
        outcome.verdict(),
        matches!(outcome.ending(), Ending::Returned | Ending::Failed),
    );
    let is_shared = verdict.retry_after != Nanos::ZERO
        && !verdict.is_hint_private
        && !outcome.assessment.has_borrowed_hint;
    match verdict.health {
        Health::Success if is_answer => End::Served,
        Health::Neither if is_answer && is_shared => End::Refused {
            wait: verdict.retry_after,
        },
        _ => End::Other,
    }
}

impl Locked {
    /// For a call that can wait `until` then. One that `is_new` stands behind those that are waiting.
    fn decide(&mut self, request: Request<'_>, now: Nanos, until: Nanos, is_new: bool) -> Decision {
        if let Some(link) = self.store_link.link() {
            for &level in request.levels() {
                if let Some(wait) = link.paused_for(level) {
                    self.scopes.follow_pause(level, wait.into(), now);
                }
            }
        }
        let ahead = |scope| {
            if is_new {
                self.waiters.waiting_for(scope)
            } else {
                0
            }
        };
        match self.scopes.block(request, now, ahead) {
            None => {}
            Some((_, Block::Test { .. })) if now >= until => {}
            Some((scope, block @ Block::Test { .. })) => return Decision::Waits { scope, block },
            Some((scope, block)) if block.until() <= until && now < until => {
                return Decision::Waits { scope, block };
            }
            Some((scope, _)) if self.scopes.takes_as_probe(scope, now) => {}
            Some((_, block)) => {
                self.rejected += 1;
                return Decision::Refused {
                    wait: block.until() - now,
                };
            }
        }
        Decision::Goes(Ticket {
            since: now,
            word: IS_OPEN | self.scopes.note_sent(request, now),
        })
    }
}

impl Pacer {
    fn sleep(
        &self,
        locked: &mut Locked,
        ticket: Ticket,
        (scope, block): (u32, Block),
        now: Nanos,
        woken: &mut Granted,
    ) {
        let (listens_to, looks_at) = match block {
            Block::Pause { until, spread } => {
                (None, until + spread.scale(self.0.identity.clock.random()))
            }
            _ if locked.waiters.is_first(ticket.word, scope) => (Some(scope), block.until()),
            // Each look in vain puts off the next, so that a long line is not woken over and over.
            _ => (Some(scope), block.until().max(now + (now - ticket.since))),
        };
        locked
            .waiters
            .sleep(ticket.word, listens_to, looks_at.max(now + Nanos(1)), woken);
    }

    fn refuse(&self, wait: Nanos) -> Rejection {
        self.0.identity.refuse(Reason::RateLimited, Some(wait))
    }

    #[inline(never)]
    fn finish(&self, ticket: Ticket, call: &CallContext, end: End) {
        let reports =
            (call.extras.get()).map_or_else(Vec::new, |it| mem::take(&mut *it.reports.lock()));
        let has_news =
            ticket.word != IS_OPEN || matches!(end, End::Refused { .. }) || !reports.is_empty();
        if ticket.word & IS_OPEN == 0 || !has_news {
            return;
        }
        let (request, now) = (Request::of(call), self.0.identity.clock.now());
        let changes = self.update(|locked, woken| {
            let sent = (ticket.word & !IS_OPEN, ticket.since);
            let changes = locked.scopes.note_end(request, sent, end, &reports, now);
            request
                .levels()
                .iter()
                .for_each(|level| locked.waiters.wake_first(*level, woken));
            if let Some(link) = locked.store_link.link() {
                changes
                    .iter()
                    .for_each(|(level, wait)| link.publish(*level, wait.duration()));
            }
            changes
        });
        if let Some(wait) = changes
            .iter()
            .map(|(_, wait)| *wait)
            .max()
            .filter(|it| *it > Nanos::ZERO)
        {
            self.0.identity.report(|| EventKind::Paused {
                wait: wait.duration(),
            });
        }
    }
}
