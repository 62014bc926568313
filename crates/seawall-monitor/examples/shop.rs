//! A service with made-up traffic and trouble, to look at the dashboard with.
//!
//! ```sh
//! cargo run -p seawall-monitor --example shop [PORT] [MORE_PIPELINES]
//! ```

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use seawall::{AdaptiveLimit, Bulkhead, Pipeline, PipelineSettings, RateLimiter, Registry, Stage};
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::Routes;
use tokio::net::TcpListener;
use tokio::time::sleep;

/// Its troubles come round again after this many seconds.
const CYCLE: f64 = 60.0;

#[derive(Clone, Copy)]
struct Dependency {
    calls_a_second: f64,
    millis: f64,
    /// The share of requests that fail at this second of the cycle.
    failures: fn(f64) -> f64,
}

fn dependency(calls_a_second: f64, millis: f64, failures: fn(f64) -> f64) -> Dependency {
    Dependency {
        calls_a_second,
        millis,
        failures,
    }
}

fn standard_with(stage: impl Into<Stage>) -> PipelineSettings {
    PipelineSettings::standard().insert(3, stage)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1).map(|text| text.parse::<u16>());
    let port = arguments.next().unwrap_or(Ok(8080))?;
    let more = arguments.next().unwrap_or(Ok(0))?;

    let slots = |count| standard_with(Bulkhead::builder().max_concurrent_calls(count));
    let registry = Registry::builder()
        .defaults(PipelineSettings::standard())
        .pipeline("payments", slots(40))
        .pipeline("database", slots(10))
        .pipeline("inventory", slots(16))
        .pipeline("search", standard_with(AdaptiveLimit::builder()))
        .pipeline(
            "sms",
            standard_with(RateLimiter::builder().limit(40).smooth_burst(20)),
        )
        .pipeline("shipping", standard_with(RateLimiter::builder().limit(100)))
        .build()?;
    let monitor = Monitor::builder()
        .label("application", "shop")
        // Its errors are made up, and hold no secret.
        .error_messages(true)
        .build(&registry)?;

    let named = [
        (
            "payments",
            dependency(120.0, 90.0, |second| {
                ((second - 25.0) / 22.0).clamp(0.0, 1.0)
            }),
        ),
        (
            "recommendations",
            dependency(90.0, 45.0, |second| (second / 170.0).max(0.1)),
        ),
        (
            "inventory",
            dependency(110.0, 35.0, |second| {
                f64::from((12.0..22.0).contains(&second))
            }),
        ),
        ("sms", dependency(42.0, 140.0, |_| 0.0)),
        ("database", dependency(180.0, 4.0, |_| 0.0)),
        ("search", dependency(70.0, 24.0, |_| 0.002)),
        ("sessions", dependency(150.0, 1.0, |_| 0.0)),
        ("shipping", dependency(45.0, 210.0, |_| 0.01)),
    ];
    for (name, dependency) in named {
        tokio::spawn(keep_calling(registry.pipeline(name)?, dependency));
    }
    for number in 1..=more {
        let failures = if number % 97 == 0 { |_| 0.6 } else { |_| 0.0 };
        let partner = dependency(3.0, 10.0 + 200.0 * fastrand::f64(), failures);
        tokio::spawn(keep_calling(
            registry.pipeline(&format!("partner-{number:03}"))?,
            partner,
        ));
    }

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("The dashboard is at http://{}/", listener.local_addr()?);
    let app = axum::Router::new().merge(Routes::all(monitor).dashboard_at_root());
    Ok(axum::serve(listener, app).await?)
}

async fn keep_calling(pipeline: Pipeline, dependency: Dependency) {
    let (started, phase) = (Instant::now(), fastrand::f64() * CYCLE);
    let mut due = 0.0;
    loop {
        let swell =
            1.0 + 0.15 * ((due + phase) / 7.0_f64).sin() + 0.06 * ((due + phase) / 1.3).sin();
        due += (0.5 + fastrand::f64()) / (dependency.calls_a_second * swell);
        sleep(Duration::from_secs_f64(due).saturating_sub(started.elapsed())).await;
        let pipeline = pipeline.clone();
        tokio::spawn(async move { pipeline.run(|| request(dependency, due % CYCLE)).await });
    }
}

async fn request(dependency: Dependency, second: f64) -> Result<(), &'static str> {
    let failures = (dependency.failures)(second);
    let tail = 0.6 - 0.5 * (1.0 - fastrand::f64()).ln();
    sleep(Duration::from_secs_f64(
        dependency.millis / 1000.0 * tail * (1.0 + failures),
    ))
    .await;
    match fastrand::f64() < failures {
        true => Err(["503 Service Unavailable", "connection reset by peer"][fastrand::usize(..2)]),
        false => Ok(()),
    }
}
