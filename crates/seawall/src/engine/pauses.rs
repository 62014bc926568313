//! The driver's waits: in a stage's queue, or in a retry's backoff.

use std::ops::Deref;
use std::task::{Context, Poll, ready};

use super::driver::Phase;
use super::stage_list::Tickets;
use super::{CallDriver, EnteredStages, Pause, StageHooks, StageList, Ticket};
use crate::model::{PolicyKind, Reason, Rejection};

impl<H: Deref<Target: StageList>> CallDriver<H> {
    pub(super) fn pause(&mut self, index: usize, Pause { ticket, until }: Pause) {
        match self.entered.tickets.held_mut().get_mut(index) {
            Some(given_back) => *given_back = ticket,
            None => self.entered.tickets.push(ticket),
        }
        self.phase = Phase::Paused {
            until,
            index: index as u8,
        };
    }

    pub fn poll_pause(
        &mut self,
        is_blocking: bool,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Rejection>> {
        let Phase::Paused { until, index } = self.phase else {
            return Poll::Ready(Ok(()));
        };
        let EnteredStages {
            version,
            tickets,
            call,
        } = &mut self.entered;
        let (clock, index) = (&self.stages.owner().clock, usize::from(index));
        let (stage, ticket) = (&self.stages.at(version)[index], tickets.held()[index]);
        call.time_passed();
        let admission = loop {
            if call.listen_for_stop(context.waker()) {
                // A retry is left to meet the refusal that follows, and so reports the last failure.
                if stage.identity().kind == PolicyKind::Retry {
                    break stage.end_pause(ticket, call);
                }
                stage.abandon_pause(ticket, call);
                break Err(self.stages.owner().refuse(Reason::Stopped, None));
            }
            if let Poll::Ready(admission) = stage.poll_pause(ticket, call, context) {
                break admission;
            }
            // The moment may have moved since the timer was set.
            let next_look = stage.next_look(ticket).inspect(|_| self.timer.reset());
            let moment = next_look.map_or(until, |it| it.min(until));
            ready!(self.timer.poll_wait(clock, moment, is_blocking, context));
            call.reached(clock, moment);
            if moment == until {
                break stage.end_pause(ticket, call);
            }
        };
        if is_our_own_wait(stage) {
            call.resumed_at = call.now(clock);
        }
        self.timer.reset();
        self.end_pause(index, admission.as_ref().ok().copied());
        Poll::Ready(admission.map(drop))
    }

    /// Replaces the ticket of a pause with that of its admission, if there is one.
    fn end_pause(&mut self, index: usize, admitted: Option<Ticket>) {
        let tickets = &mut self.entered.tickets;
        match admitted {
            None if index + 1 == tickets.held().len() => drop(tickets.pop()),
            _ => tickets.held_mut()[index] = admitted.unwrap_or_default(),
        }
        (self.phase, self.has_waited) = (Phase::Moving, true);
    }

    /// Gives up the place in a queue or the backoff, if the call is in one.
    pub(super) fn abandon_pause(&mut self) {
        let EnteredStages {
            version,
            tickets,
            call,
        } = &mut self.entered;
        if let Phase::Paused { index, .. } = self.phase {
            let index = usize::from(index);
            let stage = &self.stages.at(version)[index];
            if is_our_own_wait(stage) {
                call.resumed_at = call.now(&stage.identity().clock);
            }
            stage.abandon_pause(tickets.held()[index], call);
            self.end_pause(index, None);
        }
    }
}

/// Injected latency stands for the dependency's.
pub(super) fn is_our_own_wait(stage: &impl StageHooks) -> bool {
    stage.identity().kind != PolicyKind::FaultInjector
}
