//! The names by which files speak of errors.

use std::io;

use seawall::{ErrorKind, Verdict};
use seawall_config::Loader;

use crate::support::{Checked, loader, running};

fn retrying(keys: &str) -> Loader {
    loader().text(
        "app.yml",
        &format!("resilience4j.retry.instances.a: {{{keys}}}"),
    )
}

fn is_retried(loader: Loader, kind: io::ErrorKind) -> bool {
    let (pipeline, _) = running(loader, "a");
    pipeline
        .call(|| Err::<(), _>(io::Error::from(kind)))
        .unwrap_err()
        .attempts()
        > 1
}

fn not_found() -> ErrorKind {
    ErrorKind::matching("missing", |error: &io::Error| {
        error.kind() == io::ErrorKind::NotFound
    })
}

#[test]
fn common_java_classes_match_what_the_http_layers_report() {
    const KINDS: [&str; 5] = ["io", "timeout", "http-4xx", "http-429", "http-5xx"];
    for (class, expected) in [
        ("java.lang.Exception", &KINDS[..]),
        ("java.io.IOException", &["io", "timeout"]),
        ("java.net.ConnectException", &[]),
        ("java.net.SocketTimeoutException", &["timeout"]),
        ("java.util.concurrent.TimeoutException", &[]),
        (
            "org.springframework.web.client.HttpClientErrorException",
            &["http-4xx", "http-429"],
        ),
        (
            "org.springframework.web.client.HttpClientErrorException$TooManyRequests",
            &["http-429"],
        ),
        ("feign.FeignException.FeignServerException", &["http-5xx"]),
    ] {
        let (pipeline, _) = running(retrying(&format!("retry-exceptions: {class}")), "a");
        let is_retried = |kind: &&'static str| {
            let mut attempts = 0;
            let call = pipeline.prepare(|_| {
                attempts += 1;
                Ok::<_, &str>(())
            });
            call.classify(|_| Some(Verdict::failure().with_kind(kind)))
                .call()
                .unwrap();
            attempts > 1
        };
        assert_eq!(
            KINDS.into_iter().filter(is_retried).collect::<Vec<_>>(),
            expected,
            "{class}"
        );
    }
}

#[test]
fn they_match_rusts_errors_too() {
    let timeouts = || retrying("retry-exceptions: java.net.SocketTimeoutException");
    assert!(is_retried(timeouts(), io::ErrorKind::TimedOut));
    assert!(!is_retried(timeouts(), io::ErrorKind::NotFound));
    assert!(!is_retried(
        retrying("ignore-exceptions: java.io.IOException"),
        io::ErrorKind::NotFound
    ));
}

#[test]
fn a_rejection_is_retried_only_if_it_is_listed() {
    let limiter = "resilience4j.ratelimiter.instances.a: {limit-for-period: 1, limit-refresh-period: 1s, timeout-duration: 0}";
    for (list, is_retried) in [
        ("[]", false),
        (
            "io.github.resilience4j.ratelimiter.RequestNotPermitted",
            true,
        ),
    ] {
        let files = retrying(&format!("wait-duration: 1s, retry-exceptions: {list}"))
            .text("more.yml", limiter);
        let (pipeline, _) = running(files, "a");
        pipeline.call(|| Ok::<_, &str>(())).unwrap();
        assert_eq!(pipeline.call(|| Ok::<_, &str>(())).is_ok(), is_retried);
    }
}

#[test]
fn any_other_class_must_be_declared_or_waived() {
    for key in ["retry-exceptions", "retry-exception-predicate"] {
        let files = || retrying(&format!("{key}: com.example.Api$Missing"));
        Checked::of(files()).errors(&[(1, "must declare it with `Loader::java_class`")]);

        let declared = || files().java_class("com.example.Api.Missing", not_found());
        Checked::of(declared()).is_clean();
        assert!(is_retried(declared(), io::ErrorKind::NotFound));
        assert!(!is_retried(declared(), io::ErrorKind::Other));

        assert!(is_retried(
            files().waive("com.example.Api$Missing"),
            io::ErrorKind::Other
        ));
    }
}

#[test]
fn a_list_that_is_waived_whole_says_what_then_happens() {
    Checked::of(retrying("retry-exceptions: com.example.Oops").waive_all())
        .errors(&[])
        .warnings(&[(1, "left out here"), (1, "applies to every error")]);
}

#[test]
fn a_predicate_adds_to_its_list_but_one_of_results_starts_none() {
    let with = |keys| retrying(keys).java_class("com.example.Test", not_found());
    let both = "retry-exceptions: java.net.SocketTimeoutException, retry-exception-predicate: com.example.Test";
    assert!(
        is_retried(with(both), io::ErrorKind::NotFound)
            && is_retried(with(both), io::ErrorKind::TimedOut)
    );
    assert!(is_retried(
        with("result-predicate: com.example.Test"),
        io::ErrorKind::Other
    ));
    Checked::of(retrying("result-predicate: com.example.Test")).errors(&[(1, "com.example.Test")]);
}

#[test]
fn our_format_names_the_applications_kinds() {
    let files = |name: &str| {
        let file = format!("seawall.pipelines.a.retry.retry-exceptions: [{name}]");
        loader().text("app.yml", &file).error_kind(not_found())
    };
    assert!(is_retried(files("missing"), io::ErrorKind::NotFound));
    Checked::of(files("mising")).errors(&[(1, "did you mean `missing`?")]);
}

#[test]
fn a_class_that_cannot_be_matched_exactly_gets_a_warning_until_it_is_declared() {
    for (class, difference) in [
        ("java.lang.RuntimeException", "may have been checked"),
        ("java.io.UncheckedIOException", "some code has wrapped"),
        (
            "java.util.concurrent.RejectedExecutionException",
            "its own pools",
        ),
        ("java.net.http.HttpTimeoutException", "connect timeout"),
        ("feign.RetryableException", "Retry-After"),
    ] {
        let files = || retrying(&format!("ignore-exceptions: {class}"));
        Checked::of(files())
            .errors(&[])
            .warnings(&[(1, difference)]);

        let declared = || files().java_class(class, not_found());
        Checked::of(declared()).is_clean();
        assert!(!is_retried(declared(), io::ErrorKind::NotFound));
        assert!(is_retried(declared(), io::ErrorKind::ConnectionReset));
    }
}
