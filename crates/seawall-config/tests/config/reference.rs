//! The schema and the reference page follow from the tables of keys. `BLESS=1` writes them anew.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::Value;

use crate::support::{Checked, check, loader};

const ALIAS: &str = "Another name for ";
const INTRODUCTION: &str = "# Keys

Every key of Seawall's own format. [Configuration](configuration.md) explains how they combine. A key
with no default is not in use unless it is set, and a preset has defaults of its own.

In code, a policy's key is the builder's method of the same name, with `_` for `-`. Where a key has two names,
one of them is the method's. `seawall check` prints the first, which is Resilience4j's if that has the setting.
These methods take several keys at once:

| Keys | In code |
|---|---|
| `sliding-window-type`, `sliding-window-size` | `window`, with a `Window` |
| `enable-exponential-backoff` and its multiplier, `decorrelated-backoff`, `wait-range`, `wait-cycle` | `backoff`, or a breaker's `open_backoff`, with `Backoff::exponential`, `decorrelated`, `range` or `cycle` |
| `exponential-max-wait-duration`, `whole-milliseconds` | `Backoff::max`, `Backoff::whole_milliseconds` |
| `enable-randomized-wait` and its factor, `jitter`, `full-jitter` | `Backoff::jitter`, with `Jitter::Fraction`, `Spread` or `Full` |
| `budget.*` | `budget`, with `RetryBudgetSettings` |

The keys for health and events are the [monitor's](monitoring.md), and `http` is the [HTTP client's](http.md#from-a-file).

This page and the JSON Schema are written by `BLESS=1 cargo test -p seawall-config reference`.
";

fn path(in_project: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(in_project)
}

fn schema() -> Value {
    serde_json::from_str(&seawall_config::json_schema()).unwrap()
}

#[track_caller]
fn is_current(file: &str, text: &str) {
    if env::var_os("BLESS").is_some() {
        fs::write(path(file), text).unwrap();
    }
    let saved = fs::read_to_string(path(file))
        .unwrap()
        .replace("\r\n", "\n");
    assert!(
        saved == text,
        "{file} is out of date; run `BLESS=1 cargo test -p seawall-config reference`"
    );
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// The keys that hold values, dotted where they are in a group with no description of its own.
fn keys(block: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    for (name, key) in members(&block["properties"]) {
        if key.get("anyOf").is_some() {
            found.push((name.clone(), key));
        } else if key.get("description").is_none() {
            found.extend(
                keys(key)
                    .into_iter()
                    .map(|(inner, key)| (format!("{name}.{inner}"), key)),
            );
        }
    }
    found
}

/// Every mapping of keys at or beneath `block`, by its heading.
fn blocks<'a>(heading: String, block: &'a Value, found: &mut Vec<(String, &'a Value)>) {
    if !keys(block).is_empty() {
        found.push((heading.clone(), block));
    }
    for (name, inner) in members(&block["properties"]) {
        if inner["additionalProperties"].is_object() {
            blocks(
                format!("{heading}.{name}.NAME"),
                &inner["additionalProperties"],
                found,
            );
        } else if inner.get("description").is_some() {
            blocks(format!("{heading}.{name}"), inner, found);
        }
    }
}

fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn what_it_holds(key: &Value) -> String {
    let forms = key["anyOf"].as_array().unwrap().iter().flat_map(|form| {
        let words = form["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .chain(form.get("const"));
        let words = words.map(|word| format!("`{}`", plain(word)));
        form.get("title").map(plain).into_iter().chain(words)
    });
    forms.collect::<Vec<_>>().join(", ")
}

fn table(block: &Value) -> String {
    let (mut table, all) = (
        "| Key | Value | Default | Meaning |\n|---|---|---|---|\n".to_owned(),
        keys(block),
    );
    for (name, key) in &all {
        let meaning = plain(&key["description"]);
        if meaning.starts_with(ALIAS) {
            continue;
        }
        let aliases = all
            .iter()
            .filter(|(_, other)| other["description"] == format!("{ALIAS}`{name}`."));
        let aliases: String = aliases.map(|(alias, _)| format!(" or `{alias}`")).collect();
        let default = key
            .get("default")
            .map(|value| format!("`{}`", plain(value)))
            .unwrap_or_default();
        writeln!(
            table,
            "| `{name}`{aliases} | {} | {default} | {meaning} |",
            what_it_holds(key)
        )
        .unwrap();
    }
    table
}

#[test]
fn the_shipped_schema_is_current() {
    is_current(
        "crates/seawall-config/seawall.schema.json",
        &(seawall_config::json_schema() + "\n"),
    );
}

#[test]
fn the_reference_page_is_current() {
    let (schema, mut found) = (schema(), Vec::new());
    blocks(
        "pipeline".to_owned(),
        &schema["definitions"]["pipeline"],
        &mut found,
    );
    for (name, block) in members(&schema["definitions"]).filter(|(name, _)| *name != "pipeline") {
        blocks(name.clone(), block, &mut found);
    }
    blocks(
        "seawall".to_owned(),
        &schema["properties"]["seawall"],
        &mut found,
    );
    let mut page = INTRODUCTION.to_owned();
    for (heading, block) in found {
        let description = block.get("description").map(|text| plain(text) + "\n\n");
        write!(
            page,
            "\n## `{heading}`\n\n{}{}",
            description.unwrap_or_default(),
            table(block)
        )
        .unwrap();
    }
    is_current("docs/keys.md", &page);
}

#[test]
fn every_default_in_the_schema_loads_and_is_shown_again() {
    let mut tried = 0;
    for (block, keys_of_block) in members(&schema()["definitions"]) {
        for (name, key) in keys(keys_of_block) {
            let Some(default) = key.get("default") else {
                continue;
            };
            let required = if block == "balancer" {
                "endpoints: [a], "
            } else {
                ""
            };
            let with =
                |keys: &str| check(&format!("seawall.defaults.{block}: {{{required}{keys}}}"));
            let (set, unset) = (with(&format!("{name}: {default}")), with(""));
            let value = |checked: &Checked| {
                let pipeline = checked.errors(&[]).report.defaults().unwrap();
                let stages = pipeline.stages();
                let settings = match pipeline.http() {
                    Some(http) => http.settings(),
                    None => stages[0].settings().to_vec(),
                };
                settings.into_iter().find(|setting| setting.key() == name)
            };
            assert_eq!(value(&set), value(&unset), "{block}.{name}");
            tried += usize::from(value(&set).is_some());
        }
    }
    assert!(tried > 50, "{tried}");
}

#[test]
fn the_files_in_the_docs_are_valid() {
    for name in ["cache", "configuration", "fleet", "keyed", "migrating"] {
        let page = format!("docs/{name}.md");
        let text = fs::read_to_string(path(&page)).unwrap();
        let fenced = text.split("```").filter_map(|block| block.split_once('\n'));
        let files: Vec<_> = fenced
            .filter(|(syntax, _)| ["yaml", "toml", "properties"].contains(&syntax.trim()))
            .collect();
        assert!(!files.is_empty(), "{page}");
        for (syntax, file) in files {
            let checked = Checked::of(loader().text(&format!("app.{}", syntax.trim()), file));
            let report = &checked.errors(&[]).report;
            assert!(
                report.pipelines().count() + report.caches().count() > 0,
                "{file}"
            );
        }
    }
}
