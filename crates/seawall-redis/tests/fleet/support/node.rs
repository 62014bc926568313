//! A node in a process of its own: this test program again, taking orders on its standard input.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, SystemTime};

use seawall::{BreakerState, Bulkhead, RateLimiter};
use seawall_redis::RedisStore;

use super::{AGES, eventually, fail, is_degraded, is_whole, ms, secs, succeed, touchy};

/// The test that begins with `serve_if_asked`.
const HOST: &str = "processes::three_nodes_keep_to_one_limit";
const TERMS: &str = "SEAWALL_TEST_NODE";
const REPLY: &str = "the node says: ";

/// It has a limiter, a bulkhead and a breaker, each shared under the name `partner`.
pub struct Node {
    process: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

/// The calls that were admitted, by the number of their period.
pub struct Usage(pub BTreeMap<u64, u32>);

impl Node {
    pub const LIMIT: u32 = 30;
    pub const PERIOD: Duration = ms(500);
    pub const SLOTS: u32 = 4;
    pub const LEASE: Duration = secs(3);

    pub fn start(url: &str, timeout: Duration) -> Self {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args([HOST, "--exact", "--ignored", "--nocapture"])
            .env(TERMS, format!("{url} {}", timeout.as_millis()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, replies }
    }

    /// Nodes that have all heard of each other.
    pub fn fleet<const N: usize>(urls: [String; N], timeout: Duration) -> [Self; N] {
        let mut nodes = urls.map(|url| Self::start(&url, timeout));
        eventually(|| Self::all_say(&mut nodes, &format!("are-you {N}"), "true"));
        nodes
    }

    pub fn ask(&mut self, order: &str) -> String {
        writeln!(self.process.stdin.as_ref().unwrap(), "{order}").unwrap();
        let mut lines = self.replies.by_ref().map(Result::unwrap);
        let reply = lines.find_map(|line| Some(line.split_once(REPLY)?.1.to_owned()));
        reply.expect("the node should answer")
    }

    pub fn all_say(nodes: &mut [Self], order: &str, expected: &str) -> bool {
        nodes.iter_mut().all(|node| node.ask(order) == expected)
    }
}

/// Kills it, with no chance to give anything back.
impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Usage {
    pub fn of(nodes: &mut [Node]) -> Self {
        let mut usage = BTreeMap::new();
        for node in nodes {
            for period in node.ask("usage").split_whitespace() {
                *usage.entry(period.parse().unwrap()).or_default() += 1;
            }
        }
        Self(usage)
    }

    /// The server is on this machine, so this is its clock too.
    pub fn current_period() -> u64 {
        (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() / Node::PERIOD.as_micros()) as u64
    }

    pub fn since(&self, first: u64) -> impl Iterator<Item = u32> {
        self.0.range(first..).map(|(_, calls)| *calls)
    }

    /// Waits until `periods` more have had exactly `calls`, and gives the most that any of them had.
    #[track_caller]
    pub fn settles_at(nodes: &mut [Node], calls: u32, periods: usize) -> u32 {
        let (first, mut most) = (Self::current_period() + 1, 0);
        eventually(|| {
            thread::sleep(Node::PERIOD / 2);
            let (current, mut usage) = (Self::current_period(), Self::of(nodes));
            usage.0.retain(|period, _| *period < current);
            most = usage.since(first).max().unwrap_or(0);
            usage.since(first).filter(|used| *used == calls).count() >= periods
        });
        most
    }
}

/// In a node's process, this obeys its orders and never returns.
pub fn serve_if_asked() {
    let Ok(terms) = std::env::var(TERMS) else {
        return;
    };
    let (url, timeout) = terms.split_once(' ').unwrap();
    let store = RedisStore::builder(url).timeout(ms(timeout.parse().unwrap()));
    let store = store.lease(Node::LEASE).build().unwrap();
    let limiter = RateLimiter::builder()
        .limit(Node::LIMIT)
        .period(Node::PERIOD);
    let limiter = limiter.shared(&store).build("partner").unwrap();
    let bulkhead = Bulkhead::builder().max_concurrent_calls(Node::SLOTS);
    let bulkhead = bulkhead.shared(&store).build("partner").unwrap();
    let breaker = touchy(AGES).shared(&store).build("partner").unwrap();
    let (mut held, usage) = (Vec::new(), Arc::new(Mutex::new(String::new())));

    for order in std::io::stdin().lines().map(Result::unwrap) {
        let fleets = [
            limiter.metrics().fleet,
            bulkhead.metrics().fleet,
            breaker.metrics().fleet,
        ];
        let (verb, number) = order.split_once(' ').unwrap_or((&order, ""));
        let reply = match verb {
            "are-you" => (fleets
                .iter()
                .all(|it| is_whole(it.clone(), number.parse().unwrap())))
            .to_string(),
            "degraded" => fleets.into_iter().all(is_degraded).to_string(),
            "call-every" => {
                let (limiter, usage) = (limiter.clone(), Arc::clone(&usage));
                let gap = ms(number.parse().unwrap());
                thread::spawn(move || keep_calling(&limiter, gap, &usage));
                String::new()
            }
            "usage" => usage.lock().unwrap().clone(),
            "hold-all" => {
                held.extend(std::iter::from_fn(|| bulkhead.try_acquire().ok()));
                held.len().to_string()
            }
            "hold-one" => bulkhead
                .try_acquire()
                .map(|slot| held.push(slot))
                .is_ok()
                .to_string(),
            "fail" => breaker.call(fail).unwrap_err().to_string(),
            "force-open" => format!("{:?}", breaker.transition_to(BreakerState::ForcedOpen)),
            "state" => breaker.state().to_string(),
            _ => panic!("no such order: {order}"),
        };
        println!("{REPLY}{reply}");
    }
    std::process::exit(0);
}

/// A call that straddles two periods is left out, as its permit could be of either.
fn keep_calling(limiter: &RateLimiter, gap: Duration, usage: &Mutex<String>) {
    loop {
        let period = Usage::current_period();
        if limiter.call(succeed).is_ok() && period == Usage::current_period() {
            *usage.lock().unwrap() += &format!(" {period}");
        }
        thread::sleep(gap);
    }
}
