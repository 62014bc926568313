//! Any policy, and the settings of any policy, as one type each.

use std::sync::Arc;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::{Pipeline, Stage};
use crate::base::{AfterUnlock, Nanos};
use crate::engine::{CallContext, Exit, Halt, Pause, StageHooks, Ticket, TimeoutRules};
use crate::model::{Outcome, PolicyKind, Rejection, SettingsError};
use crate::nesting::Release;
use crate::observe::{Events, Identity};
use crate::policies::fleet::FleetMetrics;
use crate::policies::{CustomGate, Gate, each_policy};
use crate::time::Clock;

macro_rules! policies {
    ($($accessor:ident: $handle:ident($settings:ident) $(with $permits:ident)?,)*) => {
        /// Any policy that can be a stage of a [`Pipeline`].
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum Policy {
            $(
                #[doc = concat!("A [`", stringify!($handle), "`](crate::", stringify!($handle), ").")]
                $handle(crate::policies::$handle),
            )*
            /// A user's own policy.
            Gate(CustomGate),
        }

        /// What a [`Stage`] is made from.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum StageSource {
            $(
                #[doc = concat!("Each pipeline gets a [`", stringify!($handle), "`](crate::", stringify!($handle), ") of its own.")]
                $handle(crate::policies::$settings),
            )*
            /// Each pipeline asks this gate.
            Gate(Arc<dyn Gate>),
            /// Each pipeline uses this very policy, and leaves its settings alone.
            Shared(Policy),
        }

        macro_rules! dispatch {
            ($policy:expr, $each:ident => $work:expr) => {
                match $policy {
                    $(Policy::$handle($each) => $work,)*
                    Policy::Gate($each) => $work,
                }
            };
        }

        impl StageSource {
            pub(super) fn kind(&self) -> PolicyKind {
                match self {
                    $(Self::$handle(_) => PolicyKind::$handle,)*
                    Self::Gate(_) => PolicyKind::Gate,
                    Self::Shared(policy) => policy.kind(),
                }
            }

            pub(super) fn check(&self, name: &str, clock: &Clock) -> Result<(), SettingsError> {
                match self {
                    $(Self::$handle(settings) => settings.check(name, clock),)*
                    Self::Gate(_) | Self::Shared(_) => Ok(()),
                }
            }

            pub(super) fn create(self, name: &str, clock: &Clock) -> Policy {
                match self {
                    $(Self::$handle(settings) => Policy::$handle(crate::policies::$handle::create(name, clock, settings)),)*
                    Self::Gate(gate) => Policy::Gate(CustomGate::create(name, clock, gate)),
                    Self::Shared(policy) => policy,
                }
            }

            /// Whether `policy`, which a pipeline owns, can take these settings and keep its state.
            pub(super) fn can_continue(&self, policy: &Policy) -> bool {
                match (self, policy) {
                    (Self::Gate(gate), Policy::Gate(custom)) => Arc::ptr_eq(gate, custom.gate()),
                    (Self::Shared(_), _) => false,
                    _ => self.kind() == policy.kind(),
                }
            }
        }

        impl Policy {
            /// What would build it anew, as it is set now.
            pub(super) fn source(&self) -> StageSource {
                match self {
                    $(Self::$handle(policy) => StageSource::$handle(policy.settings()),)*
                    Self::Gate(custom) => StageSource::Gate(Arc::clone(custom.gate())),
                }
            }

            pub(super) fn adopt(&self, source: StageSource) -> AfterUnlock {
                match (self, source) {
                    $((Self::$handle(policy), StageSource::$handle(settings)) => policy.adopt(settings),)*
                    (_, source) => Box::new(|| drop(source)),
                }
            }
        }

        /// # Reaching its policies
        impl Pipeline {$(
            #[doc = concat!("Its outermost [`", stringify!($handle), "`](crate::", stringify!($handle), "), if it has one.")]
            pub fn $accessor(&self) -> Option<crate::policies::$handle> {
                self.0.stages.read(|policies| policies.iter().find_map(|policy| match policy {
                    Policy::$handle(found) => Some(found.clone()),
                    _ => None,
                }))
            }
        )*}

        $(
            impl From<crate::policies::$settings> for Stage {
                fn from(settings: crate::policies::$settings) -> Self {
                    StageSource::$handle(settings).into()
                }
            }

            policies!(@shared $handle, $handle);
        )*
        policies!(@shared Gate, CustomGate);
    };
    (@shared $variant:ident, $handle:ident) => {
        impl From<&crate::policies::$handle> for Policy {
            fn from(policy: &crate::policies::$handle) -> Self {
                Self::$variant(policy.clone())
            }
        }

        impl From<&crate::policies::$handle> for Stage {
            fn from(policy: &crate::policies::$handle) -> Self {
                StageSource::Shared(policy.into()).into()
            }
        }
    };
}

each_policy!(policies);

impl StageSource {
    /// The same settings without their store, if they have one.
    pub(super) fn without_store(&self) -> Option<Self> {
        match self {
            Self::CircuitBreaker(it) => it
                .get_shared()
                .map(|_| Self::CircuitBreaker(it.clone().shared(None))),
            Self::RateLimiter(it) => it
                .get_shared()
                .map(|_| Self::RateLimiter(it.clone().shared(None))),
            Self::Bulkhead(it) => it
                .get_shared()
                .map(|_| Self::Bulkhead(it.clone().shared(None))),
            Self::Pacer(it) => it
                .get_shared()
                .map(|_| Self::Pacer(it.clone().shared(None))),
            _ => None,
        }
    }
}

impl Policy {
    /// What sort of policy it is.
    pub fn kind(&self) -> PolicyKind {
        self.identity().kind
    }

    /// The name that its errors, events and metrics carry.
    pub fn name(&self) -> &str {
        &self.identity().name
    }

    /// Its events.
    pub fn events(&self) -> Events<'_> {
        dispatch!(self, policy => policy.events())
    }

    /// How it stands with its store, if it is shared with a fleet.
    pub fn fleet(&self) -> Option<FleetMetrics> {
        self.status().fleet
    }
}

/// Policies are equal when they are clones, and so share their state.
impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.identity(), other.identity())
    }
}

impl Eq for Policy {}

/// Each sort of policy has its own test of the result, which spares an admission the moves of a rejection.
#[inline(always)]
pub(super) fn try_enter_each(
    stages: &[Policy],
    call: &mut CallContext,
    tickets: &mut SmallVec<[Ticket; 8]>,
) -> Option<Result<(), Rejection>> {
    for stage in stages {
        let ticket = dispatch!(stage, policy => match policy.try_enter(call)? {
            Ok(ticket) => ticket,
            Err(rejection) => return Some(Err(rejection)),
        });
        tickets.push(ticket);
    }
    Some(Ok(()))
}

impl StageHooks for Policy {
    fn identity(&self) -> &Identity {
        dispatch!(self, policy => policy.identity())
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        dispatch!(self, policy => policy.try_enter(call))
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        dispatch!(self, policy => policy.enter(call))
    }

    #[inline(always)]
    fn succeed(&self, ticket: Ticket, call: &mut CallContext) {
        dispatch!(self, policy => policy.succeed(ticket, call));
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        dispatch!(self, policy => policy.leave(ticket, call, exit))
    }

    fn poll_pause(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        dispatch!(self, policy => policy.poll_pause(ticket, call, context))
    }

    fn next_look(&self, ticket: Ticket) -> Option<Nanos> {
        dispatch!(self, policy => policy.next_look(ticket))
    }

    fn give_back(&self, ticket: &mut Ticket, call: &mut CallContext) {
        dispatch!(self, policy => StageHooks::give_back(policy, ticket, call));
    }

    fn keeps_permits_while_waiting(&self, ticket: Ticket) -> bool {
        dispatch!(self, policy => policy.keeps_permits_while_waiting(ticket))
    }

    fn take_again(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Halt> {
        dispatch!(self, policy => policy.take_again(ticket, call))
    }

    fn end_pause(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Rejection> {
        dispatch!(self, policy => policy.end_pause(ticket, call))
    }

    fn abandon_pause(&self, ticket: Ticket, call: &mut CallContext) {
        dispatch!(self, policy => policy.abandon_pause(ticket, call));
    }

    fn hold_slot(&self, ticket: Ticket) -> Option<Release> {
        dispatch!(self, policy => policy.hold_slot(ticket))
    }

    fn kept_until(&self, now: Nanos) -> Nanos {
        dispatch!(self, policy => policy.kept_until(now))
    }

    fn admits_at(&self, now: Nanos) -> Nanos {
        dispatch!(self, policy => policy.admits_at(now))
    }

    fn hear_answer(&self, ticket: &mut Ticket, call: &mut CallContext) {
        dispatch!(self, policy => policy.hear_answer(ticket, call));
    }

    fn would_retry(&self, ticket: Ticket, call: &mut CallContext, outcome: &Outcome<'_>) -> bool {
        dispatch!(self, policy => policy.would_retry(ticket, call, outcome))
    }

    #[inline(always)]
    fn as_timeout(&self) -> Option<&dyn TimeoutRules> {
        dispatch!(self, policy => policy.as_timeout())
    }
}
