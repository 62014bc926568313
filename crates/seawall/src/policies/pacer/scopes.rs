//! What a pacer knows of each scope, and what follows for a call. It is handed the time.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::gauge::{Answered, Gauge};
use super::hold::{Block, Hold, Refusal};
use crate::base::Nanos;
use crate::engine::{CallContext, Usage};
use crate::model::{Allowance, Name, Scope};

/// Past this, it forgets the half that it has needed least lately.
const MOST_SCOPES: usize = 16_384;
const MOST_GAUGES: usize = 8;
/// How often it forgets the scopes that have nothing more to say and have not been used.
const SWEEP_INTERVAL: Nanos = Nanos(60 * Nanos::SECOND.0);
const FIRST_PROBE_AFTER: Nanos = Nanos(5 * Nanos::SECOND.0);

#[derive(Debug, Default)]
pub(super) struct Scopes {
    known: HashMap<u32, Known>,
    /// The number of the latest request. One that went while there was nothing to watch has zero.
    sent_so_far: u64,
    swept_at: Nanos,
}

#[derive(Debug, Default)]
struct Known {
    hold: Hold,
    gauges: Vec<Gauge>,
    /// While it is refusing calls: when the next of them is let through, and the gap before that.
    probe: Option<(Nanos, Nanos)>,
    used_at: Nanos,
}

/// A call, as far as it matters here.
#[derive(Clone, Copy, Default)]
pub(super) struct Request<'a> {
    scope: Option<&'a Scope>,
    usage: Option<&'a Usage>,
}

/// How a request has ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Served,
    Refused {
        wait: Nanos,
    },
    /// It failed or was dropped, which says nothing about the quota.
    Other,
    Unsent,
}

/// Scopes whose pauses have changed, with how much longer each lasts.
pub(super) type Changes = SmallVec<[(u32, Nanos); 2]>;

impl<'a> Request<'a> {
    pub fn of(call: &'a CallContext) -> Self {
        Self {
            scope: call.extras.get().and_then(|it| it.scope.as_ref()),
            usage: call.usage(),
        }
    }

    pub fn levels(self) -> &'a [u32] {
        self.scope.unwrap_or(&Scope::UNKNOWN).levels()
    }

    /// Each of its scopes from the widest, with the one inside it.
    fn path(self) -> impl Iterator<Item = (u32, Option<u32>)> {
        let levels = self.levels();
        levels
            .iter()
            .enumerate()
            .map(|(depth, level)| (*level, levels.get(depth + 1).copied()))
    }

    fn amount_of(self, unit: &Option<Name>) -> u32 {
        (unit.as_ref()).map_or(1, |unit| self.usage.map_or(0, |it| it.estimate_of(unit)))
    }
}

impl Known {
    fn advance(&mut self, now: Nanos, next_request: u64) {
        self.used_at = now;
        self.hold.advance(now);
        self.gauges
            .retain(|gauge| !gauge.has_been_split_long_enough(now));
        self.gauges
            .iter_mut()
            .for_each(|gauge| gauge.advance(now, next_request));
    }
}

impl Scopes {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// When each pause ends.
    pub fn paused(&self, now: Nanos) -> impl Iterator<Item = Nanos> {
        self.known
            .values()
            .filter_map(move |it| it.hold.paused_until().filter(|until| now < *until))
    }

    /// The scope that holds a call back for longest, and how. `ahead` gives the calls that wait for each.
    pub fn block(
        &mut self,
        request: Request<'_>,
        now: Nanos,
        ahead: impl Fn(u32) -> usize,
    ) -> Option<(u32, Block)> {
        self.sweep(now);
        let mut blocks = SmallVec::<[_; 4]>::new();
        for (level, part) in request.path() {
            let Some(known) = self.known.get_mut(&level) else {
                continue;
            };
            known.advance(now, self.sent_so_far + 1);
            let due = known
                .gauges
                .iter()
                .filter_map(|it| it.due(request.amount_of(&it.unit), ahead(level), now))
                .max();
            let own = known
                .hold
                .block(part)
                .into_iter()
                .chain(due.map(|until| Block::Quota { until }));
            let count = blocks.len();
            blocks.extend(own.map(|block| (level, block)));
            known.probe = known.probe.filter(|_| blocks.len() > count);
        }
        // A test is no reason to refuse, so any other block goes before it.
        blocks
            .into_iter()
            .max_by_key(|(_, block)| (!matches!(block, Block::Test { .. }), block.until()))
    }

    /// Whether a call that `level` would refuse is to go after all. What a provider has said may
    /// not hold for every call that looks alike.
    pub fn takes_as_probe(&mut self, level: u32, now: Nanos) -> bool {
        let Some(known) = self.known.get_mut(&level) else {
            return true;
        };
        let (at, gap) = known
            .probe
            .get_or_insert((now + FIRST_PROBE_AFTER, FIRST_PROBE_AFTER));
        let is_due = now > *at;
        if is_due {
            (*at, *gap) = (now + *gap * 2, *gap * 2);
        }
        is_due
    }

    /// Returns the request's number.
    pub fn note_sent(&mut self, request: Request<'_>, now: Nanos) -> u64 {
        self.sent_so_far += 1;
        for (level, part) in request.path() {
            if let Some(known) = self.known.get_mut(&level) {
                known.hold.note_sent(part, self.sent_so_far, now);
                known
                    .gauges
                    .iter_mut()
                    .for_each(|gauge| gauge.note_sent(request.amount_of(&gauge.unit)));
            }
        }
        self.sent_so_far
    }

    /// Learns from the end of the request with this `number`.
    pub fn note_end(
        &mut self,
        request: Request<'_>,
        (number, sent_at): (u64, Nanos),
        end: End,
        reports: &[Allowance],
        now: Nanos,
    ) -> Changes {
        let (next_request, mut changes) = (self.sent_so_far + 1, Changes::new());
        let answered = |report: &Allowance| Answered {
            amount: request.amount_of(&report.unit),
            request: number,
            sent_at,
            next_request,
            now,
        };
        // A count that holds for a whole scope need not be kept for each part of it.
        let mut unplaced: SmallVec<[_; 4]> = reports.iter().collect();
        for (level, part) in request.path() {
            let has_news = matches!(end, End::Refused { .. }) || !unplaced.is_empty();
            let Some(known) = self.entry(level, now, has_news) else {
                continue;
            };
            known.advance(now, next_request);
            for gauge in &mut known.gauges {
                let (amount, report) = (
                    request.amount_of(&gauge.unit),
                    reports.iter().find(|it| gauge.is_about(it)),
                );
                match end {
                    End::Unsent => gauge.note_unsent(number, amount),
                    _ => gauge.note_ended(number, amount, report.is_none()),
                }
                match report {
                    Some(report) => gauge.hear(report, part, answered(report)),
                    None if end == End::Served => gauge.note_silence(now),
                    None => {}
                }
            }
            unplaced.retain(
                |report| match known.gauges.iter().find(|it| it.is_about(report)) {
                    Some(gauge) => !gauge.holds_for_whole_scope(),
                    None => {
                        known.gauges.extend(
                            (known.gauges.len() < MOST_GAUGES)
                                .then(|| Gauge::new(report, part, answered(report))),
                        );
                        true
                    }
                },
            );
            let before = known.hold.paused_until();
            match end {
                End::Served => known.hold.note_served(number, now),
                End::Other | End::Unsent => known.hold.note_ended(number),
                End::Refused { wait } => {
                    let refusal = Refusal {
                        request: number,
                        next_request,
                        now,
                        wait,
                    };
                    match (part, request.scope) {
                        (None, Some(_)) => known.hold.pause(refusal),
                        _ => known.hold.note_refusal_inside(part, refusal),
                    }
                }
            }
            let after = known.hold.paused_until();
            // The other requests that were in flight are told the same, each a moment later.
            if after.is_some() != before.is_some() || after > before.map(|it| it + Nanos::SECOND) {
                changes.push((level, after.unwrap_or_default() - now));
            }
        }
        changes
    }

    /// Another node has been told to leave this scope alone.
    pub fn follow_pause(&mut self, level: u32, wait: Nanos, now: Nanos) {
        let next_request = self.sent_so_far + 1;
        if let Some(known) = self.entry(level, now, true) {
            known.hold.advance(now);
            known.hold.pause(Refusal {
                request: 0,
                next_request,
                now,
                wait,
            });
        }
    }

    fn entry(&mut self, level: u32, now: Nanos, creates: bool) -> Option<&mut Known> {
        if creates && self.known.len() >= MOST_SCOPES && !self.known.contains_key(&level) {
            let mut by_need = Vec::from_iter(
                self.known
                    .iter()
                    .map(|(level, it)| (it.hold.paused_until() > Some(now), it.used_at, *level)),
            );
            let (least_needed, ..) = by_need.select_nth_unstable(MOST_SCOPES / 2);
            least_needed
                .iter()
                .for_each(|(.., level)| drop(self.known.remove(level)));
        }
        match creates {
            true => Some(self.known.entry(level).or_default()),
            false => self.known.get_mut(&level),
        }
    }

    fn sweep(&mut self, now: Nanos) {
        if now >= self.swept_at + SWEEP_INTERVAL {
            self.swept_at = now;
            self.known.retain(|_, known| {
                known.hold.advance(now);
                let is_in_use = now < known.used_at + SWEEP_INTERVAL;
                !matches!(known.hold, Hold::None)
                    || known
                        .gauges
                        .iter()
                        .any(|it| is_in_use || !it.has_lapsed(now))
            });
        }
    }
}
