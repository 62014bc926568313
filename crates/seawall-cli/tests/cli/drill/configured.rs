use crate::command::{Finished, among, seawall};
use crate::server::{Server, hang};

const TWO: &str = "seawall.pipelines:
  four: {retry: {max-attempts: 4, wait-duration: 1ms}}
  closed: {bulkhead: {max-concurrent-calls: 0}}";

fn drill(file: &str, flags: &str) -> Finished {
    let arguments = format!("drill --config app.yml --calls 5 --rate 100 --json {flags}");
    among(&[("app.yml", file)], seawall(&arguments))
}

#[test]
fn the_named_pipeline_guards_the_calls() {
    let server = Server::answering("503 Service Unavailable");
    let guarded = drill(TWO, &format!("--pipeline four --url {}", server.url())).guarded();
    assert_eq!(
        (guarded.failed, guarded.requests, server.requests().len()),
        (5, 20, 20)
    );
}

#[test]
fn it_takes_the_guarded_clients_place_in_the_built_in_drill() {
    let clients = drill(TWO, "--pipeline closed").clients();
    assert_eq!(
        (clients["guarded"].rejected, clients["bare"].requests),
        (5, 5)
    );
}

#[test]
fn the_only_pipeline_needs_no_name_and_its_lists_know_statuses() {
    let file = "resilience4j.retry.instances.only:
  wait-duration: 1
  retry-exceptions: [com.example.Oops, org.springframework.web.client.HttpServerErrorException]";
    for (head, requests) in [
        ("500 Internal Server Error", 15),
        ("429 Too Many Requests", 5),
    ] {
        let finished = drill(file, &format!("--url {}", Server::answering(head).url()));
        assert_eq!(finished.guarded().requests, requests, "{head}");
        assert!(finished.stderr.contains("com.example.Oops"), "{finished:?}");
    }
}

#[test]
fn nothing_is_sent_without_a_valid_pipeline() {
    let server = Server::answering("200 OK");
    for (file, flags, code, message) in [
        (TWO, "", 2, r#"choose one of ["closed", "four"]"#),
        (TWO, "--pipeline five", 2, r#"no pipeline "five""#),
        ("seawall.defaults.retry.max-attempts: 0", "", 1, "app.yml:1"),
    ] {
        let finished = drill(file, &format!("--url {} {flags}", server.url()));
        assert_eq!((finished.code, &*finished.stdout), (Some(code), ""));
        assert!(finished.stderr.contains(message), "{finished:?}");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn an_entrys_read_timeout_ends_a_request_that_hangs() {
    let server = Server::start(|_, stream| hang(stream));
    let file = "riptide.clients.a.connections.socket-timeout: 50 milliseconds";
    let guarded = drill(file, &format!("--url {}", server.url())).guarded();
    assert_eq!((guarded.failed, guarded.requests), (5, 5));
}
