//! The four syntaxes, as people really save them.

use serde_json::json;

use crate::support::{Checked, Folder, check, loader};

/// The same settings. Each has `max-attempts` on its third line.
const FILES: [(&str, &str); 4] = [
    (
        "app.yml",
        "# Réglages\nseawall.pipelines.café.retry:\n  max-attempts: 4\n  retry-on: [io, timeout]\n",
    ),
    (
        "app.toml",
        "# Réglages\n[seawall.pipelines.\"café\".retry]\nmax-attempts = 4\nretry-on = ['io', 'timeout']\n",
    ),
    (
        "app.json",
        "{\"é\": null, \"seawall\": {\"pipelines\": {\"café\":\n{\"retry\": {\n\"max-attempts\": 4,\n\"retry-on\": [\"io\", \"timeout\"]}}}}}\n",
    ),
    (
        "app.properties",
        "# Réglages\n\nseawall.pipelines.caf\\u00e9.retry.max-attempts = 4\nseawall.pipelines.caf\\u00e9.retry.retry-on io,timeout\n",
    ),
];

fn saved(name: &str, bytes: impl AsRef<[u8]>) -> Checked {
    let folder = Folder::new();
    Checked::of(loader().file(folder.write(name, bytes)))
}

fn ways_to_save(text: &str) -> [Vec<u8>; 5] {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r\n").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.into(),
    ]
}

#[test]
fn every_syntax_gives_the_same_however_it_is_saved() {
    let expected = json!({"max-attempts": 4, "retry-exceptions": ["io", "timeout"]});
    for (name, text) in FILES {
        for bytes in ways_to_save(text) {
            saved(name, bytes)
                .is_clean()
                .has("café", "retry", expected.clone());
        }
        for bytes in ways_to_save(&text.replace('4', "0")) {
            saved(name, bytes).errors(&[(3, "`max-attempts` is 0")]);
        }
    }
}

#[test]
fn a_no_break_space_is_a_space() {
    for (name, text) in &FILES[..3] {
        let pasted = saved(name, text.replace(' ', "\u{a0}"));
        pasted
            .is_clean()
            .has("café", "retry", json!({"max-attempts": 4}));
    }
}

#[test]
fn a_no_break_space_inside_a_value_is_kept() {
    // Each `_` is a no-break space.
    for (name, text, url) in [
        (
            "app.yml",
            "# it's é\nseawall.defaults:\n__http.base-url:_\"_a\\\"_b_\"_# \"c\"\n__timeout:_'2_s'_",
            "_a\"_b_",
        ),
        (
            "app.yml",
            "seawall.defaults:_{http.base-url:_'a''_b'_,_timeout:_2_s_}",
            "a'_b",
        ),
        (
            "app.yml",
            "seawall.defaults:\n__http.base-url:_a_b_\n__timeout:_2_s",
            "a_b",
        ),
        (
            "app.yml",
            "seawall.defaults:\n__http.base-url:_>-\n____a_b\n____c\n__timeout:_2s",
            "a_b c",
        ),
        (
            "app.toml",
            "[seawall.defaults]_# it's\nhttp.base-url_=_'_a_b'_\ntimeout_=_\"2_s\"",
            "_a_b",
        ),
        (
            "app.json",
            r#"{"seawall.defaults":_{"http.base-url":_"a\"_b_",_"timeout":_"2_s"}}"#,
            "a\"_b_",
        ),
        (
            "app.properties",
            "seawall.defaults.http.base-url=a_b\nseawall.defaults.timeout=2_s",
            "a_b",
        ),
    ] {
        let [text, url] = [text, url].map(|it| it.replace('_', "\u{a0}"));
        let checked = Checked::of(loader().text(name, &text));
        checked.has("default", "total", json!({"timeout-duration-ms": 2000}));
        // The text is no URL, which is the only complaint.
        assert_eq!(checked.report.diagnostics().len(), 1, "{text}");
        let http = checked.report.defaults().unwrap().http().unwrap();
        assert_eq!(http.base_url.as_deref(), Some(&*url), "{text}");
    }
}

#[test]
fn a_no_break_space_in_a_password_reaches_the_store() {
    let store = |password: &str| {
        let file = format!("seawall.store: {{url: 'redis://localhost', password: \"{password}\"}}");
        let config = loader().text("app.yml", &file).load().unwrap();
        config.store().unwrap().settings().clone()
    };
    let expected = seawall_redis::RedisStore::builder("redis://localhost");
    assert!(store("a\u{a0}b\u{a0}") == expected.password("a\u{a0}b\u{a0}"));
}

#[test]
fn a_name_in_the_wrong_encoding_is_explained() {
    let latin = b"# R\xe9glages\nseawall.pipelines.caf\xe9.retry.max-attempts: 4";
    saved("app.properties", latin)
        .is_clean()
        .has("café", "retry", json!({"max-attempts": 4}));
    saved("app.yml", latin).errors(&[(1, "save the file as UTF-8")]);
    saved("app.toml", b"# \xc3\xa9\r\n\r\na = '\xe9'").errors(&[(3, "save the file as UTF-8")]);
    saved(
        "app.yml",
        b"seawall.defaults.http.base-url: http://shop.example/caf\xe9",
    )
    .errors(&[(1, "save the file as UTF-8")]);
    saved(
        "app.properties",
        "seawall.pipelines.café.retry.max-attempts=4",
    )
    .has("cafÃ©", "retry", json!({"max-attempts": 4}));
}

#[test]
fn a_replacement_character_that_was_written_is_kept() {
    saved(
        "app.yml",
        "seawall.pipelines.\u{fffd}.retry.max-attempts: 4",
    )
    .is_clean()
    .has("\u{fffd}", "retry", json!({"max-attempts": 4}));
}

#[test]
fn a_malformed_file_is_reported_at_its_line() {
    for (name, text, message) in [
        ("app.yml", "seawall:\n\tdefaults: {}", "invalid YAML"),
        ("app.toml", "[seawall]\ndefaults = ", "invalid TOML"),
        ("app.json", "{\n\"seawall\": {},}", "a comma cannot follow"),
        ("app.json", "{\n// Ours.\n}", "cannot have comments"),
        ("app.json", "{\nseawall: 1}", "invalid JSON"),
        (
            "app.properties",
            "path=C:\\users\nseawall.defaults.preset=\\ux",
            "four digits",
        ),
    ] {
        saved(name, text).errors(&[(2, message)]);
    }
    check("just text").errors(&[(1, "must hold keys")]);
}

#[test]
fn a_build_tools_markers_outside_our_sections_are_no_problem() {
    check("version: @project.version@\nimage: {{ name }}\nseawall.defaults.preset: standard")
        .is_clean();
}

#[test]
fn a_file_without_policies_says_so() {
    check("")
        .errors(&[])
        .warnings(&[(0, "no policies were found")]);
    check("resilence4j.retry.instances.a.max-attempts: 2")
        .warnings(&[(1, "did you mean `resilience4j`?")]);
}

#[test]
fn a_snippet_shows_the_place_and_no_password() {
    let checked = check(
        "seawall.defaults: {é: 1, http: {base-url: 'https://me:hunter2@example.com'}, password: hunter2}",
    );
    let shown = checked.report.into_config().unwrap_err().to_string();
    assert!(
        shown.contains("app.yml:1:20") && shown.contains("seawall.defaults: {é: 1"),
        "{shown}"
    );
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_duplicate_is_named_by_its_whole_key() {
    let text = r#"{"app": [{"pool.size": 1, "pool.size": 1}]}"#;
    for name in ["app.yml", "app.json"] {
        let checked = Checked::of(loader().text(name, text));
        checked.errors(&[(1, "duplicate key")]);
        assert_eq!(checked.json["diagnostics"][0]["key"], "app[0].pool.size");
    }
}
