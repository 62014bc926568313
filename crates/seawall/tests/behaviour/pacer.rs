//! The standard pipeline in front of a provider that says when to come back, and what is left.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures::future::join_all;
use seawall::{Allowance, Attempt, Pipeline, PipelineSettings, Reason, Scope, TestClock, Verdict};

use crate::support::*;

struct Client {
    clock: TestClock,
    pipeline: Pipeline,
    /// When each request arrived, and whether it was served.
    requests: RefCell<Vec<(Duration, bool)>>,
}

/// The wait that the provider asks for, if it refuses.
type Ruling = Option<Duration>;

impl Client {
    fn new() -> Self {
        let clock = TestClock::manual();
        let pipeline = PipelineSettings::standard()
            .build_with_clock("partner", &clock)
            .unwrap();
        Self {
            clock,
            pipeline,
            requests: RefCell::default(),
        }
    }

    async fn call(&self, scope: Option<Scope>, provider: impl Fn(&Attempt) -> Ruling) -> bool {
        self.call_taking(ms(20), scope, provider).await
    }

    async fn call_taking(
        &self,
        latency: Duration,
        scope: Option<Scope>,
        provider: impl Fn(&Attempt) -> Ruling,
    ) -> bool {
        let request = async |attempt| {
            let (ruling, allowance) = (provider(&attempt), SAID.take());
            self.requests
                .borrow_mut()
                .push((self.clock.elapsed(), ruling.is_none()));
            self.clock
                .sleep(if ruling.is_none() { latency } else { ms(20) })
                .await;
            allowance.into_iter().for_each(|it| attempt.report(it));
            Ok::<_, Trouble>(ruling)
        };
        let call = self.pipeline.prepare(request).repeatable(true);
        let mut call = call.classify(|result| {
            Some(Verdict::try_again().with_retry_after((*result.as_ref().ok()?)?))
        });
        if let Some(scope) = scope {
            call = call.scope(scope);
        }
        matches!(call.run().await, Ok(None))
    }

    fn refusing_until(&self, end: Duration) -> impl Fn(&Attempt) -> Ruling {
        move |_| {
            end.checked_sub(self.clock.elapsed())
                .filter(|it| !it.is_zero())
        }
    }

    fn count(&self, is_served: bool) -> usize {
        self.requests
            .borrow()
            .iter()
            .filter(|it| it.1 == is_served)
            .count()
    }

    /// Each caller makes its next call a moment after its last has ended.
    fn keep_calling(&self, callers: u32, pause: Duration, end: Duration, call: impl AsyncFn(u32)) {
        let numbers = Cell::new(0);
        self.clock.block_on(join_all((0..callers).map(async |_| {
            while self.clock.elapsed() < end {
                call(numbers.replace(numbers.get() + 1)).await;
                self.clock.sleep(pause).await;
            }
        })));
    }
}

thread_local! {
    /// What the provider puts into the answer that it is making.
    static SAID: Cell<Option<Allowance>> = const { Cell::new(None) };
}

/// Allows `limit` requests in each period, and gives times in whole seconds.
struct Windows {
    limit: u64,
    period: u64,
    used: Cell<(u64, u64)>,
}

impl Windows {
    fn new(limit: u64, period: u64) -> Self {
        Self {
            limit,
            period,
            used: Cell::default(),
        }
    }

    fn rule(&self, now: Duration) -> Ruling {
        let window = now.as_secs() / self.period;
        let used = Some(self.used.get())
            .filter(|it| it.0 == window)
            .map_or(0, |it| it.1);
        self.used.set((window, used + 1));
        let resets_in = secs((window + 1) * self.period - now.as_secs());
        SAID.set(Some(
            Allowance::new(self.limit.saturating_sub(used + 1), resets_in).limit(self.limit),
        ));
        (used >= self.limit).then_some(resets_in)
    }
}

fn route(owner: &str, path: &str) -> Option<Scope> {
    Some(path.split('/').fold(Scope::new(owner), Scope::within))
}

const SCOPES: [fn(u32) -> Option<Scope>; 3] = [
    |_| route("key", "items"),
    |number| route("key", &format!("items/{number}")),
    |_| None,
];

#[test]
fn one_429_pauses_every_caller() {
    for scope in SCOPES {
        let client = Client::new();
        let call = async |number| {
            client
                .call(scope(number), client.refusing_until(secs(5)))
                .await
        };
        let served = play(&client.clock, 25, 2, call);
        assert!(
            served.iter().all(|it| *it) && client.count(false) <= 1 + 3,
            "{}",
            client.count(false)
        );
        let requests = client.requests.borrow();
        let returns = Vec::from_iter(requests.iter().filter(|it| it.1).map(|it| it.0));
        assert!(
            returns.windows(20).all(|it| it[19] - it[0] > ms(100)),
            "{returns:?}"
        );
    }
}

#[test]
fn a_caller_who_cannot_wait_that_long_is_told_when_to_come_back() {
    let client = Client::new();
    let log = Log::of(client.pipeline.pacer().unwrap().events().notable());
    client
        .clock
        .block_on(client.call(route("key", "items"), |_| Some(secs(3600))));
    let error = client
        .pipeline
        .prepare(unreachable)
        .scope(route("key", "items").unwrap())
        .call()
        .unwrap_err();
    assert_eq!(
        (error.reason(), error.rejection().unwrap().retry_after()),
        (Some(Reason::RateLimited), Some(secs(3600)))
    );
    assert_eq!(
        log.phrases()[0],
        "holds calls back for 3600.0s, as the provider asked"
    );
    assert_eq!(client.pipeline.pacer().unwrap().metrics().paused_scopes, 1);
}

#[test]
fn a_429_for_one_tenant_or_route_spares_the_rest() {
    let cases: [fn(bool, u32) -> Option<Scope>; 5] = [
        |is_limited, _| route(if is_limited { "a" } else { "b" }, "items"),
        |is_limited, _| route("a", if is_limited { "search" } else { "items" }),
        |is_limited, number| {
            route(
                "a",
                &format!(
                    "v1/{}/{number}",
                    if is_limited { "search" } else { "items" }
                ),
            )
        },
        |is_limited, number| {
            route(
                "a",
                &format!(
                    "tenants/{}/items",
                    if is_limited { 0 } else { 1 + number % 7 }
                ),
            )
        },
        |_, _| None,
    ];
    for (case, scope) in cases.into_iter().enumerate() {
        let client = Client::new();
        let call = async |number| {
            let is_limited = number % 4 == 0;
            (
                is_limited,
                client
                    .call(scope(is_limited, number), |_| {
                        is_limited.then_some(secs(3600))
                    })
                    .await,
            )
        };
        let results = play(&client.clock, 40, 70, call);
        assert!(
            results
                .iter()
                .all(|(is_limited, is_served)| is_limited != is_served),
            "{case}"
        );
        assert!(
            case == 4 || client.count(false) <= 8,
            "{case}: {}",
            client.count(false)
        );
    }
}

#[test]
fn a_long_pause_ends_once_a_probe_is_served() {
    let client = Client::new();
    let provider = |_: &Attempt| (client.clock.elapsed() < secs(10)).then_some(secs(3600));
    let served = play(&client.clock, 10, 30, async |_| {
        client.call(route("key", "items"), provider).await
    });
    assert!(served[160..].iter().all(|it| *it));
    assert_eq!(client.count(false), 2);
}

#[test]
fn a_hint_on_a_failure_or_for_one_call_pauses_nobody() {
    for verdict in [
        Verdict::failure(),
        Verdict::try_again().for_this_call_only(),
    ] {
        let (client, scope) = (Client::new(), Scope::new("key"));
        let call = client.pipeline.prepare(succeed).scope(scope).once();
        call.classify(|_| Some(verdict.with_retry_after(secs(3600))))
            .call()
            .unwrap();
        assert!(client.pipeline.prepare(succeed).scope(scope).call().is_ok());
    }
}

#[test]
fn a_client_paces_itself_by_what_the_provider_says_is_left() {
    for scope in &SCOPES[..2] {
        for (limit, period, pause, latency) in [
            (100, 10, ms(650), ms(20)),
            (100, 10, ms(10), ms(200)),
            (50, 1, ms(10), ms(20)),
        ] {
            let (client, provider) = (Client::new(), Windows::new(limit, period));
            let rule = |_: &Attempt| provider.rule(client.clock.elapsed());
            client.keep_calling(20, pause, secs(60), async |number| {
                client.call_taking(latency, scope(number), rule).await;
            });
            let (served, refused) = (client.count(true) as u64, client.count(false) as u64);
            assert!(
                refused * 50 <= served && served * 100 >= limit * 60 / period * 95,
                "{limit} in {period}: {served}, {refused}"
            );
        }
    }
}

#[test]
fn answers_that_are_slower_than_the_quotas_period_do_not_waste_it() {
    let (client, provider) = (Client::new(), Windows::new(10, 1));
    let rule = |_: &Attempt| provider.rule(client.clock.elapsed());
    let served = play(&client.clock, 8, 60, async |_| {
        client
            .call_taking(secs(3), route("key", "chat"), rule)
            .await
    });
    assert!(served.iter().all(|it| *it));
}

#[test]
fn a_quota_that_refills_gradually_is_followed_without_a_blackout() {
    for (burst, latency) in [(100.0, ms(20)), (5.0, ms(900))] {
        let (client, bucket) = (Client::new(), Cell::new((burst, Duration::ZERO)));
        let rule = |_: &Attempt| {
            let (level, then) = bucket.get();
            let level = (level + 10.0 * (client.clock.elapsed() - then).as_secs_f64()).min(burst);
            let left: f64 = if level >= 1.0 { level - 1.0 } else { level };
            bucket.set((left, client.clock.elapsed()));
            let whole_in = Duration::from_secs_f64((burst - left) / 10.0);
            SAID.set(Some(
                Allowance::new(left as u64, whole_in)
                    .limit(burst as u64)
                    .smooth(true),
            ));
            (level < 1.0).then_some(ms(100))
        };
        client.keep_calling(20, ms(10), secs(60), async |_| {
            client
                .call_taking(latency, route("key", "chat"), rule)
                .await;
        });
        let (served, refused) = (client.count(true), client.count(false));
        assert!(
            served >= 540 && refused <= 60,
            "{burst}: {served}, {refused}"
        );
    }
}

#[test]
fn routes_with_quotas_of_their_own_are_paced_apart() {
    let (client, providers) = (
        Client::new(),
        [Windows::new(100, 3600), Windows::new(100, 3600)],
    );
    let call = async |number: u32| {
        let index = usize::from(number.is_multiple_of(10));
        let rule = |_: &Attempt| providers[index].rule(client.clock.elapsed());
        client
            .call(route("key", ["search", "items"][index]), rule)
            .await
    };
    let served = play(&client.clock, 10, 90, call);
    assert!(served.iter().step_by(10).all(|it| *it));
    assert!(
        client.count(true) == 190 && client.count(false) <= 5,
        "{}",
        client.count(false)
    );
}

#[test]
fn a_call_that_has_waited_further_in_still_obeys_a_pause_that_began_meanwhile() {
    let mut client = Client::new();
    let queue = seawall::Bulkhead::builder()
        .max_concurrent_calls(1)
        .max_wait(secs(9));
    client.pipeline = PipelineSettings::standard()
        .stage(queue)
        .build_with_clock("partner", &client.clock)
        .unwrap();
    let call = |_| client.call(route("key", "items"), client.refusing_until(secs(5)));
    assert!(
        client
            .clock
            .block_on(join_all((0..20).map(call)))
            .iter()
            .all(|it| *it)
    );
    assert!(client.count(false) <= 2, "{}", client.count(false));
    assert_eq!(client.pipeline.pacer().unwrap().metrics().waiting, 0);
}
