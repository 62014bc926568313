//! Waits until a call would be admitted, without making one.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, ready};

use crate::base::{Nanos, Wakers};
use crate::engine::{StageHooks, StageList};
use crate::observe::{EventKind, Events};
use crate::time::Timer;

pub async fn wait<'a>(stages: &impl StageList, events: impl FnOnce() -> Events<'a>) {
    let clock = &stages.owner().clock;
    let next_look = || {
        let (version, now) = (stages.version(), clock.now());
        let moments = stages.at(&version).iter().map(|stage| stage.admits_at(now));
        moments.max().filter(|moment| *moment > now)
    };
    if next_look().is_none() {
        return;
    }
    // Whatever can end the wait early is an event: a transition, a slot that is freed, new settings.
    let wakers = Arc::new(Wakers::default());
    let _listening = events().subscribe({
        let wakers = Arc::clone(&wakers);
        move |event| {
            if !matches!(event.kind(), EventKind::Rejected { .. }) {
                wakers.wake_all();
            }
        }
    });
    let (mut place, mut timer, mut armed_for) = (None, Timer::default(), Nanos::ZERO);
    poll_fn(|context| {
        place = Some(wakers.register(place, context.waker()));
        while let Some(moment) = next_look() {
            if std::mem::replace(&mut armed_for, moment) != moment {
                timer.reset();
            }
            ready!(timer.poll_wait(clock, moment, false, context));
            timer.reset();
        }
        Poll::Ready(())
    })
    .await;
}
