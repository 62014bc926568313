//! What sharing through a real Redis costs, and how well a fleet uses its one limit.

mod server;

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use seawall::{Bulkhead, CircuitBreaker, EventKind, Pipeline, RateLimiter};

use super::Study;
use crate::cases::VALID;
use crate::report::{Figure, verdict};
use server::Server;

pub const STUDY: Study = Study { name: "fleet", run };

const PERIOD: Duration = Duration::from_millis(500);
const PERIODS: u32 = 3;
/// The fleet's calls in each period, which make 10,000 a second.
const DEMAND: u32 = 5000;
const RACE: Duration = Duration::from_millis(500);

fn run() -> Vec<Figure> {
    let server = match Server::start() {
        Ok(server) => server,
        Err(error) => {
            eprintln!(
                "  not measured: this study needs `redis-server`, which did not start: {error}"
            );
            return Vec::new();
        }
    };
    let mut figures = vec![
        steady_load(&server, "under the limit", 2 * DEMAND, [34, 33, 33]),
        steady_load(&server, "over, even", DEMAND * 4 / 5, [34, 33, 33]),
        steady_load(&server, "over, 90% on one", DEMAND * 4 / 5, [90, 5, 5]),
    ];
    figures.extend(throughput(&server));
    figures.extend([quorum(&server), idle_thousand(&server)]);
    figures
}

/// Calls, and the time and the allocations that they took on their own threads.
#[derive(Default)]
struct Cost {
    calls: u32,
    time: Duration,
    allocations: u64,
}

impl Cost {
    fn add(&mut self, calls: u32, mut call: impl FnMut()) {
        let counted = allocation_counter::measure(|| {
            let start = Instant::now();
            (0..calls).for_each(|_| call());
            self.time += start.elapsed();
        });
        self.calls += calls;
        self.allocations += counted.count_total;
    }

    fn figure(costs: &[Self], subject: &'static str, remark: String) -> Figure {
        let sum = |part: fn(&Self) -> f64| costs.iter().map(part).sum::<f64>();
        let calls = sum(|cost| cost.calls.into());
        Figure {
            case: STUDY.name,
            subject,
            threads: costs.len(),
            ns: sum(|cost| cost.time.as_nanos() as f64) / calls,
            allocations: sum(|cost| cost.allocations as f64) / calls,
            remark,
        }
    }
}

fn call(limiter: &RateLimiter) {
    let _refused = black_box(limiter.call(|| Ok::<_, &str>(())));
}

/// Three nodes make these percentages of the calls, evenly through some whole periods.
fn steady_load(server: &Server, subject: &'static str, limit: u32, shares: [u32; 3]) -> Figure {
    let settings = RateLimiter::builder().limit(limit).period(PERIOD);
    let nodes = shares.map(|_| {
        settings
            .clone()
            .shared(&server.node())
            .build(subject)
            .expect(VALID)
    });
    let wall = SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970");
    let start = Instant::now() + PERIOD
        - Duration::from_nanos((wall.as_nanos() % PERIOD.as_nanos()) as u64);
    let trips_before = server.round_trips();
    let costs = thread::scope(|scope| {
        let threads: Vec<_> = (nodes.iter().zip(shares))
            .map(|(node, share)| scope.spawn(move || pace(node, start, DEMAND * share / 100)))
            .collect();
        let costs = threads.into_iter().map(|thread| thread.join());
        costs
            .collect::<Result<Vec<_>, _>>()
            .expect("no call panics")
    });
    let trips = server.round_trips() - trips_before;
    let calls_per_trip = f64::from(costs.iter().map(|cost| cost.calls).sum::<u32>()) / trips as f64;
    let mut remark = format!(
        "{calls_per_trip:.0} calls a round trip, target 20: {}",
        verdict(calls_per_trip >= 20.0)
    );
    if limit < DEMAND {
        let admitted: u64 = nodes.iter().map(|node| node.metrics().admitted).sum();
        let used = 100.0 * admitted as f64 / f64::from(limit * PERIODS);
        let is_met = (95.0..=100.0).contains(&used);
        remark += &format!(
            "; {used:.1}% of the limit used, target 95%: {}",
            verdict(is_met)
        );
    }
    Cost::figure(&costs, subject, remark)
}

/// Stops just short of the last period's end, so that no call takes a permit of the next.
fn pace(limiter: &RateLimiter, start: Instant, calls_per_period: u32) -> Cost {
    let (gap, end) = (
        PERIOD / calls_per_period,
        start + PERIOD * PERIODS - PERIOD / 100,
    );
    let mut cost = Cost::default();
    loop {
        thread::sleep((start + gap * cost.calls).saturating_duration_since(Instant::now()));
        if Instant::now() >= end {
            return cost;
        }
        cost.add(1, || call(limiter));
    }
}

/// One thread takes permits as fast as it can, under a limit that it does not reach.
fn throughput(server: &Server) -> [Figure; 2] {
    let race = |call: &mut dyn FnMut()| {
        let mut cost = Cost::default();
        while cost.time < RACE {
            cost.add(100, &mut *call);
        }
        [cost]
    };
    let script = redis::Script::new(
        "local used = redis.call('INCR', KEYS[1])
         if used == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
         return used <= tonumber(ARGV[1])",
    );
    let (mut connection, mut take) = (server.connect(), script.key("window"));
    take.arg(u32::MAX).arg(1000);
    let peer = race(&mut || assert!(take.invoke::<bool>(&mut connection).expect("it answers")));
    let peer = Cost::figure(&peer, "script per permit", String::new());

    let limiter = RateLimiter::builder()
        .limit(u32::MAX)
        .shared(&server.node());
    let limiter = limiter.build("race").expect(VALID);
    let mut ours = Cost::figure(
        &race(&mut || call(&limiter)),
        "leased permits",
        String::new(),
    );
    let (lead, metrics) = (peer.ns / ours.ns, limiter.metrics());
    let is_fair = metrics.rejected == 0 && metrics.fleet.is_some_and(|fleet| fleet.outages == 0);
    ours.remark = format!(
        "{lead:.0}x, target 10x: {}",
        verdict(lead >= 10.0 && is_fair)
    );
    [peer, ours]
}

/// From the failure that makes a quorum to the third node's opening. The trials are spread over the
/// time between that node's messages.
fn quorum(server: &Server) -> Figure {
    const TRIALS: usize = 20;
    let stores = [(); 3].map(|()| server.node());
    let settings = CircuitBreaker::builder().failure_threshold(1, 1);
    let fleet = |trial: usize| {
        let settings = stores
            .each_ref()
            .map(|store| settings.clone().shared(store));
        settings.map(|settings| settings.build(&trial.to_string()).expect(VALID))
    };
    let fleets: Vec<_> = (0..TRIALS).map(fleet).collect();
    let mut trials = Vec::new();
    for [first, second, third] in &fleets {
        thread::sleep(Duration::from_millis(25));
        let (opened, opening) = mpsc::channel();
        let listener = third.events().subscribe(move |event| {
            if matches!(event.kind(), EventKind::StateChanged { .. }) {
                let _awaited = opened.send(Instant::now());
            }
        });
        for voter in [first, second] {
            let _failed = voter.call(|| Err::<(), _>("down"));
        }
        trials.push((Instant::now(), opening, listener));
    }
    let given_up = Instant::now() + Duration::from_secs(2);
    let delays = trials.iter().map(|(start, opening, _)| {
        let opened = opening.recv_timeout(given_up.saturating_duration_since(Instant::now()));
        opened.unwrap_or(given_up) - *start
    });
    let longest = delays.max().expect("there are trials");
    let is_met = longest <= Duration::from_secs(1);
    Figure {
        case: STUDY.name,
        subject: "quorum, slowest",
        threads: 1,
        ns: longest.as_nanos() as f64,
        allocations: 0.0,
        remark: format!("opens the rest within 1 s: {}", verdict(is_met)),
    }
}

/// All the server's processor time, for each script that 1,000 members of one fleet send to stay in it. Each has a
/// breaker, a limiter and a bulkhead, and they share one connection.
fn idle_thousand(server: &Server) -> Figure {
    const SPAN: Duration = Duration::from_secs(11);
    let store = server.node();
    let settings = Pipeline::builder()
        .stage(CircuitBreaker::builder().shared(&store))
        .stage(RateLimiter::builder().shared(&store))
        .stage(Bulkhead::builder().shared(&store));
    let member = |_| settings.clone().build("crowd").expect(VALID);
    let _members: Vec<_> = (0..1000).map(member).collect();
    // A member counts as idle after a whole lease.
    thread::sleep(Duration::from_secs(7));
    let before = (server.round_trips(), server.processor_time());
    thread::sleep(SPAN);
    let scripts = (server.round_trips() - before.0) as f64;
    let time = server.processor_time() - before.1;
    let (rate, busy) = (
        scripts / SPAN.as_secs_f64(),
        100.0 * time.div_duration_f64(SPAN),
    );
    Figure {
        case: STUDY.name,
        subject: "1,000 idle nodes",
        threads: 1,
        ns: time.as_nanos() as f64 / scripts,
        allocations: 0.0,
        remark: format!("{rate:.0} scripts a second, {busy:.1}% of the server's time"),
    }
}
