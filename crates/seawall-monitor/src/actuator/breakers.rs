//! A breaker's details, and the command that changes its state.

use std::collections::BTreeMap;

use seawall::{BreakerState, CircuitBreaker, CircuitBreakerMetrics};
use serde_json::{Value, json};

use super::RequestError;
use crate::Monitor;
use crate::inventory::{Inventory, each};
use crate::meters::state_label;

pub fn all(inventory: &Inventory) -> BTreeMap<&str, Value> {
    each!(inventory, CircuitBreaker)
        .map(|(named, breaker)| (&*named.name, details(breaker, &breaker.metrics())))
        .collect()
}

pub fn details(breaker: &CircuitBreaker, metrics: &CircuitBreakerMetrics) -> Value {
    let settings = breaker.settings();
    let threshold = match settings.get_failure_threshold() {
        Some((failures, calls)) => f64::from(failures) * 100.0 / f64::from(calls),
        None => settings.get_failure_rate(),
    };
    json!({
        "failureRate": percent(metrics.failure_rate.unwrap_or(-1.0)),
        "slowCallRate": percent(metrics.slow_call_rate.unwrap_or(-1.0)),
        "failureRateThreshold": percent(threshold),
        "slowCallRateThreshold": percent(settings.get_slow_call_rate()),
        "bufferedCalls": metrics.window_calls,
        "failedCalls": metrics.window_failed,
        "slowCalls": metrics.window_slow,
        "slowFailedCalls": metrics.window_slow_failed,
        "notPermittedCalls": metrics.recently_rejected,
        "state": state_name(metrics.state),
    })
}

pub fn state_name(state: BreakerState) -> String {
    state_label(state).to_ascii_uppercase()
}

/// As Java prints a `float`: the fewest digits, always a point, and an exponent below a thousandth.
fn percent(rate: f64) -> String {
    let rate = rate as f32;
    match format!("{rate:E}").split_once('E') {
        Some((digits, exponent)) if 0.0 < rate && rate < 1e-3 => {
            let point = if digits.contains('.') { "" } else { ".0" };
            format!("{digits}{point}E{exponent}%")
        }
        _ => format!("{rate:?}%"),
    }
}

impl Monitor {
    pub(crate) fn change_state(&self, name: &str, command: &Value) -> Result<Value, RequestError> {
        let word = command["updateState"].as_str().map(str::to_ascii_uppercase);
        let state = match word.as_deref() {
            Some("CLOSE") => BreakerState::Closed,
            Some("FORCE_OPEN") => BreakerState::ForcedOpen,
            Some("DISABLE") => BreakerState::Disabled,
            _ => {
                return Err(RequestError::Malformed(
                    "updateState must be CLOSE, FORCE_OPEN or DISABLE".into(),
                ));
            }
        };
        let inventory = self.inventory_including(name);
        let found = each!(inventory, CircuitBreaker).find(|(named, _)| *named.name == *name);
        let (_, breaker) =
            found.ok_or(RequestError::NotFound("no circuit breaker has this name"))?;
        breaker.transition_to(state);
        Ok(json!({
            "circuitBreakerName": name,
            "currentState": state_name(breaker.state()),
            "message": format!("{name} state has been changed successfully"),
        }))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn rates_print_as_in_java() {
        let printed = [-1.0, 0.0, 100.0 / 3.0, 100.0, 0.001, 0.0005, 0.000_25].map(super::percent);
        let java = [
            "-1.0%",
            "0.0%",
            "33.333332%",
            "100.0%",
            "0.001%",
            "5.0E-4%",
            "2.5E-4%",
        ];
        assert_eq!(printed, java);
    }
}
