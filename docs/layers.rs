//! Each layered crate's modules use only those that its `lib.rs` lists before them.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules of `lib.rs`, in order.
fn layers(lib: &str) -> Vec<&str> {
    let declared = lib
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    declared.filter_map(|rest| rest.strip_suffix(';')).collect()
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries
            .flat_map(|entry| files(entry.unwrap().path()))
            .collect(),
        Err(_) if path.extension().is_some_and(|it| it == "rs") => vec![path],
        Err(_) => Vec::new(),
    }
}

/// The lines of a file that reach outside the `allowed` modules. Its module is `depth` below the root.
/// A path through the root's own exports is one of them, as it could lead anywhere.
fn violations<'a>(source: &'a str, depth: usize, allowed: &[&str]) -> Vec<&'a str> {
    let to_root = "super::".repeat(depth);
    let is_wrong = |line: &&str| {
        let mut targets = line.split("crate::").skip(1);
        let is_allowed = |rest: &str| {
            allowed.contains(
                &rest
                    .split(|it: char| !it.is_alphanumeric() && it != '_')
                    .next()
                    .unwrap(),
            )
        };
        // An indented `super` may be that of an inline module of tests.
        !targets.all(is_allowed) || (line.contains(&to_root) && !line.starts_with(' '))
    };
    let code = source.lines().filter(|line| {
        !["//", "#[doc"]
            .iter()
            .any(|it| line.trim_start().starts_with(it))
    });
    code.filter(is_wrong).collect()
}

#[test]
fn no_import_runs_the_wrong_way() {
    let mut wrong = Vec::new();
    for name in ["seawall", "seawall-config", "seawall-http"] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../crates/{name}/src"));
        let lib = fs::read_to_string(source.join("lib.rs")).unwrap();
        let layers = layers(&lib);
        // Loom's models are tests, which live beside the private code that they check.
        for file in files(source.clone())
            .iter()
            .filter(|it| !it.ends_with("lib.rs") && !it.ends_with("models.rs"))
        {
            let module = file.strip_prefix(&source).unwrap().with_extension("");
            let parts = Vec::from_iter(
                module
                    .iter()
                    .map(|it| it.to_str().unwrap())
                    .filter(|it| *it != "mod"),
            );
            let layer = layers.iter().position(|it| *it == parts[0]).unwrap();
            if parts[0] != "models" {
                let text = fs::read_to_string(file).unwrap();
                let lines = violations(&text, parts.len(), &layers[..=layer]);
                wrong.extend(
                    lines
                        .iter()
                        .map(|line| format!("{name}/{}: {line}", module.display())),
                );
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_way_to_reach_a_higher_layer_is_noticed() {
    let source = "use crate::base::Nanos;\n/// [`Call`](crate::Call)\nuse super::Sibling;\n\
                  use crate::call::Call;\nuse crate::{Call};\n    $crate::Call\nuse super::super::call;";
    assert_eq!(violations(source, 2, &["base"]).len(), 4);
}
