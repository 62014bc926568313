use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use seawall::{CircuitBreaker, ErrorKind, Hedge, Retry, Verdict};
use seawall_http::{Classifier, Rules};
use tokio::sync::Notify;
use tonic::Code;

use crate::support::*;

fn headers(lines: &[(&'static str, &str)]) -> HeaderMap {
    let parse =
        |&(name, value): &(&'static str, &str)| (name.parse().unwrap(), value.parse().unwrap());
    lines.iter().map(parse).collect()
}

fn of_get(rules: &Rules) -> Classifier<'_> {
    rules.classifier(&Method::GET, "/", &HeaderMap::new())
}

fn judge(rules: &Rules, status: u16, lines: &[(&'static str, &str)]) -> Verdict {
    of_get(rules).response(StatusCode::from_u16(status).unwrap(), &headers(lines))
}

/// Whether it is retried, how it counts, and its kind.
fn summary(verdict: Verdict) -> (bool, &'static str, &'static str) {
    let health = match (verdict.is_success(), verdict.is_failure()) {
        (true, _) => "success",
        (_, true) => "failure",
        _ => "neither",
    };
    (verdict.is_retryable(), health, verdict.kind().unwrap_or(""))
}

#[test]
fn a_request_is_idempotent_by_its_method_or_its_headers() {
    let rules = Rules::default();
    let is_idempotent = |method: &str, lines: &[_]| {
        rules
            .classifier(&method.parse().unwrap(), "/", &headers(lines))
            .is_idempotent()
    };
    for method in ["GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PUT", "DELETE"] {
        assert!(is_idempotent(method, &[]), "{method}");
    }
    for method in ["POST", "PATCH", "CONNECT", "LOCK"] {
        assert!(!is_idempotent(method, &[]), "{method}");
    }
    const OVERRIDE: &str = "x-http-method-override";
    for (lines, expected) in [
        (&[("idempotency-key", "7")][..], true),
        (&[("idempotency-key", "")], false),
        (&[("idempotency-key", "\"\"")], false),
        (&[("if-match", "\"a\"")], true),
        (&[("if-match", "*")], false),
        (&[("if-match", "\"a\", \"b\"")], false),
        (&[("if-match", "\"a\""), ("if-match", "\"b\"")], false),
        (&[("if-none-match", "*")], true),
        (&[("if-none-match", "\"a\"")], false),
        (
            &[("if-unmodified-since", "Sun, 06 Nov 1994 08:49:37 GMT")],
            true,
        ),
        // A change that is made now would not make this false.
        (
            &[("if-unmodified-since", "Fri, 31 Dec 9999 23:59:59 GMT")],
            false,
        ),
        (&[(OVERRIDE, "GET")], true),
        (&[(OVERRIDE, "PATCH"), (OVERRIDE, "GET")], false),
        (&[(OVERRIDE, "BREW")], false),
    ] {
        assert_eq!(is_idempotent("POST", lines), expected, "{lines:?}");
    }
    assert!(!is_idempotent("PATCH", &[(OVERRIDE, "GET")]));
}

#[test]
fn a_declared_path_is_exact_unless_it_ends_in_a_slash() {
    let rules = Rules::default().idempotent_paths(["/shop.Stock/Get", "/search/"]);
    let declares = |path| {
        rules
            .classifier(&Method::POST, path, &HeaderMap::new())
            .is_idempotent()
    };
    assert!(declares("/shop.Stock/Get") && declares("/search/tea"));
    assert!(!declares("/shop.Stock/GetAndDelete") && !declares("/searches"));
}

#[test]
fn statuses_have_their_usual_meaning() {
    for (statuses, expected) in [
        (&[101, 200, 204, 304][..], (false, "success", "")),
        (&[400, 404, 499], (false, "success", "http-4xx")),
        (&[408], (true, "neither", "http-4xx")),
        (&[429], (true, "neither", "http-429")),
        (&[500, 501, 505, 999], (false, "failure", "http-5xx")),
        (&[502, 503, 504], (true, "failure", "http-5xx")),
    ] {
        for &status in statuses {
            assert_eq!(
                summary(judge(&Rules::default(), status, &[])),
                expected,
                "{status}"
            );
        }
    }
}

#[test]
fn grpc_codes_have_their_usual_meaning() {
    for (codes, expected) in [
        (&["0"][..], (false, "success", "")),
        (&["1"], (false, "neither", "")),
        (
            &["3", "5", "10", "12", "16"],
            (false, "success", "http-4xx"),
        ),
        (&["4"], (true, "failure", "timeout")),
        (&["8"], (true, "neither", "http-429")),
        (&["14"], (true, "failure", "http-5xx")),
        (
            &["2", "13", "15", "17", "200", "x"],
            (false, "failure", "http-5xx"),
        ),
    ] {
        for code in codes {
            let verdict = judge(&Rules::default(), 200, &[("grpc-status", code)]);
            assert_eq!(summary(verdict), expected, "{code}");
        }
    }
    let rules = Rules::default().retry_on(Code::Aborted);
    assert!(judge(&rules, 200, &[("grpc-status", "10")]).is_retryable());
}

#[test]
fn a_code_in_the_head_beats_an_http_error_only_for_a_grpc_request() {
    let (rules, head) = (Rules::default(), headers(&[("grpc-status", "13")]));
    for (media_type, status) in [("application/grpc", 13), ("application/json", 503)] {
        let request = headers(&[("content-type", media_type)]);
        let classifier = rules.classifier(&Method::POST, "/", &request);
        let verdict = classifier.response(StatusCode::SERVICE_UNAVAILABLE, &head);
        assert_eq!(verdict.status(), Some(status));
    }
}

#[test]
fn the_last_rule_wins_and_none_makes_a_post_retryable() {
    let rules = (Rules::default().fail_on(400..500))
        .succeed_on([StatusCode::NOT_FOUND, StatusCode::BAD_GATEWAY])
        .retry_on([409, 500])
        .no_retry_on(504..)
        .verdict_on(429, Verdict::failure());
    for (status, expected) in [
        (401, (false, "failure", "http-4xx")),
        (404, (false, "success", "http-4xx")),
        (409, (true, "neither", "http-4xx")),
        (429, (true, "failure", "http-429")),
        (500, (true, "failure", "http-5xx")),
        (502, (false, "success", "http-5xx")),
        (504, (false, "failure", "http-5xx")),
    ] {
        assert_eq!(summary(judge(&rules, status, &[])), expected, "{status}");
        let of_post = of_get(&rules).idempotent(false);
        let verdict = of_post.response(status.try_into().unwrap(), &HeaderMap::new());
        assert_eq!(summary(verdict), (false, expected.1, expected.2));
    }
}

#[test]
fn a_hint_that_is_junk_or_past_is_none_and_a_huge_one_stays_huge() {
    let wait = |lines: &[_]| judge(&Rules::default(), 429, lines).retry_after();
    for junk in [
        "",
        "soon",
        "-5",
        "+5",
        "1.5.2",
        "0",
        "Sun, 06 Nov 1994 08:49:37 GMT",
    ] {
        assert_eq!(wait(&[("retry-after", junk)]), None, "{junk}");
        assert_eq!(wait(&[("x-ratelimit-reset", junk)]), None, "{junk}");
    }
    assert_eq!(wait(&[("x-ratelimit-reset", "1000000000")]), None);
    assert_eq!(
        wait(&[("retry-after", "5"), ("x-ratelimit-reset", "9")]),
        Some(secs(5))
    );
    assert_eq!(
        wait(&[("retry-after", "x"), ("x-ratelimit-reset", "9")]),
        Some(secs(9))
    );
    for name in ["retry-after", "x-ratelimit-reset"] {
        let huge = wait(&[(name, "99999999999999999999999")]).unwrap();
        assert!(huge > Duration::from_hours(24 * 365 * 100));
    }
}

#[tokio::test]
async fn a_wait_past_the_deadline_or_the_cap_returns_the_response_at_once() {
    let capped = Rig::stages().replace(Retry::builder().max_retry_after(secs(29)));
    let hurried = Rig::stages().insert(0, seawall::Timeout::builder().duration(secs(29)));
    for stages in [capped, hurried] {
        let rig = Rig::of(stages);
        let server = Server::start([answer("503 Busy\r\nRetry-After: 30", "later"), ok()]);
        let response = Via::Reqwest
            .caller(rig.layer())
            .send(get(&server.url))
            .await
            .unwrap();
        assert_eq!(text(response).await.unwrap(), "later");
        assert_eq!((server.count(), rig.clock.elapsed()), (1, secs(0)));
    }
}

#[tokio::test]
async fn a_policy_can_list_statuses_by_kind() {
    let kind = ErrorKind::named;
    let stages = (Rig::stages().replace(Retry::builder().retry_on(kind("http-5xx"))))
        .replace(CircuitBreaker::builder().record_on(kind("http-4xx")));
    for (method, head, requests, recorded) in [
        ("GET", "500 Oops", 3, (3, 0)),
        ("POST", "500 Oops", 1, (1, 0)),
        ("GET", "429 Slow", 1, (0, 0)),
        ("POST", "404 Gone", 1, (0, 1)),
    ] {
        let (rig, server) = (Rig::of(stages.clone()), Server::start([answer(head, "no")]));
        let answered = Via::Hyper
            .caller(rig.layer())
            .send(get(&server.url).method(method))
            .await;
        assert_eq!(text(answered.unwrap()).await.unwrap(), "no");
        assert_eq!(
            (server.count(), rig.recorded()),
            (requests, recorded),
            "{method} {head}"
        );
    }
}

#[tokio::test]
async fn a_date_that_the_server_must_ignore_is_no_condition() {
    const DATE: &str = "Sun, 06 Nov 1994 08:49:37 GMT";
    for headers in [
        &[("If-Unmodified-Since", "1994-11-06T08:49:37Z")][..],
        &[("If-Unmodified-Since", DATE), ("If-Unmodified-Since", DATE)],
        &[("If-Unmodified-Since", DATE), ("If-Match", "*")],
    ] {
        let server = Server::start([answer("503 Busy", "")]);
        let request = (headers.iter()).fold(post(&server.url), |it, &(name, value)| {
            it.header(name, value)
        });
        Via::Hyper
            .caller(Rig::new().layer())
            .send(request)
            .await
            .unwrap();
        assert_eq!(server.count(), 1, "{headers:?}");
    }
}

#[tokio::test]
async fn a_retry_after_of_zero_does_not_hide_the_quotas_reset() {
    let rig = Rig::new();
    let server = Server::start([
        answer("429 Slow\r\nRetry-After: 0\r\nX-RateLimit-Reset: 7", ""),
        ok(),
    ]);
    assert_eq!(
        status(Via::Hyper.caller(rig.layer()).send(get(&server.url)).await),
        200
    );
    assert!(rig.clock.elapsed() >= secs(7));
}

#[tokio::test]
async fn a_hint_that_is_junk_negative_or_past_leaves_the_ordinary_backoff() {
    for hint in ["soon", "-5", "Sun, 06 Nov 1994 08:49:37 GMT"] {
        let (rig, head) = (Rig::new(), format!("503 Busy\r\nRetry-After: {hint}"));
        let server = Server::start([answer(&head, ""), ok()]);
        let answered = Via::Hyper.caller(rig.layer()).send(get(&server.url)).await;
        assert_eq!((status(answered), rig.clock.elapsed()), (200, BACKOFF));
    }
}

#[test]
fn a_moment_is_read_by_the_servers_own_clock() {
    let wait = |lines: &[_]| judge(&Rules::default(), 429, lines).retry_after();
    let date = ("date", "Sun, 06 Nov 1994 08:49:07 GMT");
    for hint in [
        ("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"),
        ("retry-after", "Sunday, 06-Nov-94 08:49:37 GMT"),
        ("retry-after", "Sun Nov  6 08:49:37 1994"),
        ("x-ratelimit-reset", "784111777"),
    ] {
        assert_eq!(wait(&[date, hint]), Some(secs(30)), "{hint:?}");
        assert_eq!(wait(&[("date", "junk"), hint]), None, "{hint:?}");
    }
    const LAST: &str = "Fri, 31 Dec 9999 23:59:59 GMT";
    assert_eq!(wait(&[("date", LAST), ("retry-after", LAST)]), None);
}

#[test]
fn a_quotas_reset_is_no_hint_while_some_of_it_is_left() {
    for (remaining, expected) in [
        ("4999", None),
        ("0", Some(secs(3000))),
        ("x", Some(secs(3000))),
    ] {
        let lines = [
            ("x-ratelimit-reset", "3000"),
            ("x-ratelimit-remaining", remaining),
        ];
        assert_eq!(
            judge(&Rules::default(), 429, &lines).retry_after(),
            expected
        );
    }
}

#[tokio::test]
async fn a_conflict_over_a_key_that_is_still_in_use_is_not_the_answer() {
    let keyed = |url: &str| post(url).header("Idempotency-Key", "order-7");
    let busy = || answer("409 Conflict", "");
    for via in both_clients() {
        let rig = Rig::new();
        let server = Server::start([silence().advance(&rig.clock, ATTEMPT), busy(), ok()]);
        assert_eq!(
            status(via.caller(rig.layer()).send(keyed(&server.url)).await),
            200
        );

        let rig = Rig::of(Rig::stages().insert(1, Hedge::builder().delay(ms(75))));
        let signal = Arc::new(Notify::new());
        let slow = silence().advance(&rig.clock, ms(75)).wait_for(&signal);
        let server = Server::start([slow.write("HTTP/1.1 204 Done\r\n\r\n"), busy()]);
        let caller = via.caller(rig.layer().rules(Rules::default().hedge_idempotent(true)));
        let (answered, ()) = tokio::join!(caller.send(keyed(&server.url)), async {
            until(|| server.count() == 2 && rig.running() <= 1).await;
            signal.notify_one();
        });
        assert_eq!(status(answered), 204);

        let server = Server::start([busy(), ok()]);
        assert_eq!(
            status(caller.send(get(&server.url).method("PUT")).await),
            409
        );
    }
}
