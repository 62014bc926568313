//! Input at and past the stated limits.

use std::fmt::Write;

use crate::support::{Checked, Folder, check, loader};

const MOST_BYTES: usize = 4 << 20;

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).fold(String::new(), |mut text, number| {
        writeln!(text, "{}", line(number)).unwrap();
        text
    })
}

#[test]
fn a_file_may_have_four_mebibytes_and_no_more() {
    let folder = Folder::new();
    let mut text = "seawall.defaults.preset: standard\n#".to_owned();
    text.push_str(&"x".repeat(MOST_BYTES - text.len()));
    Checked::of(loader().file(folder.write("full.yml", &text))).is_clean();
    text.push('x');
    Checked::of(loader().file(folder.write("over.yml", &text))).errors(&[(0, "limit of 4 MiB")]);
    check(&text).errors(&[(0, "limit of 4 MiB")]);
}

#[test]
fn deep_nesting_is_refused_in_every_syntax() {
    let nested = |open: &str, close: &str| open.repeat(100_000) + &close.repeat(100_000);
    for (name, text) in [
        ("app.yml", format!("a: {}", nested("[", "]"))),
        ("app.yml", "- ".repeat(100_000)),
        ("app.json", nested("[", "]")),
        ("app.toml", format!("a = {}", nested("[", "]"))),
        ("app.toml", format!("{}a = 1", "a.".repeat(100_000))),
        ("app.properties", format!("{}a = 1", "a.".repeat(100_000))),
    ] {
        Checked::of(loader().text(name, &text)).errors(&[(1, "limit")]);
    }
}

#[test]
fn short_keys_cannot_fill_the_memory() {
    // Each line makes 50 keys, beneath the 3 that they share.
    let file = |count| {
        let line = |key| format!("riptide.defaults.auth.k{key}{}=1", ".a".repeat(49));
        Checked::of(loader().text("app.properties", &lines(count, line)))
    };
    file(9999).errors(&[]);
    file(20_000).errors(&[(10_000, "limit of 500000 keys")]);
}

#[test]
fn a_parser_stops_at_the_limit_of_keys() {
    let items = "1,".repeat(500_000);
    for (name, text, line) in [
        ("app.yml", format!("a:\n  [{items}1]"), 2),
        ("app.json", format!("{{\"a\":\n[{items}1]}}"), 2),
        ("app.properties", "a\n".repeat(500_001), 500_001),
    ] {
        Checked::of(loader().text(name, &text)).errors(&[(line, "limit of 500000 keys")]);
    }
}

#[test]
fn aliases_cannot_multiply_a_file() {
    let doubled = lines(40, |level| {
        format!("l{}: &l{} [*l{level}, *l{level}]", level + 1, level + 1)
    });
    check(&format!("l0: &l0 lol\n{doubled}")).errors(&[(18, "aliases expand to more than")]);
}

#[test]
fn placeholders_cannot_multiply_a_value() {
    let doubled = lines(40, |level| {
        format!("l{}: ${{l{level}}}${{l{level}}}", level + 1)
    });
    check(&format!(
        "seawall.defaults.preset: ${{l40}}\nl0: ''\n{doubled}"
    ))
    .errors(&[(1, "past the limit")]);
}

#[test]
fn a_chain_of_bases_has_a_limit() {
    let chain = |length| {
        let configs = lines(length, |level| {
            format!("  c{level}.base-config: c{}", level + 1)
        });
        check(&format!(
            "resilience4j.retry.configs:\n{configs}  c{length}.max-attempts: 2"
        ))
    };
    assert!(chain(64).report.is_valid());
    chain(65).errors(&[(2, "limit of 64 configs")]);
}

#[test]
fn the_limit_holds_when_each_base_comes_first() {
    let chain = |length| {
        let configs = lines(length, |level| {
            format!("  c{}.base-config: c{level}", level + 1)
        });
        check(&format!(
            "resilience4j.retry.configs:\n  c0.max-attempts: 2\n{configs}"
        ))
    };
    assert!(chain(64).report.is_valid());
    chain(65).errors(&[(67, "limit of 64 configs")]);
}

#[test]
fn the_depth_of_a_key_counts_alike_in_every_section() {
    let file = |root: &str, levels: usize| format!("{root}:\n  {}a: 1", "a.".repeat(levels - 2));
    for root in ["app", "spring", "hystrix"] {
        check(&file(root, 64)).errors(&[]);
        check(&file(root, 65)).errors(&[(2, "limit of 64 levels")]);
    }
}

#[test]
fn a_likely_name_is_found_among_many_that_look_alike() {
    let configs = lines(100, |number| {
        format!("  configs.shared-settings-{number}.max-attempts: 2")
    });
    check(&format!(
        "resilience4j.retry:\n  instances.a.base-config: shared-setings-73\n{configs}"
    ))
    .errors(&[(2, "did you mean `shared-settings-73`?")]);
}

#[test]
fn only_so_many_problems_are_listed() {
    let checked = check(&format!(
        "seawall.defaults:\n{}",
        lines(3000, |key| format!("  k{key}: 1"))
    ));
    let diagnostics = checked.report.diagnostics();
    assert_eq!(diagnostics.len(), 1001);
    assert!(
        diagnostics[1000]
            .message()
            .contains("more than 1000 errors")
    );
}

#[test]
fn thousands_of_pipelines_load() {
    let instances = lines(5000, |number| {
        format!("    p{number}.max-attempts: {}", number + 1)
    });
    let file = format!(
        "resilience4j.retry:\n  configs.default.wait-duration: 1s\n  instances:\n{instances}"
    );
    let config = loader().text("app.yml", &file).load().unwrap();
    assert_eq!(config.pipelines().count(), 5000);
    assert_eq!(
        config.pipeline("p4999").unwrap().analysis().max_requests(),
        Some(5000)
    );
}
