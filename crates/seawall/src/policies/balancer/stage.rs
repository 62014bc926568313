//! A balancer as a stage of a call.
//!
//! An admission's ticket has the moment of the choice, and beneath its flags the endpoint's other calls
//! in flight and its slot.

use std::sync::Arc;

use super::Balancer;
use super::choice::Request;
use super::ejection::Failure;
use super::load::Timing;
use crate::base::Nanos;
use crate::engine::{CallContext, Evidence, Exit, Flag, Pause, Route, StageHooks, Ticket};
use crate::model::{Outcome, Rejection};
use crate::observe::{EventKind, Identity, Level};

/// Without it the call has no endpoint: it is unbalanced, or between two.
const IS_SENT: u64 = 1 << 63;
/// Its answer has begun, and has been counted as a success.
const IS_ANSWERED: u64 = 1 << 62;
/// If so many endpoints cannot be reached, the fault is more likely ours. Ordinary retries take over.
const MOST_MOVES: u8 = 16;

fn slot(ticket: Ticket) -> Option<usize> {
    (ticket.word & IS_SENT != 0).then_some(ticket.word as u32 as usize)
}

fn timing(ticket: Ticket, latency: Nanos) -> Timing {
    Timing {
        latency,
        in_flight: (ticket.word >> 32) as u16,
    }
}

impl StageHooks for Balancer {
    const CHOOSES_ENDPOINT: bool = true;

    /// It can start the operation again.
    const WATCHES_NESTED_WORK: bool = true;

    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(never)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        Some(Ok(match call.options.is(Flag::Unbalanced) {
            true => Ticket::default(),
            false => self.send(call),
        }))
    }

    /// The call is moving on.
    fn end_pause(&self, _: Ticket, call: &mut CallContext) -> Result<Ticket, Rejection> {
        Ok(self.send(call))
    }

    fn hear_answer(&self, ticket: &mut Ticket, call: &mut CallContext) {
        if let Some(slot) = slot(*ticket) {
            let (sent_at, now) = self.times(*ticket, call);
            self.update(|table| {
                table.note_success(slot, sent_at, Some(timing(*ticket, now - sent_at)), now)
            });
            ticket.word |= IS_ANSWERED;
        }
    }

    #[inline(never)]
    fn succeed(&self, ticket: Ticket, call: &mut CallContext) {
        if let Some(slot) = slot(ticket) {
            let (sent_at, ended_at) = self.times(ticket, call);
            let now = call.present(&self.0.identity.clock);
            self.update(|table| {
                if ticket.word & IS_ANSWERED == 0 {
                    table.note_success(
                        slot,
                        sent_at,
                        Some(timing(ticket, ended_at - sent_at)),
                        now,
                    );
                }
                table.note_ended(slot);
            });
        }
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        let slot = slot(ticket)?;
        let (sent_at, now) = (call.sent_at(ticket.since), self.0.identity.clock.now());
        let (outcome, is_answered) = (&mut exit.outcome, ticket.word & IS_ANSWERED != 0);
        let evidence = Evidence::of(outcome, call, sent_at);
        let fault_is_local = self.update(|table| {
            let usual = table.usual_latency;
            // The loser of a hedge has often waited a little longer than usual, and is no failure.
            let patience = (usual > 0.0).then_some(Nanos(4 * usual as u64));
            let failure = match evidence.unless_impatient(now - sent_at, patience) {
                Evidence::Abandoned { .. } if is_answered => None,
                evidence => failure(evidence, outcome, now - sent_at),
            };
            if evidence == Evidence::Answered && !is_answered {
                table.note_success(slot, sent_at, None, now);
            } else if evidence != Evidence::None && !is_answered {
                table.members[slot]
                    .load
                    .note_wait(timing(ticket, now - sent_at), usual, now);
            }
            let is_local = failure.is_some_and(|it| table.note_failure(slot, sent_at, it, now));
            table.note_ended(slot);
            is_local
        });
        if evidence == Evidence::Answered && !outcome.verdict().is_retryable()
            || outcome.is_cancelled()
        {
            outcome.assessment.is_excused |= fault_is_local;
            return None;
        }
        let may_move = is_unreachable(outcome)
            && outcome.verdict().is_retryable()
            && call.may_start()
            && !call.is_late(&self.0.identity.clock);
        let mut route = call.extras.get_or_create().route.lock();
        if !route.tried.contains(&(slot as u32)) {
            route.tried.push(slot as u32);
        }
        let table = self.0.table.lock();
        let (has_untried, has_standby) = (
            table.has_untried(&route.tried),
            table.has_untried_standby(slot, &route.tried),
        );
        drop(table);
        if may_move && has_untried && route.moves < MOST_MOVES {
            self.0.table.lock().moves += 1;
            route.moves += 1;
            drop(route);
            self.0.identity.emit(Level::Notable, || EventKind::MovedOn {
                endpoint: call
                    .endpoint
                    .get()
                    .map_or_else(String::new, ToString::to_string),
            });
            return Some(Pause {
                ticket: Ticket::default(),
                until: now,
            });
        }
        // A second endpoint that asks for a wait shows that the quota is not the first one's alone.
        let asks_to_wait = outcome.verdict().retry_after != Nanos::ZERO && !outcome.is_refusal();
        if fault_is_local && (has_standby || !(asks_to_wait && route.was_told_to_wait)) {
            let assessment = &mut outcome.assessment;
            (assessment.is_excused, assessment.verdict.is_hint_private) = (true, true);
            if has_untried {
                assessment.verdict.retry_after = Nanos::ZERO;
            }
        }
        route.was_told_to_wait |= asks_to_wait;
        None
    }

    fn kept_until(&self, _: Nanos) -> Nanos {
        Nanos::never_if(self.0.table.lock().in_flight > 0)
    }
}

fn failure(evidence: Evidence, outcome: &Outcome<'_>, waited: Nanos) -> Option<Failure> {
    let verdict = outcome.verdict();
    match evidence {
        Evidence::Answered | Evidence::None => None,
        _ if is_unreachable(outcome) => Some(Failure::Unreachable),
        Evidence::TimedOut | Evidence::Abandoned { .. } => Some(Failure::Unanswered { waited }),
        Evidence::Failed => Some(Failure::Answered {
            wait: verdict.retry_after,
        }),
    }
}

/// An answer can say that nothing was done too. It has a status, and has still been a load.
fn is_unreachable(outcome: &Outcome<'_>) -> bool {
    let verdict = outcome.verdict();
    verdict.is_failure() && !verdict.may_have_taken_effect() && verdict.status().is_none()
}

impl Balancer {
    #[inline]
    fn send(&self, call: &mut CallContext) -> Ticket {
        let since = call.now(&self.0.identity.clock);
        let (options, extras) = (call.options, call.extras.get());
        let (mut shared, mut own) = (extras.map(|it| it.route.lock()), Route::default());
        let Route { tried, moves, .. } = shared.as_deref_mut().unwrap_or(&mut own);
        let mut table = self.0.table.lock();
        let slot = loop {
            let request = Request {
                tried,
                requests: tried.len().saturating_sub(usize::from(*moves)),
                affinity: extras.and_then(|it| it.affinity),
                is_repeatable: options.may_repeat() && options.may_repeat_blindly(),
                is_probe: options.is(Flag::Probe),
            };
            match table.choose(request, since) {
                Some(slot) => break slot,
                // It starts again with the endpoint that it tried first.
                None => drop(tried.drain(..tried.len().div_ceil(2))),
            }
        };
        tried.push(slot as u32);
        let endpoint = table.members[slot].endpoint.as_ref().map(Arc::clone);
        let others = (table.members[slot].load.in_flight - 1).min(u16::MAX.into());
        drop(shared);
        self.announce(table);
        *call.endpoint.as_option() = endpoint;
        Ticket {
            since,
            word: IS_SENT | u64::from(others) << 32 | slot as u64,
        }
    }

    #[inline]
    fn times(&self, ticket: Ticket, call: &mut CallContext) -> (Nanos, Nanos) {
        (call.sent_at(ticket.since), call.now(&self.0.identity.clock))
    }
}
