//! Sets of statuses, and what each status means unless a rule names it.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive};

use http::StatusCode;
use seawall::Verdict;

use super::kind;
use crate::grpc;

/// One status or many: `503`, `StatusCode::CONFLICT`, `500..=599`, `[409, 423]`, or `..` for all.
///
/// Numbers below 100 are gRPC codes, and a `tonic::Code` converts too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statuses(Vec<RangeInclusive<u16>>);

impl Statuses {
    pub(super) fn contains(&self, status: u16) -> bool {
        self.0.iter().any(|range| range.contains(&status))
    }
}

impl From<RangeInclusive<u16>> for Statuses {
    fn from(range: RangeInclusive<u16>) -> Self {
        Self(vec![range])
    }
}

impl From<Range<u16>> for Statuses {
    fn from(range: Range<u16>) -> Self {
        let last = range.end.checked_sub(1);
        Self(last.map(|last| range.start..=last).into_iter().collect())
    }
}

impl From<RangeFrom<u16>> for Statuses {
    fn from(range: RangeFrom<u16>) -> Self {
        (range.start..=u16::MAX).into()
    }
}

impl From<RangeFull> for Statuses {
    fn from(_: RangeFull) -> Self {
        (0..).into()
    }
}

impl From<u16> for Statuses {
    fn from(status: u16) -> Self {
        (status..=status).into()
    }
}

impl From<StatusCode> for Statuses {
    fn from(status: StatusCode) -> Self {
        status.as_u16().into()
    }
}

impl<S: Into<Statuses>, const N: usize> From<[S; N]> for Statuses {
    fn from(sets: [S; N]) -> Self {
        sets.into_iter().collect()
    }
}

impl<S: Into<Statuses>> FromIterator<S> for Statuses {
    fn from_iter<I: IntoIterator<Item = S>>(sets: I) -> Self {
        Self(sets.into_iter().flat_map(|set| set.into().0).collect())
    }
}

pub(super) fn usual_verdict(status: u16, has_key: bool) -> Verdict {
    match status {
        100..400 | grpc::OK => Verdict::success(),
        408 => Verdict::try_again().with_kind(kind::CLIENT_ERROR),
        // The server is still working on another attempt with the same idempotency key.
        409 if has_key => Verdict::try_again().with_kind(kind::CLIENT_ERROR),
        // The request came to the wrong server, or too early in a TLS handshake, and was not processed.
        421 | 425 => Verdict::try_again()
            .without_effect()
            .with_kind(kind::CLIENT_ERROR),
        429 | grpc::RESOURCE_EXHAUSTED => Verdict::try_again().with_kind(kind::THROTTLED),
        502..=504 | 529 | grpc::UNAVAILABLE => Verdict::failure().with_kind(kind::SERVER_ERROR),
        500.. | grpc::UNKNOWN | grpc::INTERNAL | grpc::DATA_LOSS => {
            Verdict::fatal().with_kind(kind::SERVER_ERROR)
        }
        grpc::DEADLINE_EXCEEDED => Verdict::failure().with_kind(kind::TIMEOUT),
        grpc::CANCELLED => Verdict::ignore(),
        _ => Verdict::success().with_kind(kind::CLIENT_ERROR),
    }
}

/// Whether the server, or a proxy in front of it, would have turned any request away.
pub(super) fn says_unavailable(status: u16, verdict: Verdict) -> bool {
    matches!(status, 502 | 503 | 529 | grpc::UNAVAILABLE) || verdict.kind() == Some(kind::THROTTLED)
}
