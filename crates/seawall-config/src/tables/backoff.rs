//! The keys of a backoff, which retries and breakers both have.

use std::time::Duration;

use seawall::{Backoff, BackoffShape, Jitter};

use super::table::{Key, shown};
use crate::diagnostic::Diagnostics;
use crate::keys::Type::{Flag, List, Number};
use crate::keys::{Block, FRACTION, POSITIVE, SettingValue, Type};

pub(crate) const EXPONENTIAL: &str = "enable-exponential-backoff";
pub(crate) const MULTIPLIER: &str = "exponential-backoff-multiplier";
const DECORRELATED: &str = "decorrelated-backoff";
const RANGE: &str = "wait-range";
const CYCLE: &str = "wait-cycle";
pub(crate) const RANDOMIZED: &str = "enable-randomized-wait";
pub(crate) const FACTOR: &str = "randomized-wait-factor";
const JITTER: &str = "jitter";
const FULL_JITTER: &str = "full-jitter";
const WHOLE: &str = "whole-milliseconds";

const DEFAULT_MULTIPLIER: f64 = 2.0;
const DEFAULT_FACTOR: f64 = 0.5;

/// Settings that have a backoff.
pub(super) trait HasBackoff {
    /// The key of the first wait.
    const WAIT: &'static str;
    const CAP: &'static str;
    /// The setter of the backoff.
    const SETTER: &'static str;

    fn waits(&self) -> Backoff;
}

pub(super) const fn keys<S: HasBackoff>() -> [Key<S>; 11] {
    [
        Key::new(EXPONENTIAL, Flag)
            .doc(
                "Whether each wait is a multiple of the one before; twice unless the multiplier \
                 is set.",
            )
            .show(|it: &S| {
                shown(matches!(
                    it.waits().get_shape(),
                    BackoffShape::Exponential(_)
                ))
            }),
        Key::new(MULTIPLIER, Number)
            .doc("The multiple of an exponential backoff, which setting it turns on.")
            .setter(S::SETTER)
            .rule(POSITIVE)
            .show(|it: &S| match it.waits().get_shape() {
                BackoffShape::Exponential(factor) => shown(factor),
                _ => None,
            }),
        Key::new(S::CAP, Type::Duration)
            .doc("The longest wait, jitter included.")
            .none_word("none")
            .show(|it: &S| shown(it.waits().get_max())),
        Key::new(RANDOMIZED, Flag)
            .doc(
                "Whether each wait varies at random by a fraction of itself; half unless the \
                 factor is set.",
            )
            .show(|it: &S| shown(matches!(it.waits().get_jitter(), Some(Jitter::Fraction(_))))),
        Key::new(FACTOR, Number)
            .doc(
                "The fraction by which a wait varies either way. Setting it turns the variation \
                 on.",
            )
            .rule(FRACTION)
            .show(|it: &S| match it.waits().get_jitter()? {
                Jitter::Fraction(fraction) => shown(fraction),
                _ => None,
            }),
        Key::new(JITTER, Type::Duration)
            .doc("Varies each wait by up to this long, either way.")
            .conflicts(&[FACTOR, FULL_JITTER])
            .show(|it: &S| match it.waits().get_jitter()? {
                Jitter::Spread(spread) => shown(spread),
                _ => None,
            }),
        Key::new(FULL_JITTER, Flag)
            .doc("Waits anything from zero to the wait.")
            .conflicts(&[FACTOR])
            .show(|it: &S| if_on(it.waits().get_jitter() == Some(Jitter::Full))),
        Key::new(DECORRELATED, Flag)
            .doc("Waits between the first wait and three times the one before.")
            .conflicts(&[MULTIPLIER, RANGE, CYCLE])
            .show(|it: &S| if_on(it.waits().get_shape() == BackoffShape::Decorrelated)),
        Key::new(RANGE, List(&Type::Duration))
            .doc("The shortest and the longest of a random wait.")
            .setter(S::SETTER)
            .conflicts(const { &[S::WAIT] })
            .show(|it: &S| match it.waits().get_shape() {
                BackoffShape::Range(shortest, longest) => shown(vec![shortest, longest]),
                _ => None,
            }),
        Key::new(CYCLE, List(&Type::Duration))
            .doc("Waits that are taken in turn, starting again after the last.")
            .setter(S::SETTER)
            .conflicts(const { &[S::WAIT, RANGE] })
            .show(|it: &S| match it.waits().get_shape() {
                BackoffShape::Cycle(waits) => shown(waits),
                _ => None,
            }),
        Key::new(WHOLE, Flag)
            .doc("Rounds each exponential step down to whole milliseconds, as Resilience4j does.")
            .show(|it: &S| if_on(it.waits().get_whole_milliseconds())),
    ]
}

fn if_on(is_on: bool) -> Option<SettingValue> {
    is_on.then_some(SettingValue::Flag(true))
}

/// The first wait, unless the backoff names its own.
pub(super) fn first_wait(settings: &impl HasBackoff, wait: Duration) -> Option<SettingValue> {
    match settings.waits().get_shape() {
        BackoffShape::Range(..) | BackoffShape::Cycle(_) | BackoffShape::Custom => None,
        _ => shown(wait),
    }
}

/// The settings' backoff, changed by the keys that are set.
pub(super) fn combine<S: HasBackoff>(
    settings: &S,
    block: &Block,
    diagnostics: &mut Diagnostics,
) -> Backoff {
    let base = settings.waits();
    let (mut backoff, jitter) = match own_waits(block, diagnostics) {
        Some(backoff) => (backoff, jitter(block, None)),
        None => (growth(block, &base), jitter(block, base.get_jitter())),
    };
    let inherited_cap = base
        .get_max()
        .filter(|_| !block.has(RANGE) && !block.has(CYCLE));
    if let Some(cap) = block.get(S::CAP).unwrap_or(inherited_cap) {
        backoff = backoff.max(cap);
    }
    if block.get(WHOLE).unwrap_or(base.get_whole_milliseconds()) {
        backoff = backoff.whole_milliseconds();
    }
    jitter.into_iter().fold(backoff, Backoff::jitter)
}

fn own_waits(block: &Block, diagnostics: &mut Diagnostics) -> Option<Backoff> {
    match block.get::<Vec<Duration>>(RANGE).as_deref() {
        Some(&[shortest, longest]) => return Some(Backoff::range(shortest, longest)),
        Some(_) => {
            let message =
                format_args!("`{RANGE}` must be two durations, the shortest and the longest");
            diagnostics.error(block.place(RANGE), message);
        }
        None => {}
    }
    let cycle = block.get::<Vec<Duration>>(CYCLE).map(Backoff::cycle);
    cycle.or_else(|| block.is_on(DECORRELATED).then(Backoff::decorrelated))
}

fn growth(block: &Block, base: &Backoff) -> Backoff {
    let multiplier = block.get(MULTIPLIER).or(match base.get_shape() {
        BackoffShape::Exponential(factor) => Some(factor),
        _ => None,
    });
    match block.get(EXPONENTIAL).unwrap_or(multiplier.is_some()) {
        true => Backoff::exponential(multiplier.unwrap_or(DEFAULT_MULTIPLIER)),
        false => Backoff::fixed(),
    }
}

fn jitter(block: &Block, base: Option<Jitter>) -> Option<Jitter> {
    let factor = block.get(FACTOR).map(Jitter::Fraction).or(base);
    let randomized = match block.get(RANDOMIZED) {
        Some(true) => factor.or(Some(Jitter::Fraction(DEFAULT_FACTOR))),
        Some(false) => None,
        None => factor,
    };
    let full = block.is_on(FULL_JITTER).then_some(Jitter::Full);
    block
        .get(JITTER)
        .map(Jitter::Spread)
        .or(full)
        .or(randomized)
}
