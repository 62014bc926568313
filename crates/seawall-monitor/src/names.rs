//! The name under which a pipeline or a policy is published.
//!
//! A name is what routes and series are looked up by, so it cannot be withheld as a message is. But
//! a key is often a URL, whose credentials, query and fragment are left out. It stands inside other
//! text, often with no scheme or an unescaped password, so a URL parser would not find it.

use std::borrow::Cow;

const QUERY_MARKS: [char; 3] = ['?', '#', ';'];

/// `text` without credentials, query strings and fragments.
pub fn public_name(text: &str) -> Cow<'_, str> {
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
            assert_eq!(public_name(text), public);
        }
        for harmless in [
            "why? ask ann@shop.test; see #7",
            "https://shop.test/@ann",
            "é?\n",
        ] {
            assert_eq!(public_name(harmless), harmless);
        }
    }
}
