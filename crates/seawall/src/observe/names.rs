//! The name under which a pipeline or a policy is published.
//!
//! A name is what routes and series are looked up by, so it cannot be withheld as a message is. But
//! a key is often a URL, whose credentials, query and fragment are left out. It stands inside other
//! text, often with no scheme or an unescaped password, so a URL parser would not find it. A key may
//! also be an API token, so one that looks random is shortened.

use std::borrow::Cow;

use crate::base::stable_hash;

/// Anything shorter is too weak for a token, and is likely to be an id.
const SHORTEST_TOKEN: usize = 20;
/// This much of a token is kept, so that its owner can recognise it.
const SHOWN_OF_TOKEN: usize = 6;

const QUERY_MARKS: [char; 3] = ['?', '#', ';'];

/// The name of a pipeline or a policy as [redacted events](crate::Event::redacted) and the monitor publish it.
///
/// A URL in it loses its credentials, query and fragment. A [key](crate::KeyedPipelines) with a run of
/// 20 or more characters that looks random is cut six characters into that run, and ends in a hash.
///
/// ```
/// use seawall::redacted_name;
///
/// assert_eq!(redacted_name("hosts[https://ann:pw@shop.example/?key=1]"), "hosts[https://shop.example/]");
/// assert!(redacted_name("tenants[Bearer 9fK2mQ7xLp4Zr8Tb1Vw6Yc3N]").starts_with("tenants[Bearer 9fK2mQ~"));
/// ```
pub fn redacted_name(name: &str) -> Cow<'_, str> {
    let name = without_url_secrets(name);
    // A cut URL is treated as on any later pass, so that a redacted name stays as it is.
    without_token(&name).map_or(name, |cut| without_url_secrets(&cut).into_owned().into())
}

fn without_token(name: &str) -> Option<String> {
    let (family, rest) = name.split_once('[')?;
    let (key, stage) = rest.rsplit_once(']')?;
    let runs = |signs: &'static str| {
        key.split(move |it: char| !it.is_ascii_alphanumeric() && !signs.contains(it))
    };
    // Base64 has slashes. A run that starts with one is a path, whose steps are looked at one by one.
    let mut runs = runs("-_+=/")
        .filter(|run| !run.starts_with('/'))
        .chain(runs("-_+="));
    let token = runs.find(|run| run.len() >= SHORTEST_TOKEN && looks_random(run.as_bytes()))?;
    let shown = &key[..key.find(token)? + SHOWN_OF_TOKEN];
    Some(format!(
        "{family}[{shown}~{:016x}]{stage}",
        stable_hash(&[key.as_bytes()])
    ))
}

/// Words seldom have digits in their midst, or more than a quarter of their letters in each case.
fn looks_random(run: &[u8]) -> bool {
    let is_switch = |pair: &&[u8]| {
        pair.iter().any(u8::is_ascii_digit) && pair.iter().any(u8::is_ascii_alphabetic)
    };
    let is_common =
        |class: fn(&u8) -> bool| run.iter().filter(|it| class(it)).count() > run.len() / 4;
    run.windows(2).filter(is_switch).count() >= 4
        || (is_common(u8::is_ascii_uppercase) && is_common(u8::is_ascii_lowercase))
}

fn without_url_secrets(text: &str) -> Cow<'_, str> {
    if !text.contains(['@', '?', '#', ';', '~']) {
        return text.into();
    }
    let mut public = String::with_capacity(text.len());
    for piece in text.split_inclusive(char::is_whitespace) {
        let word = piece
            .trim_end_matches(|last: char| last.is_whitespace() || ")]}>\"'`,.:".contains(last));
        add_word(&mut public, word);
        public += &piece[word.len()..];
    }
    public.into()
}

/// One word may hold several URLs, as a list of hosts or compact JSON does.
fn add_word(public: &mut String, word: &str) {
    let (mut rest, mut has_scheme) = (word, false);
    if let Some((before, after)) = word.split_once("://")
        && without_query(word, false).len() > before.len()
    {
        public.extend([&without_bare_credentials(before), "://"]);
        (rest, has_scheme) = (without_credentials(after), true);
        while let Some((before, after)) = rest.split_once("://")
            && !before.contains(QUERY_MARKS)
        {
            public.extend([before, "://"]);
            rest = without_credentials(after);
        }
    }
    match has_scheme {
        true => *public += without_query(rest, true),
        false => *public += without_query(&without_bare_credentials(rest), false),
    }
}

/// `rest` is what follows a `://`.
fn without_credentials(rest: &str) -> &str {
    let searched = room_for_credentials(rest);
    let after_at = searched.rfind('@').map(|at| at + 1);
    &rest[after_at.max(cut_in(searched)).unwrap_or(0)..]
}

/// With no scheme, only `user:password@` is taken for credentials.
fn without_bare_credentials(text: &str) -> Cow<'_, str> {
    let before_at = room_for_credentials(text).rsplit_once('@');
    match before_at.and_then(|(secret, _)| Some((secret.split_once(':')?.0, secret.len()))) {
        Some((user, at)) => {
            // A key's name has that of its keyed pipelines before it.
            let family = user.find('[').map_or("", |bracket| &user[..=bracket]);
            [family, &text[at + 1..]].concat().into()
        }
        None => text.into(),
    }
}

fn room_for_credentials(rest: &str) -> &str {
    let authority = rest.split(['/', '?', '#', ';']).next().unwrap_or(rest);
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let port = host.rsplit_once(':').filter(|_| !host.ends_with(']'));
    // A port that is not a number is really the start of a password with a `/`, `?`, `#` or `;` in
    // it.
    let is_cut_short = port.is_some_and(|(_, port)| port.parse::<u16>().is_err());
    if is_cut_short { rest } else { authority }
}

/// Where the hash starts in a key that was cut short. The cut may have taken the `@`, so everything
/// before the hash may be credentials.
fn cut_in(text: &str) -> Option<usize> {
    let at = text.rfind('~')?;
    let hash = text.as_bytes().get(at + 1..at + 17)?;
    hash.iter().all(u8::is_ascii_hexdigit).then_some(at)
}

fn without_query(rest: &str, has_scheme: bool) -> &str {
    let marks: &[char] = if has_scheme { &QUERY_MARKS } else { &['?'] };
    match rest.split_once(marks) {
        Some((path, query)) if has_scheme || query.contains('=') => path,
        _ => rest,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_looks_like_a_token_is_cut_and_stays_distinct() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let hex = format!("{:032x}", random.u128(..));
            let letters = String::from_iter((0..40).map(|_| random.alphanumeric()));
            for (before, token) in [
                ("", &hex),
                ("Bearer ", &letters),
                ("sk-live-", &letters),
                ("a.b.", &hex),
            ] {
                let name = format!("tenants[{before}{token}]/total");
                let public = redacted_name(&name);
                assert!(
                    !public.contains(&token[6..16]) && public.ends_with("]/total"),
                    "{public}"
                );
                assert_eq!(redacted_name(&public), public);
                assert_ne!(redacted_name(&name.replace(']', "0]")), public);
            }
        }
        for key in [
            "Qm7xLp4Z/r8Tb1Vw6Yc/3NfK2mQhD0sGaE",
            "https://a1b2c3d4e5f6a7b8c9d0e1.example/x",
            "/hooks/9fK2mQ7xLp4Zr8Tb1Vw6Yc3N",
        ] {
            let public = redacted_name(&format!("keys[{key}]")).into_owned();
            assert!(!public.contains(&key[18..28]), "{public}");
            assert_eq!(redacted_name(&public), public);
        }
        for key in [
            "GET /s3/v1/oauth2/ec2/tokens/{id}",
            "tenant-1234567890123456789",
            "orders-prod-eu-west-1-20240101.example.com:443",
            "/shop.Stock/CountItemsInWarehouseByRegion",
        ] {
            let name = format!("keys[{key}]");
            assert_eq!(redacted_name(&name), name);
        }
    }

    #[test]
    fn secrets_leave_and_the_rest_stays() {
        for (text, public) in [
            (
                "for url (https://ann:pw@shop.test/a?key=1): reset",
                "for url (https://shop.test/a): reset",
            ),
            (
                "redis://:pw@a:1/0,redis://:pw@b:1/0",
                "redis://a:1/0,redis://b:1/0",
            ),
            (
                r#"["http://a/@ann","http://b:pw@c/?key=1"]"#,
                r#"["http://a/@ann","http://c/"]"#,
            ),
            ("http://a/#token=1&next=http://b", "http://a/"),
            ("redis://:pw@cache:6379/0", "redis://cache:6379/0"),
            ("https://token@shop.test", "https://shop.test"),
            ("postgres://ann:p/w?x@db/shop?ssl=1", "postgres://db/shop"),
            ("postgres://ann:p@w@db/shop", "postgres://db/shop"),
            ("http://[::1]:80/a?mail=a@b.test&key=1", "http://[::1]:80/a"),
            (
                "http://shop.test/#access_token=1 and ftp://a:b@c",
                "http://shop.test/ and ftp://c",
            ),
            ("jdbc:sqlserver://db;password=pw", "jdbc:sqlserver://db"),
            ("GET /items?key=1&next=http://b failed", "GET /items failed"),
            ("ann:pw@tcp(db:3306)/shop", "tcp(db:3306)/shop"),
            ("hosts[ann:pw@db]/total", "hosts[db]/total"),
            (
                "/lib/@pay/get(http://ann:pw@a/?key)",
                "/lib/@pay/get(http://a/)",
            ),
            (r#"["why?","http://ann:pw@a"]"#, r#"["why?","http://a"]"#),
            ("/login?http://a/&key=1", "/login"),
            (
                "hosts[https://ann:pw@shop.test?key=1]",
                "hosts[https://shop.test]",
            ),
        ] {
            assert_eq!(redacted_name(text), public);
        }
        for harmless in [
            "why? ask ann@shop.test; see #7",
            "https://shop.test/@ann",
            "é?\n",
        ] {
            assert_eq!(redacted_name(harmless), harmless);
        }
    }
}
