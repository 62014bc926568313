//! What an attempt's end means to the stages, where the classifier has not said all of it.

use std::ops::Deref;

use super::{CallDriver, StageList};
use crate::model::{Assessment, Ending, Reason, Rejection, Verdict, View};

impl<H: Deref<Target: StageList>> CallDriver<H> {
    /// An injected fault counts as the dependency's failure, and as a timeout if it lasted until the
    /// deadline. In that case this replaces `rejection`.
    pub fn assess_refusal(&mut self, rejection: &mut Rejection) -> Assessment {
        if rejection.reason() != Reason::InjectedFault {
            let mut refusal = Assessment::of(Ending::Refused(rejection.reason()));
            refusal.verdict.retry_after = rejection.retry_after().unwrap_or_default().into();
            refusal
        } else if self.is_late() {
            *rejection = self.expiry();
            Assessment::of_expiry(rejection)
        } else {
            Assessment::of(Ending::Failed)
        }
    }

    /// Assesses an operation that returned a value, or else the error `fault`.
    pub fn assess_return(
        &mut self,
        fault: Option<View<'_>>,
        verdict: Option<Verdict>,
    ) -> Assessment {
        let Some(fault) = fault else {
            return Assessment::of(Ending::Returned).classified(verdict);
        };
        let mut failure = Assessment::of(Ending::Failed);
        if fault.is_nested_refusal() {
            failure.verdict = Verdict::ignore();
        }
        let failure = failure.classified(verdict);
        // An operation that watches the time left fails by itself when there is none.
        if failure.verdict.is_success() || !self.is_late() {
            failure
        } else if self.expiry().reason() == Reason::TimedOut {
            Assessment::of(Ending::TimedOut).classified(verdict)
        } else {
            let mut expired = Assessment::of(Ending::Expired);
            expired.verdict.effect = failure.verdict.effect;
            expired
        }
    }
}
