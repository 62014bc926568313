use super::drill;
use crate::server::Server;

#[track_caller]
fn assert_refused(flags: &str, message: &str) {
    let run = drill(flags);
    assert_eq!((run.code, run.stdout.as_str()), (Some(2), ""), "{flags}");
    assert!(run.stderr.contains(message), "{flags}: {}", run.stderr);
    assert!(!run.stderr.contains("hunter2"), "{flags}: {}", run.stderr);
}

#[test]
fn the_rate_the_seconds_and_the_calls_decide_how_many_calls_are_made() {
    let server = Server::answering("200 OK");
    for (flags, calls) in [
        ("--seconds 0.5", 5),
        ("--calls 3", 3),
        ("--rate 50 --seconds 1.1", 55),
        ("--rate 0.01 --seconds 0.01", 1),
        ("--rate 100 --seconds 0.1 --calls 500", 10),
        ("--rate 100 --seconds 500 --calls 7", 7),
        ("--rate 0.01 --seconds 1 --calls 1000000", 1),
    ] {
        let run = drill(&format!("--url {} --json {flags}", server.url()));
        assert_eq!(run.guarded().calls, calls, "{flags}");
    }
}

#[test]
fn a_bad_number_is_refused_with_the_allowed_range() {
    for value in ["0", "-1", "-0.5", "NaN", "inf", "1e300", "1e-300", "fast"] {
        assert_refused(&format!("--rate {value}"), "from 0.01 to 10000");
        assert_refused(&format!("--seconds {value}"), "from 0.01 to 86400");
    }
    for value in ["0", "-1", "1.5", "NaN", "99999999999999999999999"] {
        assert_refused(&format!("--calls {value}"), "from 1 to 864000000");
    }
    assert_refused("--rate 1001", "at most 1000 without --url");
    assert_refused("--calls 90000 --rate 1", "limit of 86400 seconds");
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    let needs_scheme = "must start with http:// or https://";
    assert_refused("--url ann:hunter2@service.invalid", needs_scheme);
    assert_refused("--url ftp://ann:hunter2@127.0.0.1", needs_scheme);
    assert_refused("--url=", needs_scheme);
    assert_refused("--url http://ann:hunter2@127.0.0.1:99999", "invalid port");
    assert_refused("--url http://", "empty host");
    assert_refused("http://ann:hunter2@127.0.0.1", "use --url");
}

#[test]
fn a_loopback_url_needs_no_scheme() {
    let server = Server::answering("200 OK");
    for path in ["/a", "/b?next=http://x"] {
        let run = drill(&format!("--url {}{path} --calls 1 --json", server.address));
        assert_eq!(run.guarded().succeeded, 1);
        let request = server.requests().pop().unwrap();
        assert!(request.starts_with(&format!("GET {path} ")), "{request}");
    }
}
