//! Holds a served response's permit while its remote reader has the turn.
//!
//! A server polls a body only when the connection can take more. If the reader stops reading, nothing
//! polls the body again, so only an alarm can free its slots.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use seawall::{Alarm, Clock, Deadline, Verdict};

use super::Watch;

/// How long a reader may keep the turn, if the call has no deadline.
const LONGEST_TURN: Duration = Duration::from_secs(10);

pub struct Parking(Arc<Shared>);

struct Shared {
    clock: Clock,
    /// The call has a deadline, which bounds the turn instead.
    has_deadline: bool,
    spot: Mutex<Spot>,
}

#[derive(Default)]
struct Spot {
    watch: Option<Box<Watch>>,
    /// When the permit is freed, as the clock's elapsed time.
    until: Duration,
    /// It is not moved for each frame. If it comes early, it sets itself again.
    alarm: Option<Alarm>,
}

impl Parking {
    pub fn new(watch: Box<Watch>) -> Self {
        let parking = Self(Arc::new(Shared {
            clock: watch.silence.clock().clone(),
            has_deadline: watch.permit.deadline().remaining().is_some(),
            spot: Mutex::default(),
        }));
        parking.park(watch);
        parking
    }

    pub fn has_deadline(&self) -> bool {
        self.0.has_deadline
    }

    pub fn park(&self, watch: Box<Watch>) {
        let turn = watch.permit.deadline().remaining().unwrap_or(LONGEST_TURN);
        let mut spot = self.0.spot();
        (spot.watch, spot.until) = (Some(watch), self.0.clock.elapsed().saturating_add(turn));
        spot.alarm.get_or_insert_with(|| self.0.alarm(turn));
    }

    /// Returns `None` if the reader took too long, and the permit has been freed.
    pub fn take(&self) -> Option<Box<Watch>> {
        self.0.spot().watch.take()
    }
}

impl Shared {
    fn spot(&self) -> MutexGuard<'_, Spot> {
        self.spot.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn alarm(self: &Arc<Self>, after: Duration) -> Alarm {
        let this = Arc::downgrade(self);
        Deadline::after(after, &self.clock).when_passed(move || {
            if let Some(watch) = this.upgrade().and_then(|this| this.take_if_overdue()) {
                watch.permit.finish(Verdict::ignore());
            }
        })
    }

    fn take_if_overdue(self: &Arc<Self>) -> Option<Box<Watch>> {
        let mut spot = self.spot();
        let left = spot.until.saturating_sub(self.clock.elapsed());
        spot.alarm = (spot.watch.is_some() && !left.is_zero()).then(|| self.alarm(left));
        spot.watch.take_if(|_| left.is_zero())
    }
}
