//! The names that need no declaration. The manual's tests include this file, so it imports nothing.

/// The kinds that every file may name.
pub(crate) const BUILT_IN: &[&str] = &[
    "any",
    "unchecked",
    "io",
    "socket",
    "connect",
    "unknown-host",
    "tls",
    "timeout",
    "policy-timeout",
    "io-timeout",
    "client-timeout",
    "breaker-open",
    "rate-limited",
    "bulkhead-full",
    "overloaded",
    "throttled",
    "http-4xx",
    "http-429",
    "http-5xx",
    "sql-conflict",
];

/// Java's classes by the kinds that they stand for. Nested classes are written with a dot.
///
/// Resilience4j matches a class and its subclasses, so a class covers the outcomes for which Java
/// would have thrown one of those. Its HTTP clients throw an unchecked exception for a bad status.
pub(crate) const JAVA_CLASSES: &[(&[&str], &[&str])] = &[
    (
        &["any", "http-4xx", "http-5xx"],
        &["java.lang.Throwable", "java.lang.Exception"],
    ),
    (
        &["unchecked", "http-4xx", "http-5xx"],
        &["java.lang.RuntimeException"],
    ),
    (
        &["io", "client-timeout"],
        &["java.io.IOException", "java.io.UncheckedIOException"],
    ),
    (&["socket"], &["java.net.SocketException"]),
    (&["connect"], &["java.net.ConnectException"]),
    (&["unknown-host"], &["java.net.UnknownHostException"]),
    (
        &["io-timeout"],
        &[
            "java.net.SocketTimeoutException",
            "java.net.http.HttpTimeoutException",
        ],
    ),
    (
        &["client-timeout"],
        &["io.netty.handler.timeout.ReadTimeoutException"],
    ),
    (
        &["policy-timeout"],
        &["java.util.concurrent.TimeoutException"],
    ),
    (
        &["socket", "unknown-host", "tls", "io-timeout"],
        &[
            "org.springframework.web.client.ResourceAccessException",
            "org.springframework.web.reactive.function.client.WebClientRequestException",
            "feign.RetryableException",
        ],
    ),
    (
        &["breaker-open"],
        &["io.github.resilience4j.circuitbreaker.CallNotPermittedException"],
    ),
    (
        &["rate-limited"],
        &["io.github.resilience4j.ratelimiter.RequestNotPermitted"],
    ),
    (
        &["bulkhead-full"],
        &[
            "io.github.resilience4j.bulkhead.BulkheadFullException",
            "java.util.concurrent.RejectedExecutionException",
        ],
    ),
    (
        &["http-4xx"],
        &[
            "org.springframework.web.client.HttpClientErrorException",
            "feign.FeignException.FeignClientException",
        ],
    ),
    (
        &["http-429"],
        &[
            "org.springframework.web.client.HttpClientErrorException.TooManyRequests",
            "org.springframework.web.reactive.function.client.WebClientResponseException.TooManyRequests",
            "feign.FeignException.TooManyRequests",
        ],
    ),
    (
        &["http-5xx"],
        &[
            "org.springframework.web.client.HttpServerErrorException",
            "feign.FeignException.FeignServerException",
        ],
    ),
    (
        &["http-4xx", "http-5xx"],
        &[
            "org.springframework.web.client.HttpStatusCodeException",
            "org.springframework.web.client.RestClientResponseException",
            "org.springframework.web.reactive.function.client.WebClientResponseException",
        ],
    ),
    (
        &[
            "http-4xx",
            "http-5xx",
            "socket",
            "unknown-host",
            "tls",
            "io-timeout",
        ],
        &[
            "org.springframework.web.client.RestClientException",
            "feign.FeignException",
        ],
    ),
];
