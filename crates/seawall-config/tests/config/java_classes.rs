//! What each built-in Java class matches. seawall-http tests the same against real servers.

use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, Pipeline, RateLimiter, Reason, TestClock, ThreadPool,
    Verdict,
};

use crate::support::{loader, running};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

const REST: &str = "org.springframework.web.client";
const WEB_CLIENT: &str = "org.springframework.web.reactive.function.client";

fn pipeline(module: &str, keys: &str) -> Pipeline {
    let file = format!("resilience4j.{module}.instances.a: {{{keys}}}");
    running(loader().text("app.yml", &file), "a").0
}

fn attempts(keys: &str, error: impl Fn() -> BoxError) -> u32 {
    let failing = pipeline("retry", keys).call(|| Err::<(), _>(error()));
    failing.unwrap_err().attempts()
}

/// The error that each name stands for in these tests.
fn error(name: &str) -> BoxError {
    let of_io = |kind: io::ErrorKind| io::Error::from(kind).into();
    match name {
        "refused" => of_io(io::ErrorKind::ConnectionRefused),
        "reset" => of_io(io::ErrorKind::ConnectionReset),
        "unreachable" => of_io(io::ErrorKind::HostUnreachable),
        "timed-out" => of_io(io::ErrorKind::TimedOut),
        "no-file" => of_io(io::ErrorKind::NotFound),
        "lookup" => io::Error::other("failed to lookup address information: no such name").into(),
        "own" => "out of stock".into(),
        _ => rejection(name),
    }
}

/// The error of a nested policy.
fn rejection(name: &str) -> BoxError {
    let succeed = || io::Result::Ok(());
    match name {
        "time-limiter" => Reason::TimedOut.into(),
        "breaker" => {
            let breaker = CircuitBreaker::builder().initial_state(BreakerState::ForcedOpen);
            let breaker = breaker.build("inner").unwrap();
            breaker.call(succeed).unwrap_err().into()
        }
        "limiter" => {
            let limiter = RateLimiter::builder().limit(1).max_wait(Duration::ZERO);
            let limiter = limiter.build_with_clock("inner", &TestClock::manual());
            let limiter = limiter.unwrap();
            limiter.call(succeed).unwrap();
            limiter.call(succeed).unwrap_err().into()
        }
        "bulkhead" => {
            let bulkhead = Bulkhead::builder().max_concurrent_calls(1);
            let bulkhead = bulkhead.build("inner").unwrap();
            let nested = bulkhead.call(|| bulkhead.call(succeed));
            nested.unwrap_err().into()
        }
        "pool" => {
            let pool = ThreadPool::builder().max_threads(1).queue_capacity(0);
            let pool = pool.build("inner").unwrap();
            pool.call(|| pool.call(succeed)).unwrap_err().into()
        }
        _ => unreachable!("{name}"),
    }
}

#[test]
fn each_class_matches_the_errors_that_java_would_have_thrown_it_for() {
    const ALL: &str = "refused reset unreachable lookup timed-out no-file time-limiter own \
                       breaker limiter bulkhead pool";
    const OF_IO: &str = "refused reset unreachable lookup timed-out no-file";
    const OF_NETWORK: &str = "refused reset unreachable lookup timed-out";
    for (class, expected) in [
        ("java.lang.Throwable", ALL),
        ("java.lang.Exception", ALL),
        (
            "java.lang.RuntimeException",
            "own breaker limiter bulkhead pool",
        ),
        ("java.io.IOException", OF_IO),
        ("java.io.UncheckedIOException", OF_IO),
        ("java.net.SocketException", "refused reset unreachable"),
        ("java.net.ConnectException", "refused"),
        ("java.net.UnknownHostException", "lookup"),
        ("java.net.SocketTimeoutException", "timed-out"),
        ("java.net.http.HttpTimeoutException", "timed-out"),
        ("io.netty.handler.timeout.ReadTimeoutException", ""),
        ("java.util.concurrent.TimeoutException", "time-limiter"),
        (
            "java.util.concurrent.RejectedExecutionException",
            "bulkhead pool",
        ),
        (
            "io.github.resilience4j.circuitbreaker.CallNotPermittedException",
            "breaker",
        ),
        (
            "io.github.resilience4j.ratelimiter.RequestNotPermitted",
            "limiter",
        ),
        (
            "io.github.resilience4j.bulkhead.BulkheadFullException",
            "bulkhead pool",
        ),
        (&format!("{REST}.RestClientException"), OF_NETWORK),
        (&format!("{REST}.ResourceAccessException"), OF_NETWORK),
        (
            &format!("{WEB_CLIENT}.WebClientRequestException"),
            OF_NETWORK,
        ),
        ("feign.FeignException", OF_NETWORK),
        ("feign.RetryableException", OF_NETWORK),
    ] {
        let with_attempts = |count, keys: String| {
            let names = ALL.split(' ');
            Vec::from_iter(names.filter(|name| attempts(&keys, || error(name)) == count)).join(" ")
        };
        let retried = with_attempts(3, format!("retry-exceptions: {class}"));
        assert_eq!(retried, expected, "retrying {class}");
        let all_but = format!("retry-exceptions: java.lang.Exception, ignore-exceptions: {class}");
        assert_eq!(with_attempts(1, all_but), expected, "ignoring {class}");
    }
}

#[test]
fn each_class_matches_the_statuses_that_java_would_have_thrown_it_for() {
    const ALL: &[&str] = &["http-4xx", "http-429", "http-5xx"];
    let (client, throttled, server) = (&ALL[..2], &ALL[1..2], &ALL[2..]);
    for (class, expected) in [
        ("java.lang.Exception", ALL),
        ("java.lang.RuntimeException", ALL),
        ("java.io.IOException", &[]),
        (&format!("{REST}.RestClientException"), ALL),
        (&format!("{REST}.RestClientResponseException"), ALL),
        (&format!("{REST}.HttpStatusCodeException"), ALL),
        (&format!("{REST}.HttpClientErrorException"), client),
        (
            &format!("{REST}.HttpClientErrorException$TooManyRequests"),
            throttled,
        ),
        (&format!("{REST}.HttpServerErrorException"), server),
        (&format!("{REST}.ResourceAccessException"), &[]),
        (&format!("{WEB_CLIENT}.WebClientResponseException"), ALL),
        (
            &format!("{WEB_CLIENT}.WebClientResponseException$TooManyRequests"),
            throttled,
        ),
        ("feign.FeignException", ALL),
        ("feign.FeignException$FeignClientException", client),
        ("feign.FeignException$TooManyRequests", throttled),
        ("feign.FeignException.FeignServerException", server),
    ] {
        let pipeline = pipeline("retry", &format!("retry-exceptions: {class}"));
        let is_retried = |kind: &&'static str| {
            let mut attempts = 0;
            let call = pipeline.prepare(|_| {
                attempts += 1;
                Ok::<_, &str>(())
            });
            let call = call.classify(|_| Some(Verdict::failure().with_kind(kind)));
            call.call().unwrap();
            attempts > 1
        };
        let retried: Vec<_> = ALL.iter().copied().filter(is_retried).collect();
        assert_eq!(retried, expected, "{class}");
    }
}

#[test]
fn ignoring_one_class_takes_nothing_from_an_unrelated_one() {
    for (ignored, name) in [
        ("java.lang.RuntimeException", "reset"),
        ("java.util.concurrent.TimeoutException", "timed-out"),
        ("java.net.SocketException", "lookup"),
    ] {
        let keys = format!("retry-exceptions: java.io.IOException, ignore-exceptions: {ignored}");
        assert_eq!(attempts(&keys, || error(name)), 3, "{ignored}");
    }
}

#[test]
fn a_breaker_that_ignores_unknown_hosts_opens_for_refused_connections() {
    for (name, state) in [
        ("lookup", BreakerState::Closed),
        ("refused", BreakerState::Open),
    ] {
        let pipeline = pipeline(
            "circuitbreaker",
            "ignore-exceptions: java.net.UnknownHostException",
        );
        for _ in 0..200 {
            pipeline.call(|| Err::<(), _>(error(name))).unwrap_err();
        }
        assert_eq!(pipeline.circuit_breaker().unwrap().state(), state);
    }
}

#[test]
fn the_read_timeout_of_a_blocking_socket_is_a_socket_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = TcpStream::connect(silent.local_addr().unwrap()).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_millis(1)))
        .unwrap();
    let read = || (&socket).read(&mut [0]).unwrap_err().into();
    assert_eq!(
        attempts("retry-exceptions: java.net.SocketTimeoutException", read),
        3
    );
    assert_eq!(
        attempts("retry-exceptions: java.net.SocketException", read),
        1
    );
}
