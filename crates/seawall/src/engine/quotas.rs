//! The driver's part in keeping a quota for requests that really start.
//!
//! A limiter admits a call before the stages further in have had their say. If one of them refuses it
//! or keeps it waiting, the limiter gets its permits back at once. A call that has waited then takes
//! them again. So a permit is only ever spent at the moment when its request goes out.

use std::ops::Deref;

use super::stage_list::Tickets;
use super::{CallDriver, EnteredStages, Halt, StageHooks, StageList};

/// How many of a call's tickets, from the outermost, have had a request sent under them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sent {
    pub tickets: u8,
    /// The same before the latest attempt, which may turn out not to have been sent.
    before: u8,
}

impl Sent {
    #[inline(always)]
    pub fn note_attempt(&mut self, tickets: usize) {
        (self.before, self.tickets) = (self.tickets, tickets as u8);
    }

    pub fn undo_attempt(&mut self) {
        self.tickets = self.before;
    }
}

impl<H: Deref<Target: StageList>> CallDriver<H> {
    /// Gives back what it has taken for a request that is not going out now. A lane leaves alone the
    /// tickets that are only copies.
    pub(super) fn give_back_unsent(&mut self, is_waiting: bool) {
        let EnteredStages {
            version,
            tickets,
            call,
        } = &mut self.entered;
        let held = self.stages.at(version).iter().zip(tickets.held_mut());
        for (stage, ticket) in held.skip(self.floor.max(self.sent.tickets.into())) {
            if !(is_waiting && stage.keeps_permits_while_waiting(*ticket)) {
                stage.give_back(ticket, call);
            }
        }
    }

    /// Takes again what it gave back. Returns the index of a stage that halts it.
    pub(super) fn take_again(&mut self) -> Result<(), (usize, Halt)> {
        let EnteredStages {
            version,
            tickets,
            call,
        } = &mut self.entered;
        let held = self.stages.at(version).iter().zip(tickets.held_mut());
        for (index, (stage, ticket)) in held.enumerate().skip(self.floor) {
            *ticket = (self.spans.in_call(|| stage.take_again(*ticket, call)))
                .map_err(|halt| (index, halt))?;
        }
        self.has_waited = false;
        Ok(())
    }

    /// The latest attempt sent nothing after all.
    pub fn note_unsent(&mut self) {
        if !self.is_answered {
            self.sent.undo_attempt();
        }
    }
}
