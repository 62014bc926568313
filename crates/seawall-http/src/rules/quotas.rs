//! What a response says is left of the provider's quotas, in each of the dialects.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{AGE, DATE};
use seawall::Allowance;
use sfv::{Dictionary, Item, List, ListEntry, Parser};

use crate::numbers::{digits, http_date, span};

/// A reset is a wait for some servers and a Unix time for others. No quota lasts longer than this,
/// and no such time is earlier.
const LONGEST_QUOTA: Duration = Duration::from_secs(366 * 24 * 60 * 60);
/// A Unix time that is later than this, which is in the year 5138, is in milliseconds.
const LATEST_TIME: Duration = Duration::from_secs(100_000_000_000);
const SECOND: Duration = Duration::from_secs(1);
/// Our own parameters of the `RateLimit` field: the time in milliseconds, and that the quota is smooth.
pub const EXACT_TIME: &str = "seawall-ms";
pub const SMOOTH: &str = "seawall-smooth";

/// The dialects that have a header for each figure: what stands before and after the figure's name,
/// and the unit if the quota comes back gradually.
const FAMILIES: [(&str, &str, Option<&str>); 9] = [
    ("x-ratelimit-", "", None),
    ("x-rate-limit-", "", None),
    ("ratelimit-", "", None),
    ("x-ratelimit-", "-requests", Some("requests")),
    ("x-ratelimit-", "-tokens", Some("tokens")),
    ("anthropic-ratelimit-requests-", "", Some("requests")),
    ("anthropic-ratelimit-tokens-", "", Some("tokens")),
    (
        "anthropic-ratelimit-input-tokens-",
        "",
        Some("input-tokens"),
    ),
    (
        "anthropic-ratelimit-output-tokens-",
        "",
        Some("output-tokens"),
    ),
];

/// Every quota of which a response gives both what is left and when it resets.
pub fn read(headers: &HeaderMap) -> Vec<Allowance> {
    read_with(headers, None)
}

/// For a refusal: the time until every quota that is spent has reset. One that gives only its reset
/// is taken to be spent.
pub fn spent_for(headers: &HeaderMap) -> Option<Duration> {
    let waits = read_with(headers, Some(0))
        .into_iter()
        .filter_map(|it| it.spent_for());
    waits.max().filter(|wait| !wait.is_zero())
}

fn read_with(headers: &HeaderMap, unstated_remaining: Option<u64>) -> Vec<Allowance> {
    // Most responses have none, and this is all that they cost.
    let is_about_quota = |name: &str| {
        ["x-rate", "ratelimit", "anthropic-rate"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    let is_cached = || headers.get(AGE).and_then(|it| digits(it.as_bytes())) > Some(0);
    if !headers.keys().any(|name| is_about_quota(name.as_str())) || is_cached() {
        return Vec::new();
    }
    let of_family = |(before, after, unit): (&str, &str, Option<&str>)| {
        let value = |figure: &str| Some(headers.get([before, figure, after].concat())?.as_bytes());
        // A limit may be followed by its policies, as in `30, 30;w=1`.
        let count = |figure| {
            Some(
                span(
                    value(figure)?.split(|it| b",;".contains(it)).next()?,
                    SECOND,
                )?
                .as_secs(),
            )
        };
        let resets_in = reset(value("reset-after").or_else(|| value("reset"))?, headers)?;
        let allowance = Allowance::new(count("remaining").or(unstated_remaining)?, resets_in)
            .limit(count("limit"));
        let name = value("resource")
            .or_else(|| value("bucket"))
            .and_then(|it| str::from_utf8(it).ok());
        Some(
            allowance
                .name(name.unwrap_or(before))
                .unit(unit.unwrap_or("requests"))
                .smooth(unit.is_some()),
        )
    };
    FAMILIES
        .into_iter()
        .filter_map(of_family)
        .chain(standard(headers))
        .collect()
}

/// Seconds, a Unix time in seconds or milliseconds, a span such as `6m0s`, or an RFC 3339 time.
fn reset(value: &[u8], headers: &HeaderMap) -> Option<Duration> {
    let text = str::from_utf8(value).ok()?.trim();
    let moment = match span(value, SECOND).or_else(|| humantime::parse_duration(text).ok()) {
        Some(wait) if wait <= LONGEST_QUOTA => return Some(wait),
        Some(time) => SystemTime::UNIX_EPOCH.checked_add(if time > LATEST_TIME {
            time / 1000
        } else {
            time
        })?,
        None => humantime::parse_rfc3339(text).ok()?,
    };
    Some(
        moment
            .duration_since(servers_time(headers))
            .unwrap_or_default(),
    )
}

/// The IETF's `RateLimit` and `RateLimit-Policy` fields. Its drafts have named the parameters in
/// several ways.
fn standard(headers: &HeaderMap) -> Vec<Allowance> {
    let field =
        |name| Vec::from_iter(headers.get_all(name).iter().map(|it| it.as_bytes())).join(&b',');
    let items = |name| {
        Parser::new(&field(name))
            .parse::<List>()
            .unwrap_or_default()
            .into_iter()
            .filter_map(into_item)
    };
    let count = |item: &sfv::BareItem| u64::try_from(i64::from(item.as_integer()?)).ok();
    let parameter =
        |item: &Item, names: &[&str]| names.iter().find_map(|name| count(item.params.get(*name)?));
    let policies = Vec::from_iter(items("ratelimit-policy"));
    let of_item = |item: Item| {
        let policy = policies
            .iter()
            .find(|policy| policy.bare_item == item.bare_item);
        let unit = policy
            .and_then(|it| it.params.get("qu")?.as_string())
            .map_or("requests", |it| it.as_str());
        let in_seconds = || {
            parameter(&item, &["t", "w"])
                .or_else(|| parameter(policy?, &["w"]))
                .map(Duration::from_secs)
        };
        let resets_in = parameter(&item, &[EXACT_TIME])
            .map(Duration::from_millis)
            .or_else(in_seconds)?;
        let name = (item.bare_item.as_string().map(|it| it.as_str()))
            .or_else(|| Some(item.bare_item.as_token()?.as_str()))?;
        let allowance = Allowance::new(parameter(&item, &["r", "a"])?, resets_in)
            .limit(policy.and_then(|it| parameter(it, &["q"])));
        // A limit on concurrent requests is not spent, and has no reset to wait for.
        (unit != "concurrent-requests").then(|| {
            allowance
                .name(name)
                .unit(unit)
                .smooth(item.params.contains_key(SMOOTH))
        })
    };
    let as_dictionary = || {
        let members = Parser::new(&field("ratelimit"))
            .parse::<Dictionary>()
            .ok()?;
        let member = |name: &str| count(&into_item(members.get(name)?.clone())?.bare_item);
        Some(
            Allowance::new(member("remaining")?, Duration::from_secs(member("reset")?))
                .limit(member("limit")),
        )
    };
    items("ratelimit")
        .filter_map(of_item)
        .chain(as_dictionary())
        .collect()
}

fn into_item(entry: ListEntry) -> Option<Item> {
    match entry {
        ListEntry::Item(item) => Some(item),
        ListEntry::InnerList(_) => None,
    }
}

/// By the server's clock if it has given that, as ours may be ahead of it.
pub fn servers_time(headers: &HeaderMap) -> SystemTime {
    let date = headers.get(DATE).and_then(|it| http_date(it.as_bytes()));
    date.unwrap_or_else(SystemTime::now)
}
