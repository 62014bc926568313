//! The arithmetic behind the dashboard, second by second.

use std::time::{Duration, Instant};

use seawall::{Bulkhead, PipelineSettings, TestClock};
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::{Routes, fleet_router};
use seawall_monitor::dashboard::{Fleet, Report};
use serde_json::{Value, json};

use crate::support::{Service, breaker, eventually, fail, ms, registry, succeed};

struct Wall {
    fleet: Fleet,
    service: Service,
    now: Instant,
}

impl Wall {
    fn of(instances: usize) -> Self {
        let fleet = Fleet::new((0..instances).map(|number| format!("shop-{number}")));
        let service = Service::start(fleet_router::<()>(&fleet));
        Self {
            fleet,
            service,
            now: Instant::now(),
        }
    }

    /// A second passes, in which the instances give these series or nothing.
    fn second(&mut self, scraped: &[Option<String>]) -> Value {
        self.now += Duration::from_secs(1);
        for (number, text) in scraped.iter().enumerate() {
            if let Some(text) = text {
                self.fleet
                    .record(number, Report::from_prometheus(text).unwrap(), self.now);
            }
        }
        self.fleet.tick(self.now);
        self.view()["cards"][0].clone()
    }

    fn view(&self) -> Value {
        self.service.json("/dashboard/view?open=pay")
    }
}

/// As Micrometer writes them, with a comma after the last label.
fn jvm(state: &str, succeeded: u32, failed: u32) -> Option<String> {
    Some(format!(
        r#"# TYPE resilience4j_circuitbreaker_state gauge
resilience4j_circuitbreaker_state{{application="shop",name="pay",state="{state}",}} 1.0
resilience4j_circuitbreaker_state{{application="shop",name="pay",state="forced_open",}} 0.0
resilience4j_circuitbreaker_calls_seconds_count{{kind="successful",name="pay",}} {succeeded}.0
resilience4j_circuitbreaker_calls_seconds_count{{kind="failed",name="pay",}} {failed}.0
resilience4j_retry_calls_total{{kind="successful_without_retry",name="pay",}} {succeeded}.0
resilience4j_bulkhead_available_concurrent_calls{{name="pay",}} 4.0
resilience4j_bulkhead_max_allowed_concurrent_calls{{name="pay",}} 10.0
jvm_threads_live_threads 40.0
"#
    ))
}

#[test]
fn counts_are_merged_and_not_percentages() {
    let mut wall = Wall::of(3);
    wall.second(&[
        jvm("closed", 5000, 0),
        jvm("closed", 0, 0),
        jvm("closed", 0, 70),
    ]);
    let card = wall.second(&[
        jvm("closed", 5900, 0),
        jvm("closed", 90, 0),
        jvm("open", 0, 80),
    ]);

    assert_eq!(card["rates"], json!({ "succeeded": 990.0, "failed": 10.0 }));
    assert_eq!(card["error_rate"], 0.01);
    assert_eq!(card["breakers"], json!({ "open": 1, "closed": 2 }));
    assert_eq!(card["condition"], "failing");
    assert_eq!(
        card["limits"],
        json!([{ "label": "bulkhead", "free": 12.0, "capacity": 30.0, "waiting": 0.0 }])
    );
    assert_eq!(
        card["transitions"],
        json!([[{ "to": "open", "age": 0.0 }, 2]])
    );
    assert_eq!(
        card["traffic"],
        json!({ "succeeded": [990.0], "failed": [10.0], "rejected": [] })
    );
    assert_eq!(
        wall.view()["opened"]["rows"][2]["figures"]["error_rate"],
        1.0
    );
    assert_eq!(wall.fleet.opened(), ["pay"]);
}

#[test]
fn percentiles_come_from_the_merged_histogram_whatever_its_bounds() {
    let histogram = |buckets: &[(&str, u32)]| {
        let line = |(bound, calls): &(&str, u32)| {
            let kinds = ["successful", "failed"];
            kinds.map(|kind| format!("resilience4j_circuitbreaker_calls_seconds_bucket{{kind=\"{kind}\",name=\"pay\",le=\"{bound}\"}} {calls}\n")).concat()
        };
        Some(buckets.iter().map(line).collect())
    };
    let fast = |calls| histogram(&[("0.001", 0), ("0.002", calls), ("+Inf", calls)]);
    let slow = |calls| histogram(&[("+Inf", calls), ("0.9", 0), ("1.1", calls)]);
    let mut wall = Wall::of(2);
    wall.second(&[fast(0), slow(0)]);
    let card = wall.second(&[fast(980), slow(20)]);
    let [p50, p99] = ["p50", "p99"].map(|name| card[name].as_f64().unwrap());
    assert!(
        (0.0015..0.0016).contains(&p50) && (0.99..1.01).contains(&p99),
        "{card}"
    );
}

#[test]
fn a_restart_gives_no_spike_and_no_negative_rate() {
    let mut wall = Wall::of(1);
    let cards = [9000, 9010, 3, 13].map(|calls| wall.second(&[jvm("closed", calls, 0)]));
    assert_eq!(cards[3]["traffic"]["succeeded"], json!([10.0, 0.0, 10.0]));
    assert_eq!(cards[3]["rates"]["succeeded"], 10.0);
}

#[test]
fn a_slow_instance_keeps_its_rate_and_a_dead_one_is_subtracted() {
    let mut wall = Wall::of(2);
    let mut steady = (0..).map(|second| jvm("closed", 10 * second, 0));
    let mut second = |wall: &mut Wall, other| wall.second(&[steady.next().unwrap(), other]);
    let status = |wall: &Wall| wall.view()["instances"][1]["status"].clone();
    second(&mut wall, None);
    assert_eq!(status(&wall), "connecting");
    second(&mut wall, jvm("open", 0, 0));
    second(&mut wall, jvm("open", 5, 0));
    (0..4).for_each(|_| drop(second(&mut wall, None)));
    assert_eq!(status(&wall), "late");
    let card = second(&mut wall, jvm("open", 30, 0));
    assert_eq!(
        card["traffic"]["succeeded"],
        json!([10.0, 15.0, 15.0, 15.0, 15.0, 15.0, 15.0])
    );

    (0..2).for_each(|_| wall.fleet.record_failure(1, "refused by http://shop-1"));
    let card = second(&mut wall, None);
    assert_eq!(
        [
            &card["rates"]["succeeded"],
            &card["breakers"],
            &card["gone"]
        ],
        [&json!(10.0), &json!({ "closed": 1 }), &json!(1)]
    );
    assert_eq!(
        [&status(&wall), &wall.view()["instances"][1]["problem"]],
        ["gone", "refused by http://shop-1"]
    );

    second(&mut wall, jvm("closed", 9000, 0));
    assert_eq!(
        second(&mut wall, jvm("closed", 9001, 0))["rates"]["succeeded"],
        11.0
    );
    let cards = [(); 11].map(|()| wall.second(&[]));
    assert_eq!(
        [&cards[9]["condition"], &cards[10]["condition"]],
        ["healthy", "gone"]
    );
}

#[test]
fn the_figures_forget_after_ten_seconds_and_the_chart_after_a_minute() {
    let mut wall = Wall::of(1);
    wall.second(&[jvm("closed", 0, 0)]);
    let cards: Vec<_> = (1..=70)
        .map(|second| wall.second(&[jvm("closed", second, 10)]))
        .collect();
    assert_eq!(
        [&cards[9]["error_rate"], &cards[10]["error_rate"]],
        [0.5, 0.0]
    );
    assert_eq!(
        cards[69]["traffic"],
        json!({ "succeeded": vec![1.0; 60], "failed": [], "rejected": [] })
    );
}

#[test]
fn a_jvms_names_may_hold_anything_and_other_bodies_are_refused() {
    let feign = "\u{feff}# HELP\r\nresilience4j_timelimiter_calls_total{kind=\"timeout\",name=\"Pay#get(A,B) \\\"}\\\\\"} 2.0 1700000000\r\n\
                 resilience4j_circuitbreaker_failure_rate{name=\"nan\"} NaN\r\nresilience4j_cut{name=\"sh";
    let mut wall = Wall::of(1);
    assert_eq!(
        wall.second(&[Some(feign.to_owned())])["name"],
        "Pay#get(A,B) \"}\\"
    );
    assert_eq!(wall.view()["cards"].as_array().unwrap().len(), 1);

    let endless: String = (0..5001)
        .map(|n| format!("resilience4j_retry_calls_total{{name=\"{n}\"}} 1\n"))
        .collect();
    let wide =
        json!({ "seawall": 1, "pipelines": { "pay": { "totals": { "buckets": vec![1; 99] } } } });
    for body in [
        "",
        "<html>",
        "{}",
        r#"{"seawall": 2}"#,
        &endless,
        &wide.to_string(),
        r#"{"seawall": 1, "bounds": [0.2, 0.1]}"#,
    ] {
        assert!(Report::from_json(body).is_err() && Report::from_prometheus(body).is_err());
    }
}

#[test]
fn a_services_report_carries_its_calls_stages_and_events_to_a_fleet() {
    let clock = TestClock::manual();
    let stages = breaker().stage(Bulkhead::builder().max_concurrent_calls(5));
    let (registry, pay) = registry(stages, &clock);
    let (service, wall) = (Service::start(Routes::all(&registry)), Wall::of(1));
    let relay = || {
        let report = Report::from_json(&service.get("/dashboard/report?open=pay").1).unwrap();
        wall.fleet.record(0, report, Instant::now());
        wall.fleet.tick(Instant::now());
        wall.view()
    };
    relay();
    succeed(&registry.pipeline("mail").unwrap());
    let _held = pay.try_acquire().unwrap();
    (0..3).for_each(|_| {
        drop(pay.call(|| Err::<(), _>("reset").inspect_err(|_| clock.advance(ms(40)))))
    });
    (0..5).for_each(|_| fail(&pay, "never sent"));

    let view = relay();
    let (card, opened) = (&view["cards"][0], &view["opened"]);
    assert_eq!(
        [&card["name"], &view["cards"][1]["condition"]],
        ["pay", "healthy"]
    );
    assert_eq!(
        [
            &card["error_rate"],
            &card["p50"],
            &card["limits"][0]["free"]
        ],
        [1.0, 0.04, 4.0]
    );
    assert_eq!(card["transitions"][0][0]["to"], "open");
    assert_eq!(
        opened["stages"][1][1]["settings"][0],
        json!(["max concurrent calls", "5"])
    );
    assert_eq!(
        [
            &opened["events"][0][2]["times"],
            &opened["events"][1][2]["text"]
        ],
        [&json!(5), &json!("went from closed to open")]
    );

    let own = || {
        Some(service.json("/dashboard/view?open=pay"))
            .filter(|view| view["cards"][0]["condition"] == "failing")
    };
    assert_eq!(
        eventually("its own card", own)["opened"]["stages"],
        opened["stages"]
    );
}

#[test]
fn the_series_of_a_seawall_service_give_a_card_for_each_pipeline() {
    let clock = TestClock::sleepless();
    let (registry, pay) = registry(PipelineSettings::standard(), &clock);
    let (monitor, mut wall) = (Monitor::new(&registry), Wall::of(1));
    wall.second(&[Some(monitor.prometheus())]);
    fail(&pay, "three attempts, and 150 ms or more of waits");
    let card = wall.second(&[Some(monitor.prometheus())]);
    assert_eq!(
        [&card["rates"], &card["breakers"]],
        [&json!({ "failed": 1.0 }), &json!({ "closed": 1 })]
    );
    assert!(card["p50"].as_f64().unwrap() > 0.1, "{card}");
    assert_eq!(wall.view()["cards"].as_array().unwrap().len(), 1);
}

#[test]
fn a_key_that_comes_into_view_gives_no_spike_and_is_counted_once() {
    for is_scraped in [false, true] {
        let (registry, _) = registry(breaker(), &TestClock::manual());
        let monitor = Monitor::builder().keys_shown(1).build(&registry).unwrap();
        let (service, wall) = (Service::start(Routes::all(&monitor)), Wall::of(1));
        let hosts = registry.keyed::<u32>("hosts").unwrap();
        let relay = |second| {
            let report = match is_scraped {
                true => Report::from_prometheus(&monitor.prometheus()),
                false => Report::from_json(&service.get("/dashboard/report").1),
            };
            wall.fleet
                .record(0, report.unwrap(), wall.now + ms(1000) * second);
            wall.fleet.tick(wall.now + ms(1000) * second);
        };
        let card = |name: &str| {
            let cards = wall.view()["cards"].as_array().unwrap().clone();
            cards.into_iter().find(|it| it["name"] == name).unwrap()
        };
        succeed(&hosts.pipeline(&1).unwrap());
        (0..1000).for_each(|_| succeed(&hosts.pipeline(&2).unwrap()));
        relay(0);
        (0..2).for_each(|_| fail(&hosts.pipeline(&2).unwrap(), "reset"));
        relay(1);

        let (key, all) = (card("hosts[2]"), card("hosts"));
        assert_eq!(key["rates"], json!({}), "scraped: {is_scraped}");
        assert_eq!(all["error_rate"], 1.0, "scraped: {is_scraped}");
        assert_eq!(
            [&key["is_counted_elsewhere"], &all["is_counted_elsewhere"]],
            [true, false]
        );
    }
}

#[test]
fn an_instance_whose_clock_crawls_does_not_fill_the_window_without_end() {
    let wall = Wall::of(1);
    for reading in 0..1000 {
        let counts = json!({ "failed": reading.min(1), "succeeded": reading });
        let report = json!({
            "seawall": 1,
            "uptime": f64::from(reading) / 1e6,
            "pipelines": { "pay": { "totals": { "counts": counts } } },
        });
        let report = Report::from_json(&report.to_string()).unwrap();
        wall.fleet.record(0, report, wall.now);
    }
    wall.fleet.tick(wall.now);
    assert_eq!(wall.view()["cards"][0]["error_rate"], 0.0);
}

#[test]
fn an_instance_that_is_named_by_its_url_keeps_its_secrets() {
    let fleet = Fleet::new(["http://ann:hush@shop-1/?key=hush"]);
    let view = Service::start(fleet_router::<()>(&fleet)).json("/dashboard/view");
    assert_eq!(view["instances"][0]["name"], "http://shop-1/");
}

#[test]
fn an_endpoints_row_has_the_rates_and_the_states_of_all_instances() {
    let mut wall = Wall::of(2);
    for second in [1.0, 2.0] {
        wall.now += Duration::from_secs(1);
        for (number, state) in ["in_service", "ejected"].into_iter().enumerate() {
            let endpoint = json!({"label": "a", "state": state, "attempts": 10.0 * second, "failures": second, "latency": 0.5});
            let report = json!({"seawall": 1, "uptime": second, "pipelines": {"pay": {"endpoints": [endpoint]}}});
            wall.fleet.record(
                number,
                Report::from_json(&report.to_string()).unwrap(),
                wall.now,
            );
        }
    }
    wall.fleet.tick(wall.now);
    let row = json!({"label": "a", "states": {"ejected": 1, "in_service": 1}, "latency": 0.5, "attempts": 20.0, "failures": 2.0});
    assert_eq!(wall.view()["cards"][0]["endpoints"], json!([row]));
}

fn ours(started: u32, succeeded: u32, running: u32) -> Option<String> {
    Some(format!(
        "seawall_calls_total{{name=\"pay\",outcome=\"succeeded\"}} {succeeded}\n\
         seawall_circuit_breaker_state{{name=\"pay\"}} 0\n\
         seawall_running_calls{{name=\"pay\"}} {running}\nseawall_start_time_seconds{{}} {started}"
    ))
}

#[test]
fn a_restart_shows_in_series_with_a_time_of_start_or_without() {
    let mut wall = Wall::of(2);
    for (started, calls) in [(1, 50), (1, 60), (2, 3), (2, 70)] {
        wall.second(&[ours(started, 0, 0), jvm("closed", calls, 0)]);
    }
    let instances = &wall.view()["instances"];
    assert_eq!(
        [&instances[0]["restarts"], &instances[1]["restarts"]],
        [1, 1]
    );
}

#[test]
fn calls_that_hang_trouble_a_card_and_busy_ones_do_not() {
    let mut wall = Wall::of(1);
    let mut second = |succeeded, running| {
        let card = wall.second(&[ours(1, succeeded, running)]);
        (
            card["condition"].as_str().unwrap().to_owned(),
            card["running"].as_f64().unwrap(),
        )
    };
    (0..20).for_each(|at| assert_eq!(second(10 * at, 5), ("healthy".to_owned(), 5.0)));
    let hanging = Vec::from_iter((1..30).map(|at| second(190, 5 + at)));
    assert!(
        hanging[2..]
            .iter()
            .all(|(condition, _)| condition == "strained"),
        "{hanging:?}"
    );
    assert_eq!(second(230, 0).0, "healthy");
}

#[test]
fn percentiles_are_within_a_tenth_of_calls_that_all_take_as_long() {
    let clock = TestClock::sleepless();
    let (registry, _) = registry(breaker(), &clock);
    let service = Service::start(Routes::all(&registry));
    let durations = [0.000_101, 0.0101, 0.75, 2.001, 3.0, 3.001, 4.0, 10.01, 31.0];
    for seconds in durations {
        let call = registry.pipeline(&seconds.to_string()).unwrap().call(|| {
            clock.advance(Duration::from_secs_f64(seconds));
            Ok::<_, &str>(())
        });
        call.unwrap();
    }
    let mut wall = Wall::of(1);
    for report in [
        r#"{"seawall": 1, "uptime": 0}"#,
        &service.get("/dashboard/report").1,
    ] {
        wall.fleet
            .record(0, Report::from_json(report).unwrap(), wall.now);
    }
    wall.second(&[]);
    let cards = wall.view()["cards"].as_array().unwrap().clone();
    for seconds in durations {
        let card = cards
            .iter()
            .find(|card| card["name"].as_str() == Some(&seconds.to_string()))
            .unwrap();
        for percentile in ["p50", "p99"] {
            assert!(
                (card[percentile].as_f64().unwrap() / seconds - 1.0).abs() <= 0.1,
                "{card}"
            );
        }
    }
}

#[test]
fn a_long_stream_is_no_hang_and_an_unanswered_call_beside_it_is() {
    for (running, hangs) in [(1, false), (2, true)] {
        let series = format!(
            "seawall_calls_total{{name=\"pay\",outcome=\"succeeded\"}} 0
seawall_running_calls{{name=\"pay\"}} {running}
seawall_streaming_calls{{name=\"pay\"}} 1
"
        );
        let mut wall = Wall::of(1);
        let card = (0..10)
            .map(|_| wall.second(&[Some(series.clone())]))
            .last()
            .unwrap();
        assert_eq!(card["condition"] == "strained", hangs, "{card}");
    }
}
