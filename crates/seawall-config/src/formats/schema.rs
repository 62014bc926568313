//! The JSON Schema of our own format, made from the tables that the reader uses.

use serde_json::{Map, Value as Json, json};

use crate::formats::native;
use crate::formats::native::{Form, SLOTS};
use crate::keys::{Field, Setting, SettingValue, Type};
use crate::kinds;
use crate::tables::{extras, http, store};

const DURATION: &str = r"^(0$|[Pp][Tt0-9]|[0-9.]+ ?[A-Za-zµ])";
const PLACEHOLDER: &str = r"\$\{";

/// The JSON Schema of Seawall's own format, for editors.
///
/// It knows the keys in kebab case and nested in full. Ranges are left to the loader.
pub fn json_schema() -> String {
    let mut definitions = Map::new();
    let mut pipeline = keys(native::PIPELINE, &[]);
    let mut add_block = |name: &str, aliases: &[&str], doc: &str, mut schema: Json| {
        let others: String = aliases
            .iter()
            .map(|alias| format!(" It may also be called `{alias}`."))
            .collect();
        schema["description"] = format!("{doc}{others}").into();
        definitions.insert(name.to_owned(), schema);
        for key in [name].iter().chain(aliases) {
            pipeline["properties"][key] = reference(name);
        }
    };
    for slot in SLOTS {
        let mut schema = keys(&slot.fields(), &slot.policy.defaults());
        let (name, mut doc) = (slot.name, slot.doc.to_owned());
        if let Form::Value(key) = slot.form {
            schema["type"] = json!(["object", "null", "string"]);
            schema["pattern"] = format!("{DURATION}|{PLACEHOLDER}").into();
            doc += &format!(" `{name}: 300ms` is short for `{name}: {{{key}: 300ms}}`.");
        }
        add_block(name, slot.aliases, &doc, schema);
    }
    let schema = keys(&http::TABLE.fields(), &http::TABLE.defaults());
    let doc = "The settings of an HTTP client that is built from the pipeline.";
    add_block("http", &[], doc, schema);
    pipeline["description"] =
        "`seawall.defaults`, or an entry of `seawall.pipelines`, with a block for each policy."
            .into();
    definitions.insert("pipeline".to_owned(), pipeline);
    let placeholder = json!({"type": "string", "pattern": PLACEHOLDER});
    definitions.insert("placeholder".to_owned(), placeholder);

    let mut store = keys(store::FIELDS, &store::defaults());
    store["description"] = store::DOC.into();
    let mut section = mapping();
    section["properties"] = json!({
        "store": store,
        "defaults": reference("pipeline"),
        "pipelines": {"type": ["object", "null"], "additionalProperties": reference("pipeline")},
    });
    let mut group = mapping();
    for slot in SLOTS {
        slot.names()
            .for_each(|key| group["properties"][key] = reference(slot.name));
    }
    section["properties"][native::GROUPS] =
        json!({"type": ["object", "null"], "additionalProperties": group});
    for group in extras::groups() {
        let mut entry = keys(&group.fields, &group.defaults);
        entry["description"] = group.doc.into();
        section["properties"][group.name] =
            json!({"type": ["object", "null"], "additionalProperties": entry});
    }
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Seawall configuration",
        "type": "object",
        "properties": {"seawall": section},
        "definitions": definitions,
    });
    // The order must not depend on which of serde_json's features the application turns on.
    schema.sort_all_objects();
    format!("{schema:#}")
}

fn reference(name: &str) -> Json {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn mapping() -> Json {
    json!({"type": ["object", "null"], "additionalProperties": false, "properties": {}})
}

fn keys(fields: &[Field], defaults: &[Setting]) -> Json {
    let mut schema = mapping();
    for field in fields {
        let mut key = json!({"description": field.doc, "anyOf": forms(field)});
        if let Some(default) = defaults.iter().find(|it| it.key() == field.name) {
            key["default"] = as_written(default.value(), field);
        }
        insert(&mut schema, field.name, key);
        for alias in field.aliases {
            let description = format!("Another name for `{}`.", field.name);
            insert(
                &mut schema,
                alias,
                json!({"description": description, "anyOf": forms(field)}),
            );
        }
    }
    schema
}

fn insert(parent: &mut Json, dotted: &str, key: Json) {
    match dotted.split_once('.') {
        None => parent["properties"][dotted] = key,
        Some((first, rest)) => {
            let group = &mut parent["properties"][first];
            if group.is_null() {
                *group = mapping();
            }
            insert(group, rest, key);
        }
    }
}

fn forms(field: &Field) -> Vec<Json> {
    let none_word = field.none_word.map(|word| json!({"const": word}));
    let others = none_word.into_iter().chain([reference("placeholder")]);
    [form(field.kind)].into_iter().chain(others).collect()
}

fn form(kind: Type) -> Json {
    let list =
        |title: &str, item| json!({"title": title, "type": ["array", "string"], "items": item});
    match kind {
        Type::Flag => json!({"title": "true or false", "type": "boolean"}),
        Type::Count => {
            json!({"title": "whole number", "type": "integer", "minimum": 0, "maximum": u32::MAX})
        }
        Type::Number => json!({"title": "number", "type": "number"}),
        Type::Percentage => json!({
            "title": "percentage",
            "type": ["number", "string"],
            "pattern": r"^[0-9.]+ ?%?$",
        }),
        Type::Duration => json!({
            "title": "duration",
            "type": ["string", "integer"],
            "pattern": DURATION,
            "minimum": 0,
            "maximum": 0,
        }),
        Type::Ratio => json!({
            "title": "ratio",
            "type": ["string", "integer"],
            "pattern": r"^[0-9]+( ?(out of|of|/) ?[0-9]+)?$",
        }),
        Type::Choice(choices) => json!({"enum": choices}),
        Type::Kinds => list(
            "error kinds",
            json!({"type": "string", "examples": kinds::BUILT_IN}),
        ),
        Type::List(Type::Duration) => list("durations", form(Type::Duration)),
        Type::List(item) => list("list", form(*item)),
        _ => json!({"title": "text", "type": "string"}),
    }
}

fn as_written(value: &SettingValue, field: &Field) -> Json {
    match value {
        SettingValue::None => field.none_word.into(),
        SettingValue::Duration(_) | SettingValue::Ratio(..) => value.to_string().into(),
        SettingValue::List(items) => items.iter().map(|item| as_written(item, field)).collect(),
        _ => json!(value),
    }
}
