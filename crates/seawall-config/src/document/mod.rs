//! Reads any file as Seawall reads its own: with positions, limits and diagnostics.
//!
//! This is for tools that have files of their own beside the configuration.
//!
//! ```
//! use std::time::Duration;
//! use seawall_config::{Diagnostics, document};
//!
//! let mut diagnostics = Diagnostics::default();
//! let root = document::parse("run.yml", "length: 2m\nsede: 7\n", &mut diagnostics);
//! root.deny_unknown(&["length", "seed"], &mut diagnostics);
//!
//! let length = root.get("length").and_then(|node| node.parse(&mut diagnostics));
//! assert_eq!(length, Some(Duration::from_secs(120)));
//!
//! let error = diagnostics.finish().unwrap_err();
//! assert_eq!(error.diagnostics()[0].line(), Some(2));
//! assert_eq!(error.diagnostics()[0].message(), "unknown key `sede`; did you mean `seed`?");
//! ```

mod branches;
mod merge;
mod names;
mod node;
pub(crate) mod scalar;
mod source;
pub(crate) mod syntax;

use std::path::Path;
use std::sync::Arc;

pub use node::Node;
pub use scalar::Scalar;

pub(crate) use merge::{Merger, split_key};
pub(crate) use names::{after_spelling, relaxed, spells, suggestion};
pub(crate) use node::Written;
pub(crate) use source::{Place, Source, Syntax};

use crate::Diagnostics;

/// The largest file, and the most that its aliases may add.
pub(crate) const MOST_BYTES: usize = 4 << 20;
pub(crate) const MOST_LEVELS: usize = 64;

/// Reads a YAML, TOML, JSON or `.properties` file, as its extension says. If it cannot be read, that
/// is reported and the tree is empty.
pub fn read(path: impl AsRef<Path>, diagnostics: &mut Diagnostics) -> Node {
    let path = path.as_ref();
    tree(&path.display().to_string(), Source::read(path), diagnostics)
}

/// Like [`read`], for the text of a file with this name.
pub fn parse(name: &str, text: &str, diagnostics: &mut Diagnostics) -> Node {
    tree(name, Source::new(name, text), diagnostics)
}

fn tree(name: &str, source: Result<Arc<Source>, String>, diagnostics: &mut Diagnostics) -> Node {
    let whole_file = Place::new(&Source::named(name), None);
    let mut root = Node::new(whole_file.clone());
    match source {
        Err(message) => diagnostics.error(&whole_file, message),
        Ok(source) => {
            for (rank, document) in syntax::parse(&source, diagnostics).iter().enumerate() {
                Merger::new(rank, diagnostics).document(&mut root, &source, document);
            }
        }
    }
    root
}
