//! What is shown on standard error while the drill runs.

use std::fmt::{Display, Write};
use std::sync::Arc;
use std::time::Duration;

use console::{Style, style};
use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use seawall::{BreakerState, Event, EventKind, Subscription};

use super::Drill;
use super::client::Client;
use super::outage::{Outage, Phase};
use crate::output;

const TEMPLATE: &str = "{elapsed:>7} {bar:16.cyan/dim} {pos}/{len}  {status}";
const REDRAW_EVERY: Duration = Duration::from_millis(100);
/// How many times a terminal that cannot draw a bar gets the status.
const STATUS_LINES: u64 = 5;

pub struct Progress<'a> {
    drill: &'a Drill,
    bar: ProgressBar,
    _transitions: Vec<Subscription>,
}

impl<'a> Progress<'a> {
    pub fn new(drill: &'a Drill) -> Self {
        let clients = drill.clients.clone();
        let write_status = move |_: &ProgressState, line: &mut dyn Write| {
            let _ = line.write_str(&status(&clients));
        };
        let look = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let bar = ProgressBar::new(drill.schedule.calls.into())
            .with_style(look.with_key("status", write_status))
            .with_finish(ProgressFinish::AndClear);

        let breakers =
            (drill.clients.iter()).filter_map(|client| client.pipeline.circuit_breaker());
        let transitions = breakers.map(|breaker| {
            let bar = bar.clone();
            (breaker.events().notable()).subscribe(move |event| log_transition(&bar, event))
        });
        Self {
            drill,
            _transitions: transitions.collect(),
            bar,
        }
    }

    pub fn introduce(&self) {
        output::note(format_args!("{}\n", self.drill.introduction));
        self.bar.enable_steady_tick(REDRAW_EVERY);
    }

    pub fn announce(&self, outage: &Outage, phase: Phase) {
        log(&self.bar, style(outage.describe(phase)).for_stderr().bold());
    }

    pub fn count_call(&self) {
        self.bar.inc(1);
        let (started, all) = (self.bar.position(), u64::from(self.drill.schedule.calls));
        if output::needs_lines_for(&self.bar) && started.is_multiple_of(all.div_ceil(STATUS_LINES))
        {
            let status = status(&self.drill.clients);
            log(&self.bar, format_args!("call {started}/{all}, {status}"));
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        output::note("");
    }
}

fn status(clients: &[Arc<Client>]) -> String {
    if let [client] = clients {
        let figures = client.figures();
        let (succeeded, failed, rejected) = (figures.succeeded, figures.failed, figures.rejected);
        return format!("{succeeded} succeeded, {failed} failed, {rejected} rejected");
    }
    let waiting = clients.iter().map(|client| {
        let calls = client.figures().waiting;
        format!("{} {calls}", client.name())
    });
    format!("waiting: {}", waiting.collect::<Vec<_>>().join(", "))
}

fn log_transition(bar: &ProgressBar, event: &Event) {
    if let EventKind::StateChanged { to, .. } = event.kind() {
        let colour = match to {
            BreakerState::Closed => Style::new().green(),
            BreakerState::HalfOpen => Style::new().yellow(),
            _ => Style::new().red(),
        };
        log(bar, colour.for_stderr().apply_to(event));
    }
}

fn log(bar: &ProgressBar, line: impl Display) {
    let seconds = bar.elapsed().as_secs_f64();
    bar.suspend(|| output::note(format_args!("{seconds:5.1} s  {line}")));
}
