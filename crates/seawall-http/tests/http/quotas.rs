//! Providers' hints and quotas, and how far one request's 429 reaches.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::Request;
use axum::routing::get;
use http::{HeaderMap, Method, StatusCode};
use seawall::{
    Bulkhead, Limit, Pipeline, PipelineSettings, RateLimiter, Reason, TestClock, Usage, Verdict,
};
use seawall_http::reqwest_0_13::client_with;
use seawall_http::reqwest_0_13::reqwest_middleware::ClientWithMiddleware;
use seawall_http::{Overrides, Rules, ServerLayer, rejection};

use crate::support::*;

type Lines<'a> = &'a [(&'static str, &'a str)];

/// 1,700,000,000 seconds after 1970.
const DATE: (&str, &str) = ("date", "Tue, 14 Nov 2023 22:13:20 GMT");

fn headers(lines: Lines<'_>) -> HeaderMap {
    let parse =
        |&(name, value): &(&'static str, &str)| (name.parse().unwrap(), value.parse().unwrap());
    lines.iter().chain([&DATE]).map(parse).collect()
}

fn judge(method: Method, status: u16, lines: Lines<'_>) -> Verdict {
    let rules = Rules::default();
    (rules.classifier(&method, "/", &HeaderMap::new()))
        .response(StatusCode::from_u16(status).unwrap(), &headers(lines))
}

fn client(rig: &Rig) -> ClientWithMiddleware {
    crate::support::install_tls();
    client_with(rig.layer(), reqwest::Client::builder().no_proxy()).unwrap()
}

fn standard() -> Rig {
    Rig::of(PipelineSettings::standard())
}

/// Each dialect's way of saying that nothing is left for six seconds.
const SPENT: [Lines<'static>; 11] = [
    &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "6")],
    &[
        ("x-ratelimit-remaining", "0"),
        ("x-ratelimit-reset", "1700000006"),
        ("x-ratelimit-limit", "30, 30;w=6"),
    ],
    &[
        ("x-ratelimit-remaining", "0"),
        ("x-ratelimit-reset", "1700000006000"),
    ],
    &[
        ("x-ratelimit-remaining", "0"),
        ("x-ratelimit-reset", "1700000099.5"),
        ("x-ratelimit-reset-after", "6.000"),
    ],
    &[
        ("x-rate-limit-remaining", "0"),
        ("x-rate-limit-reset", "1700000006"),
    ],
    &[("ratelimit-remaining", "0"), ("ratelimit-reset", "6")],
    &[
        ("x-ratelimit-remaining-requests", "9"),
        ("x-ratelimit-reset-requests", "6m0s"),
        ("x-ratelimit-remaining-tokens", "0"),
        ("x-ratelimit-reset-tokens", "5.5s500ms"),
    ],
    &[
        ("anthropic-ratelimit-output-tokens-remaining", "0"),
        (
            "anthropic-ratelimit-output-tokens-reset",
            "2023-11-14T22:13:26Z",
        ),
    ],
    &[
        ("ratelimit", "\"day\";r=50;t=3000, \"a,b\";r=0;t=6"),
        ("ratelimit-policy", "\"a,b\";q=10;w=60"),
    ],
    &[
        ("ratelimit", "\"day\";a=50;w=3000"),
        ("ratelimit", "\"burst\";a=0;w=6"),
    ],
    &[("ratelimit", "limit=100, remaining=0, reset=6")],
];

#[test]
fn a_wait_is_read_in_every_dialect() {
    let asked: [(Lines<'_>, u64); 5] = [
        (&[("retry-after-ms", "1500"), ("retry-after", "2")], 1500),
        (&[("x-ms-retry-after-ms", "250")], 250),
        (&[("retry-after-ms", "soon"), ("retry-after", "2.25")], 2250),
        (&[("retry-after", "1"), ("x-ratelimit-reset", "60")], 1000),
        (&[("x-ratelimit-reset-requests", "1m30s")], 90_000),
    ];
    for (lines, millis) in asked.into_iter().chain(SPENT.map(|lines| (lines, 6000))) {
        assert_eq!(
            judge(Method::GET, 429, lines).retry_after(),
            Some(ms(millis)),
            "{lines:?}"
        );
    }
}

#[test]
fn junk_and_cached_counts_give_no_wait() {
    let junk: [Lines<'_>; 5] = [
        &[("retry-after", "1e3"), ("retry-after-ms", "-5")],
        &[("retry-after", "NaN"), ("x-ratelimit-reset", "tomorrow")],
        &[("ratelimit", "\"open;r=0;t=6")],
        &[("ratelimit", "\"a\";r=0;t=-6")],
        &[("ratelimit", "\"a\";r=0;t=6"), ("age", "30")],
    ];
    for lines in junk {
        assert_eq!(
            judge(Method::GET, 429, lines).retry_after(),
            None,
            "{lines:?}"
        );
    }
}

#[test]
fn statuses_mean_what_their_providers_mean_by_them() {
    let overloaded = judge(Method::GET, 529, &[]);
    assert!(overloaded.is_failure() && overloaded.is_retryable());
    let unavailable = judge(
        Method::GET,
        503,
        &[
            ("x-ratelimit-remaining", "0"),
            ("x-ratelimit-reset", "3600"),
        ],
    );
    assert_eq!(
        (unavailable.is_retryable(), unavailable.retry_after()),
        (true, None)
    );

    for lines in [SPENT[1], &[("retry-after", "6")]] {
        let limited = judge(Method::GET, 403, lines);
        assert_eq!(
            (limited.kind(), limited.status(), limited.retry_after()),
            (Some("http-429"), Some(403), Some(secs(6)))
        );
        assert!(limited.is_retryable() && !limited.is_success());
    }
    assert!(
        judge(
            Method::GET,
            403,
            &[("x-ratelimit-remaining", "7"), ("x-ratelimit-reset", "6")]
        )
        .is_success()
    );

    for name in ["x-should-retry", "stripe-should-retry"] {
        assert!(judge(Method::GET, 500, &[(name, "true")]).is_retryable());
        assert!(!judge(Method::GET, 503, &[(name, "false")]).is_retryable());
        assert!(!judge(Method::POST, 500, &[(name, "true")]).is_retryable());
        assert!(!judge(Method::GET, 200, &[(name, "true")]).is_retryable());
    }
}

#[tokio::test]
async fn a_success_that_says_nothing_is_left_delays_the_next_request() {
    for lines in SPENT {
        let head: String = lines
            .iter()
            .chain([&DATE])
            .map(|(name, value)| format!("\r\n{name}: {value}"))
            .collect();
        let (rig, server) = (
            standard(),
            Server::start([answer(&format!("200 OK{head}"), ""), ok()]),
        );
        for _ in 0..2 {
            soon(client(&rig).get(&server.url).send()).await.unwrap();
        }
        assert_eq!(rig.clock.elapsed(), secs(6), "{lines:?}");
    }
}

#[tokio::test]
async fn a_429_for_one_tenant_or_route_spares_the_rest() {
    let refused = Arc::new(AtomicU32::new(0));
    let count = Arc::clone(&refused);
    let provider = axum::Router::new().fallback(async move |request: Request| {
        let is_limited = request.headers().values().any(|it| it == "Bearer limited")
            || request.uri().path().starts_with("/v1/search");
        count.fetch_add(is_limited.into(), SeqCst);
        let status = if is_limited {
            StatusCode::TOO_MANY_REQUESTS
        } else {
            StatusCode::OK
        };
        (status, [("retry-after", "3600")])
    });
    let (url, rig) = (serve(provider).await, standard());
    let (client, events) = (client(&rig), rig.pipeline.events().buffer(10_000));
    for number in 0..50 {
        let ask = |path: &str, name, key| {
            client
                .get(format!("{url}/v1/{path}/{number}"))
                .header(name, key)
                .send()
        };
        for limited in [
            ask("items", "authorization", "Bearer limited"),
            ask("items", "x-api-key", "Bearer limited"),
            ask("search", "authorization", "Bearer good"),
        ] {
            match soon(limited).await {
                Ok(response) => assert_eq!(response.status(), 429),
                Err(error) => assert_eq!(rejection(&error).unwrap().reason(), Reason::RateLimited),
            }
        }
        assert_eq!(
            soon(ask("items", "authorization", "Bearer good"))
                .await
                .unwrap()
                .status(),
            200
        );
    }
    // It takes three refusals to learn how far a limit reaches. Both headers hold the same credential.
    assert_eq!(refused.load(SeqCst), 2 * 3);
    assert!(!format!("{:?}", events.drain()).contains("Bearer"));
}

#[tokio::test]
async fn a_client_paces_itself_by_the_providers_headers() {
    let (clock, used) = (TestClock::sleepless(), Arc::new(Mutex::new([0_u64; 8])));
    let (time, counts) = (clock.clone(), Arc::clone(&used));
    let provider = axum::Router::new().fallback(async move || {
        let (now, mut counts) = (time.elapsed().as_secs(), counts.lock().unwrap());
        let count = &mut counts[now as usize / 10];
        *count += 1;
        let status = if *count > 100 {
            StatusCode::TOO_MANY_REQUESTS
        } else {
            StatusCode::OK
        };
        (
            status,
            [
                ("x-ratelimit-remaining", 100_u64.saturating_sub(*count)),
                ("x-ratelimit-reset", 10 - now % 10),
            ],
        )
    });
    let (url, rig) = (
        serve(provider).await,
        Rig::on(clock, PipelineSettings::standard()),
    );
    let client = client(&rig);
    for number in 0.. {
        soon(client.get(format!("{url}/items/{number}")).send())
            .await
            .unwrap();
        rig.clock.advance(ms(33));
        if rig.clock.elapsed() >= secs(50) {
            break;
        }
    }
    assert_eq!(used.lock().unwrap()[..5], [100; 5]);
}

#[tokio::test]
async fn two_services_pace_each_other() {
    let (periodic, smooth) = (
        Limit::new(10, ms(500)),
        Limit::new(20, secs(1)).smooth_burst(3),
    );
    for (limit, policy, state) in [
        (
            periodic,
            "\"500ms\";q=10;w=1",
            "\"500ms\";r=9;t=1;seawall-ms=500",
        ),
        (
            smooth,
            "\"1000ms\";q=3;w=1",
            "\"1000ms\";r=2;t=1;seawall-ms=50;seawall-smooth",
        ),
    ] {
        let rig = standard();
        let admission = PipelineSettings::standard().stage(RateLimiter::builder().limits([limit]));
        let admission = admission.build_with_clock("api", &rig.clock).unwrap();
        let url = serve(
            axum::Router::new()
                .route("/", get("tea"))
                .layer(ServerLayer::new(admission.clone())),
        )
        .await;
        let client = client(&rig);
        let first = soon(client.get(&url).send()).await.unwrap();
        assert_eq!(
            [
                &first.headers()["ratelimit-policy"],
                &first.headers()["ratelimit"]
            ],
            [policy, state]
        );
        for _ in 0..100 {
            assert_eq!(soon(client.get(&url).send()).await.unwrap().status(), 200);
        }
        assert_eq!(admission.rate_limiter().unwrap().metrics().rejected, 0);
        assert!(rig.clock.elapsed() <= ms(5600), "{:?}", rig.clock.elapsed());
    }
}

#[tokio::test]
async fn neither_a_servers_shedding_nor_its_handlers_429_pauses_anyone_else() {
    let rig = standard();
    let full = Pipeline::builder()
        .stage(Bulkhead::builder().max_concurrent_calls(0))
        .build("api")
        .unwrap();
    let url = serve(
        axum::Router::new()
            .route("/", get("tea"))
            .layer(ServerLayer::new(full)),
    )
    .await;
    assert_eq!(
        soon(client(&rig).post(&url).send()).await.unwrap().status(),
        429
    );
    assert_eq!(rig.pipeline.pacer().unwrap().metrics().paused_scopes, 0);

    let refuse = get(async || (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]));
    let url = serve(
        axum::Router::new()
            .route("/", refuse)
            .layer(ServerLayer::new(rig.pipeline.clone())),
    )
    .await;
    for _ in 0..5 {
        let response = soon(client(&Rig::of(Pipeline::builder())).get(&url).send())
            .await
            .unwrap();
        assert_eq!(response.headers()["retry-after"], "3600");
    }
    assert_eq!(rig.pipeline.pacer().unwrap().metrics().rejected, 0);
}

#[tokio::test]
async fn a_request_takes_its_tokens_only_if_it_is_sent_and_is_settled_afterwards() {
    let tokens = Limit::new(10_000, Duration::from_secs(60)).unit("tokens");
    let rig = Rig::of(Rig::stages().stage(RateLimiter::builder().limits([tokens])));
    let (server, closed, usage) = (
        Server::start([ok()]),
        ClosedPort::new(),
        Usage::estimate("tokens", 4000),
    );
    let send = |url: String| {
        client(&rig)
            .post(url)
            .with_extension(Overrides::default().usage(&usage))
            .send()
    };
    let left = || rig.pipeline.rate_limiter().unwrap().metrics().available;

    soon(send(closed.url())).await.unwrap_err();
    assert_eq!(left(), 10_000);
    soon(send(server.url.clone())).await.unwrap();
    assert_eq!(left(), 6000);
    usage.settle("tokens", 1000);
    assert_eq!(left(), 9000);
}
