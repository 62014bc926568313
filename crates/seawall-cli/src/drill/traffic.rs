//! Starts each call when it is due, and waits for the last.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::Drill;
use super::progress::Progress;
use crate::output;
use crate::runtime::unless_interrupted;

/// A longer delay is not made up, so that a process which was suspended sends no flood on waking.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(1);

/// The dashboard's 10 seconds, with time for a breaker to close and for a page to ask again.
const RECOVERY_SHOWN_AFTER: Duration = Duration::from_secs(16);

/// How the traffic differed from its schedule.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ending {
    pub was_interrupted: bool,
    /// How far the schedule was put back, as this machine did not keep up.
    pub slippage: Duration,
}

pub async fn send(drill: &Drill) -> Ending {
    let progress = Progress::new(drill);
    let mut calls = JoinSet::new();
    let mut slippage = Duration::ZERO;
    let traffic = follow_schedule(drill, &progress, &mut calls, &mut slippage);
    let was_interrupted = unless_interrupted(traffic).await.is_none();
    calls.shutdown().await;
    Ending {
        was_interrupted,
        slippage,
    }
}

/// Goes on calling the built-in service, outside the report, until the dashboard's figures have left its outage behind.
pub async fn show_recovery(drill: &Drill) {
    let Some(ended) = drill.outage.as_ref().and_then(|outage| outage.ended()) else {
        return;
    };
    let left = RECOVERY_SHOWN_AFTER.saturating_sub(ended.elapsed());
    if left.is_zero() {
        return;
    }
    output::note(format_args!(
        "Calling for {} s more, so that the dashboard shows the recovery.",
        left.as_secs() + 1
    ));
    let (start, mut calls) = (Instant::now(), JoinSet::new());
    let dues = (0..)
        .map(|call| drill.schedule.due(call))
        .take_while(|due| *due < left);
    let traffic = async {
        for due in dues {
            sleep_until(start + due).await;
            if (start + due).elapsed() < LONGEST_CATCH_UP {
                drill
                    .clients
                    .iter()
                    .for_each(|client| drop(calls.spawn(Arc::clone(client).call())));
            }
            while calls.try_join_next().is_some() {}
        }
    };
    unless_interrupted(traffic).await;
}

async fn follow_schedule(
    drill: &Drill,
    progress: &Progress<'_>,
    calls: &mut JoinSet<()>,
    slippage: &mut Duration,
) {
    progress.introduce();
    let start = Instant::now();
    for call in 0..drill.schedule.calls {
        let due = start + *slippage + drill.schedule.due(call);
        sleep_until(due).await;
        let delay = due.elapsed();
        if delay > LONGEST_CATCH_UP {
            *slippage += delay;
        }
        if let Some(outage) = &drill.outage
            && let Some(phase) = outage.advance(call)
        {
            progress.announce(outage, phase);
        }
        for client in &drill.clients {
            calls.spawn(Arc::clone(client).call());
        }
        while calls.try_join_next().is_some() {}
        progress.count_call();
    }
    while calls.join_next().await.is_some() {}
}
