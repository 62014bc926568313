//! A span for each call, a child for each attempt, and log events for what operators look for.

use std::cell::LazyCell;
use std::fmt::Display;

use tracing::field::{Empty, display};
use tracing::{Dispatch, Level, Span, dispatcher, enabled, event, info_span, span_enabled};

use crate::base::{Nanos, OneLine, contain};
use crate::model::{BreakerState, CallResultKind, Ending, Outcome, Titled};
use crate::observe::{EventKind, Identity, redacted_name};
use crate::time::Clock;

const TARGET: &str = "seawall";

#[inline(always)]
pub fn has_spans() -> bool {
    span_enabled!(target: TARGET, Level::INFO)
}

pub fn has_log() -> bool {
    enabled!(target: TARGET, Level::WARN)
}

/// `kind` is called only if a subscriber may want the event.
pub fn log(policy: &Identity, kind: impl FnOnce() -> EventKind) {
    if !has_log() {
        return;
    }
    let name = redacted_name(&policy.name);
    macro_rules! log_at {
        ($level:ident, $kind:ident) => {
            event!(
                target: TARGET,
                Level::$level,
                policy = %OneLine(&name),
                "{} {}", Titled(policy.kind, &name), without_urls(&$kind)
            )
        };
    }
    contain(|| match kind() {
        kind @ (EventKind::StateChanged {
            to: BreakerState::Open | BreakerState::ForcedOpen,
            ..
        }
        | EventKind::Degraded { .. }
        | EventKind::StoreMayEvict
        | EventKind::UnitMissing { .. }
        | EventKind::Ejected { .. }
        | EventKind::LookupFailed { .. }
        | EventKind::GaveUp { .. }
        | EventKind::Rejected { .. }) => log_at!(WARN, kind),
        kind => log_at!(INFO, kind),
    });
}

/// Subscribers and errors' messages are the user's code, so a panic in them is contained.
#[derive(Default)]
pub struct Spans(Option<Box<Open>>);

struct Open {
    call: Span,
    attempt: Option<(Span, Nanos)>,
}

impl Spans {
    pub fn open(policy: &Identity) -> Self {
        let name = LazyCell::new(|| redacted_name(&policy.name));
        Self::under(contain(|| {
            info_span!(
                target: TARGET,
                "call",
                policy = %OneLine(&name),
                policy_kind = policy.kind.name(),
                attempts = Empty,
                outcome = Empty,
                error = Empty,
                reason = Empty,
                otel.name = %OneLine(&name),
                otel.status_code = Empty,
            )
        }))
    }

    fn under(call: Option<Span>) -> Self {
        let call = call.filter(|call| !call.is_disabled());
        Self(call.map(|call| {
            Box::new(Open {
                call,
                attempt: None,
            })
        }))
    }

    pub fn fork(&self) -> Self {
        Self::under(self.0.as_ref().map(|open| open.call.clone()))
    }

    #[inline(always)]
    pub fn in_call<R>(&self, work: impl FnOnce() -> R) -> R {
        let _entered = self.0.as_ref().map(|open| open.call.enter());
        work()
    }

    #[inline(always)]
    pub fn in_attempt<R>(&self, work: impl FnOnce() -> R) -> R {
        let attempt = self.0.as_ref().and_then(|open| open.attempt.as_ref());
        let _entered = attempt.map(|(span, _)| span.enter());
        work()
    }

    pub fn start_attempt(&mut self, number: u32, clock: &Clock) {
        let Some(open) = &mut self.0 else { return };
        open.attempt = contain(|| {
            let span = info_span!(
                target: TARGET,
                parent: &open.call,
                "attempt",
                attempt = number,
                outcome = Empty,
                error = Empty,
                reason = Empty,
                duration_ms = Empty,
                otel.status_code = Empty,
            );
            (span, clock.now())
        });
    }

    pub fn end_attempt(&mut self, outcome: &Outcome<'_>, clock: &Clock) {
        let is_running = self.0.as_ref().is_some_and(|open| open.attempt.is_some());
        if !is_running && !outcome.is_cancelled() {
            // An injected fault has been counted as an attempt, and a refusal has not.
            let is_refusal = outcome.is_refusal();
            self.start_attempt(outcome.attempts.saturating_add(is_refusal.into()), clock);
        }
        let Some((span, started)) = self.0.as_mut().and_then(|open| open.attempt.take()) else {
            return;
        };
        let label = match outcome.ending() {
            Ending::Refused(_) => "rejected",
            Ending::TimedOut => "timed_out",
            _ if outcome.is_cancelled() => "cancelled",
            Ending::Returned if outcome.verdict().is_retryable() => "unwanted",
            _ if outcome.is_good() => "ok",
            _ => "error",
        };
        contain(move || {
            span.record(
                "duration_ms",
                (clock.now() - started).duration().as_secs_f64() * 1e3,
            );
            record(&span, label, outcome);
        });
    }

    pub fn end_call(&mut self, result_kind: CallResultKind, outcome: &Outcome<'_>) {
        let Some(open) = self.0.take() else { return };
        let label = match result_kind {
            CallResultKind::Succeeded => "ok",
            CallResultKind::Rejected => "rejected",
            CallResultKind::Cancelled => "cancelled",
            CallResultKind::Failed | CallResultKind::FellBack => "error",
        };
        contain(|| {
            record(
                open.call.record("attempts", outcome.attempts),
                label,
                outcome,
            )
        });
    }

    #[inline(always)]
    pub fn succeed(&mut self, attempts: u32, clock: &Clock) {
        if self.0.is_some() {
            let outcome = Outcome::of_success(attempts);
            self.end_attempt(&outcome, clock);
            self.end_call(CallResultKind::Succeeded, &outcome);
        }
    }
}

fn record(span: &Span, label: &str, outcome: &Outcome<'_>) {
    span.record("outcome", label);
    if let Some(reason) = outcome.reason() {
        span.record("reason", reason.name());
    }
    if label != "ok" && label != "cancelled" {
        span.record("otel.status_code", "ERROR");
        span.record("error", display(OneLine(&without_urls(outcome))));
    }
}

/// Clients put the request's URL in their errors, and any part of one may be a secret.
fn without_urls(message: &dyn Display) -> String {
    let message = message.to_string();
    let mut parts = message.split("://");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let word = part.split(char::is_whitespace).next().unwrap_or_default();
        let url = word.trim_end_matches([')', '`', '"', ',', ':']);
        kept.extend(["://…", &part[url.len()..]]);
    }
    kept
}

/// The span that work belongs to, to be entered on another thread.
pub struct Origin(Option<(Span, Dispatch)>);

impl Origin {
    pub fn current() -> Self {
        let span = Span::current();
        let subscriber = span.with_subscriber(|(_, subscriber)| subscriber.clone());
        Self(subscriber.map(|subscriber| (span, subscriber)))
    }

    /// The span's subscriber comes along, as it may be the default of the first thread only.
    pub fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        match self.0 {
            Some((span, subscriber)) => dispatcher::with_default(&subscriber, || {
                let _entered = span.entered();
                work()
            }),
            None => work(),
        }
    }
}
