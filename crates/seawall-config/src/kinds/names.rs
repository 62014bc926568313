//! The names that need no declaration.

/// The kinds that every file may name.
pub(crate) const BUILT_IN: &[&str] = &[
    "any",
    "io",
    "timeout",
    CLIENT_TIMEOUT,
    "breaker-open",
    "rate-limited",
    "bulkhead-full",
    "overloaded",
    "throttled",
    "http-4xx",
    "http-429",
    "http-5xx",
];

/// Java reports a bad status, and a client's own timeout, by throwing.
const ANY_EXCEPTION: &[&str] = &["any", "http-4xx", "http-5xx"];
const HTTP_STATUS: &[&str] = &["http-4xx", "http-5xx"];
const TRANSPORT: &[&str] = &["io", CLIENT_TIMEOUT];
pub(crate) const CLIENT_TIMEOUT: &str = "client-timeout";

/// Java's classes by the kinds that they stand for. Nested classes are written with a dot.
pub(crate) const JAVA_CLASSES: &[(&[&str], &[&str])] = &[
    (
        ANY_EXCEPTION,
        &[
            "java.lang.Throwable",
            "java.lang.Exception",
            "java.lang.RuntimeException",
        ],
    ),
    (
        TRANSPORT,
        &[
            "java.io.IOException",
            "java.io.UncheckedIOException",
            "org.springframework.web.client.ResourceAccessException",
            "org.springframework.web.reactive.function.client.WebClientRequestException",
            "feign.RetryableException",
        ],
    ),
    (
        &["io"],
        &[
            "java.net.SocketException",
            "java.net.ConnectException",
            "java.net.UnknownHostException",
        ],
    ),
    (
        &["timeout"],
        &[
            "java.util.concurrent.TimeoutException",
            "java.net.SocketTimeoutException",
            "java.net.http.HttpTimeoutException",
            "io.netty.handler.timeout.ReadTimeoutException",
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
        HTTP_STATUS,
        &[
            "org.springframework.web.client.HttpStatusCodeException",
            "org.springframework.web.client.RestClientResponseException",
            "org.springframework.web.reactive.function.client.WebClientResponseException",
        ],
    ),
    (
        &["http-4xx", "http-5xx", "io", CLIENT_TIMEOUT],
        &[
            "org.springframework.web.client.RestClientException",
            "feign.FeignException",
        ],
    ),
];
