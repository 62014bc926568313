//! Which headers and parameters say who is asking.

/// A name with one of these words may.
const WORDS: [&str; 15] = [
    "authorization",
    "auth",
    "cookie",
    "key",
    "apikey",
    "token",
    "secret",
    "password",
    "session",
    "tenant",
    "account",
    "organization",
    "project",
    "user",
    "client",
];

/// These have such a word, and differ from one request to the next or are the same for all.
const EXCEPTIONS: [&str; 5] = [
    "user-agent",
    "idempotency-key",
    "x-idempotency-key",
    "x-client-request-id",
    "x-ms-client-request-id",
];

/// `name` is in lower case.
pub fn names_owner(name: &str) -> bool {
    name.split(['-', '_']).any(|word| WORDS.contains(&word)) && !EXCEPTIONS.contains(&name)
}

/// Whether the value would let its reader pass for the owner. A signature differs for each request.
pub fn is_secret(name: &str) -> bool {
    names_owner(name)
        || name
            .split(['-', '_'])
            .any(|word| ["sig", "signature", "credential", "jwt"].contains(&word))
}
