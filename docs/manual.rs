//! Compiles and runs the examples of the manual, as a user's program would see the crates.
//!
//! They are here because a packaged crate can include no file from outside its own folder.

macro_rules! pages {
    ($($name:ident: $file:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!($file)]
            mod $name {}
        )*

        #[cfg(test)]
        const PAGES: &[&str] = &[$($file),*];
    };
}

pages! {
    readme: "../README.md",
    attribute: "attribute.md",
    cache: "cache.md",
    calls: "calls.md",
    configuration: "configuration.md",
    consumers: "consumers.md",
    databases: "databases.md",
    events: "events.md",
    fleet: "fleet.md",
    grpc: "grpc.md",
    http: "http.md",
    keyed: "keyed.md",
    migrating: "migrating.md",
    monitoring: "monitoring.md",
    policies: "policies.md",
    quotas: "quotas.md",
    replicas: "replicas.md",
    servers: "servers.md",
    service: "service.md",
    testing: "testing.md",
    tower: "tower.md",
    tuning: "tuning.md",
    packaged_readme: "../crates/seawall/README.md",
    resilient: "../crates/seawall-macros/src/resilient.md",
    released_0_1: "released/0.1.md",
    released_0_2: "released/0.2.md",
}

#[cfg(test)]
#[path = "../crates/seawall-config/src/kinds/names.rs"]
mod error_names;

#[cfg(test)]
mod tests {
    use std::fs;

    use seawall_config::{Config, ScenarioFile};

    use super::{PAGES, error_names};

    #[test]
    fn every_page_with_an_example_is_listed() {
        for entry in fs::read_dir(env!("CARGO_MANIFEST_DIR")).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_name().unwrap().to_str().unwrap();
            if name.ends_with(".md") && fs::read_to_string(&path).unwrap().contains("```rust") {
                assert!(PAGES.contains(&name), "{name}");
            }
        }
    }

    #[test]
    fn every_file_in_a_page_loads() {
        let (folder, mut loaded) = (tempfile::tempdir().unwrap(), 0);
        for page in PAGES {
            let text =
                fs::read_to_string(format!("{}/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            for block in text.split("```").skip(1).step_by(2) {
                let (syntax, file) = block.split_once('\n').unwrap();
                if !["yaml", "toml"].contains(&syntax) || file.starts_with("[dependencies]") {
                    continue;
                }
                let path = folder.path().join(format!("example.{syntax}"));
                fs::write(&path, file).unwrap();
                let problem = match file.contains("\nfaults:") {
                    true => ScenarioFile::load(&path).err(),
                    false => Config::loader()
                        .environment::<&str, &str>([])
                        .file(&path)
                        .load()
                        .err(),
                };
                assert!(problem.is_none(), "{page}: {}", problem.unwrap());
                loaded += 1;
            }
        }
        assert!(loaded > 20, "{loaded}");
    }

    #[test]
    fn every_built_in_error_name_is_documented() {
        let (kinds, classes) = (
            include_str!("configuration.md"),
            include_str!("migrating.md"),
        );
        for name in error_names::BUILT_IN {
            assert!(kinds.contains(&format!("`{name}`")), "{name}");
        }
        for class in error_names::JAVA_CLASSES.iter().flat_map(|(_, it)| *it) {
            let name = class.rsplit('.').next().unwrap();
            assert!(classes.contains(&format!("`{name}`")), "{class}");
        }
    }
}
