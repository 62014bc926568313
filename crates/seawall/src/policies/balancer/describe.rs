//! What it tells the tools that show and check pipelines.

use super::{Balancer, BalancerSettings, EndpointMetrics};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, Figure, PolicyStatus};

/// How many endpoints have series and rows of their own.
const MOST_SHOWN: usize = 50;

impl Describe for Balancer {
    type Settings = BalancerSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings.listed()
    }

    /// It moves on only from an endpoint that has got no request.
    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    /// The time that it takes to find an endpoint unreachable is left out.
    fn worst_case(_: &Self::Settings, inside: Bound, _: Explain<'_>) -> Bound {
        inside
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        let (mut endpoints, is_usable) =
            (now.endpoints, |it: &EndpointMetrics| it.state.is_usable());
        let (all, usable) = (
            endpoints.len() as u32,
            endpoints.iter().filter(|it| is_usable(it)).count() as u32,
        );
        if endpoints.len() > MOST_SHOWN {
            endpoints.sort_by_key(is_usable);
            endpoints.truncate(MOST_SHOWN);
        }
        let help = "The endpoints that are in service, and those that are out of it.";
        let mut figures = vec![
            Figure::gauge("balancer.endpoints", usable, help).labelled("state", "in"),
            Figure::gauge("balancer.endpoints", all - usable, help).labelled("state", "out"),
            Figure::counter(
                "balancer.moves",
                now.moves,
                "Attempts that moved on from an endpoint that could not be reached.",
            ),
        ];
        figures.extend(endpoints.iter().flat_map(figures_of));
        PolicyStatus {
            summary: format!("{usable} of {all} endpoints in service"),
            notice: (usable < all).then_some("an endpoint is out"),
            figures,
            endpoints,
            ..PolicyStatus::default()
        }
    }
}

fn figures_of(it: &EndpointMetrics) -> [Figure; 6] {
    let latency = it.latency.unwrap_or_default().as_secs_f64();
    [
        Figure::gauge(
            "endpoint.up",
            it.state.is_usable(),
            "Whether an endpoint is in service.",
        ),
        Figure::gauge(
            "endpoint.running.attempts",
            it.running,
            "The attempts that an endpoint has now.",
        ),
        Figure::gauge(
            "endpoint.latency.seconds",
            latency,
            "How long the balancer expects an endpoint to take.",
        ),
        Figure::counter(
            "endpoint.attempts",
            it.attempts,
            "The attempts that were sent to an endpoint.",
        ),
        Figure::counter(
            "endpoint.failures",
            it.failures,
            "Those of them that failed or were refused.",
        ),
        Figure::counter(
            "endpoint.ejections",
            it.ejections,
            "How often an endpoint was taken out of service.",
        ),
    ]
    .map(|figure| figure.labelled("endpoint", it.endpoint.to_string()))
}
