//! The driver's part in keeping a write from being made twice, and a job from being forgotten.
//!
//! A call has two roles here. As a *nested* call, it tells the calls around it of each attempt that
//! they must not repeat. As an *enclosing* call, it reads what the work in its own attempts has
//! reported.

use std::cell::LazyCell;
use std::ops::Deref;

use super::{CallDriver, Exit, Flag, StageHooks, StageList};
use crate::base::stable_hash;
use crate::model::{Assessment, Effect, Ending, Reason, Rejection, Verdict};
use crate::nesting::{AttemptLink, Enclosing, Setback, WriteKey};

/// # As a nested call
impl<H: Deref<Target: StageList>> CallDriver<H> {
    /// The claim is made before the attempt starts, because an enclosing call may drop it at any time.
    #[cold]
    pub(super) fn report_to_enclosing_calls(&mut self) -> Result<(), Rejection> {
        let enclosing = Enclosing::current();
        let (call, owner) = (&self.entered.call, self.stages.owner());
        let refuse = || owner.refuse(Reason::NotRepeatable, None);
        if self
            .write_key()
            .is_some_and(|key| !enclosing.try_add_keyed_write(key))
        {
            return Err(refuse());
        }
        if !call.options.may_repeat_blindly() {
            self.claim = Some(enclosing.try_claim_write().ok_or_else(refuse)?);
        } else if call.options.is(Flag::NotHedged) {
            enclosing.forbid_hedges();
        }
        Ok(())
    }

    /// Writes have the same target if they go through the same pipeline, to the same scope.
    fn write_key(&self) -> Option<WriteKey> {
        let extras = self.entered.call.extras.get()?;
        let key = extras.idempotency_key?;
        let scope = extras.scope.and_then(|it| it.levels().last().copied());
        let target = stable_hash(&[
            self.stages.owner().name.as_bytes(),
            &scope.unwrap_or(0).to_le_bytes(),
        ]);
        Some(WriteKey { key, target })
    }

    /// The attempt has changed nothing, or was never started after all.
    pub(super) fn withdraw_key(&self) {
        self.write_key()
            .inspect(|key| Enclosing::current().remove_keyed_write(*key));
    }

    /// For a call that has ended in anything but a plain success.
    pub(super) fn report_setbacks(&self, exit: &Exit<'_>) {
        let (call, outcome) = (&self.entered.call, &exit.outcome);
        let was_held_back =
            outcome.attempts == 0 && !outcome.reason().is_some_and(Reason::is_timeout);
        let is_contained = (call.is_counted_by_breaker || was_held_back) && !outcome.is_good();
        let is_failed_probe = call.options.is(Flag::Probe) && outcome.verdict().is_failure();
        let setbacks = [
            (Setback::SpentRetries, exit.spends_retries()),
            (Setback::Contained, is_contained),
            (Setback::DependencyFailed, outcome.blames_dependency()),
            (
                Setback::Unavailable,
                is_failed_probe || outcome.says_unavailable(),
            ),
        ];
        // Finding the enclosing calls allocates, so that is done once, and only if there is news.
        let enclosing = LazyCell::new(Enclosing::current);
        for (setback, _) in setbacks.into_iter().filter(|(_, holds)| *holds) {
            enclosing.note_setback(setback);
        }
    }

    /// Records what an attempt that ended in a plain success has done.
    #[inline(always)]
    pub(super) fn note_success(&mut self, verdict: Option<Verdict>) {
        if self.claim.is_some() || verdict.is_some_and(|it| it.may_forbid_repeats()) {
            self.note_effect(
                &mut Assessment::of(Ending::Returned).classified(verdict),
                true,
            );
        }
    }

    /// Records what an attempt has done, and marks a timeout that must not be retried.
    /// `has_returned` says whether the operation gave a result for the classifier to see.
    #[inline(never)]
    pub(super) fn note_effect(&mut self, assessment: &mut Assessment, has_returned: bool) {
        let call = &mut self.entered.call;
        let is_out_of_time = matches!(assessment.ending, Ending::TimedOut | Ending::Expired);
        if is_out_of_time && !assessment.is_classified && assessment.verdict.may_have_taken_effect()
        {
            if call.options.is(Flag::TimeoutsNotRetried) {
                assessment.verdict.effect = Effect::NotRepeatable;
            }
            assessment.is_unjudged = !has_returned && !call.options.may_repeat_blindly();
        }
        if assessment.verdict.effect == Effect::InDoubt && !call.options.is_declared_repeatable() {
            assessment.verdict.effect = Effect::NotRepeatable;
        }
        call.conflicts = call
            .conflicts
            .saturating_add(assessment.verdict.is_conflict.into());
        let must_not_repeat = match assessment.verdict.effect {
            _ if assessment.is_refusal() => false,
            Effect::None => {
                call.attempts_without_effect = call.attempts_without_effect.saturating_add(1);
                self.withdraw_key();
                false
            }
            Effect::Possible | Effect::InDoubt => {
                assessment.is_unjudged || call.options.is(Flag::NotRepeatable)
            }
            Effect::NotRepeatable => {
                call.has_written = true;
                true
            }
        };
        match self.claim.take() {
            Some(claim) if !must_not_repeat => claim.withdraw(),
            None if must_not_repeat && has_returned => drop(Enclosing::current().try_claim_write()),
            _ => {}
        }
    }
}

/// # As an enclosing call
impl<H: Deref<Target: StageList>> CallDriver<H> {
    /// After a plain success, the context has not been told of the nested work.
    pub fn has_written(&self) -> bool {
        self.entered.call.has_written || self.link.as_ref().is_some_and(AttemptLink::has_writes)
    }

    pub(super) fn note_nested_work(&mut self) {
        if let Some(link) = &self.link {
            self.entered.call.has_written |= link.has_writes();
            self.entered.call.has_spent_retries |= link.has_setback(Setback::SpentRetries);
            // A lane leaves it for the stages outside its hedge.
            self.entered.call.has_nested_outage = match self.floor {
                0 => link.take_setback(Setback::Contained),
                _ => link.has_setback(Setback::Contained),
            };
            self.allow_for_input();
        }
    }

    #[inline(always)]
    pub(super) fn note_nested_delay(&mut self) {
        if let Some(link) = &self.link {
            self.entered.call.nested_delay = match self.floor {
                0 => link.take_delay(),
                _ => link.delay(),
            };
        }
    }

    /// Work that an attempt left behind on another thread can still write, or go on running, during
    /// the backoff. So this is asked at the last moment.
    pub(super) fn check_earlier_attempts(&self) -> Result<(), Rejection> {
        // The lanes of a race overlap on purpose, and the race looks after their writes.
        let reason = match &self.link {
            Some(link) if self.floor == 0 && link.has_writes() => Reason::NotRepeatable,
            Some(link)
                if self.floor == 0
                    && link.has_running_job()
                    && !self.entered.call.options.may_overlap() =>
            {
                Reason::StillRunning
            }
            _ => return Ok(()),
        };
        Err(self.stages.owner().refuse(reason, None))
    }

    /// A job cannot be interrupted, so it counts against each limit on concurrent work until it ends.
    #[inline(always)]
    pub(super) fn hold_slots_for_abandoned_jobs(&self) {
        if let Some(link) = &self.link {
            self.hold_slots(link);
        }
    }

    #[cold]
    fn hold_slots(&self, link: &AttemptLink) {
        for job in link.take_abandoned() {
            let slots = self
                .held()
                .filter_map(|(stage, ticket)| stage.hold_slot(ticket));
            slots.for_each(|release| job.then(release));
        }
    }
}
