use super::{drill, finish, seawall};
use crate::server::Server;

#[test]
fn the_guarded_client_spares_the_service_and_recovers() {
    let run = drill("--json");
    let clients = run.clients();
    assert!(clients.keys().eq(["bare", "guarded", "retrying"]));
    assert!(clients.values().all(|client| client.calls == 1000));
    let [bare, retrying, guarded] = ["bare", "retrying", "guarded"].map(|name| clients[name]);

    assert_eq!((bare.requests, bare.rejected), (1000, 0));
    assert!(bare.failed > 250 && bare.p99_ms >= 3000, "{bare:?}");
    assert_eq!(retrying.rejected, 0);
    assert!(retrying.requests > 1400, "{retrying:?}");
    assert!(
        guarded.requests < 1100 && guarded.rejected > 25,
        "{guarded:?}"
    );
    assert!(
        guarded.succeeded + 20 >= bare.succeeded,
        "{guarded:?} and {bare:?}"
    );

    let mut rest = run.stderr.as_str();
    for step in [
        "is healthy",
        "is slow",
        "from closed to open",
        "is well again",
        "from open to closed",
    ] {
        let found = rest.split_once(step);
        (_, rest) = found.unwrap_or_else(|| panic!("no {step:?} in turn in\n{}", run.stderr));
    }
}

#[test]
fn a_short_drill_has_every_phase_and_a_plain_table_in_a_pipe() {
    let run = drill("--seconds 2");
    let heading = run.stdout.lines().next().unwrap();
    assert!(
        heading
            .split_whitespace()
            .eq(["bare", "retrying", "guarded"])
    );
    assert_eq!(run.row("Calls"), ["100"; 3]);
    assert_eq!(run.row("Requests sent")[0], "100");
    for label in ["requests sent to it", "p99 wait", "first success after"] {
        assert_eq!(run.row(label).len(), 3);
    }
    for phase in ["healthy", "slow", "down", "well again"] {
        assert!(run.stderr.contains(&format!("is {phase}")), "{run:?}");
    }
    assert!(!run.stderr.contains("/100"), "{run:?}");
    assert!(!(run.stdout + &run.stderr).contains(['\x1b', '\r']));
}

#[test]
fn it_needs_neither_a_proxy_nor_root_certificates() {
    let proxy = Server::answering("502 Bad Gateway");
    let mut command = seawall("drill --calls 1 --json");
    command.envs([("HTTP_PROXY", proxy.url()), ("ALL_PROXY", proxy.url())]);
    command.envs([("SSL_CERT_FILE", "missing"), ("SSL_CERT_DIR", "missing")]);
    assert_eq!(finish(&mut command).clients()["bare"].succeeded, 1);
    assert!(proxy.requests().is_empty());
}
