//! What stands behind the live page.
//!
//! Each process gives a [`Report`] of its totals once a second. A [`Fleet`] keeps the last few from
//! each, and turns their differences into cards. One process is a fleet of one.

mod card;
mod event_lines;
mod exposition;
mod fleet;
mod instance;
mod local;
mod report;
mod scraped;
mod stages;
mod totals;

pub use fleet::{Fleet, MAX_OPENED};
pub use report::{Report, ReportError};

macro_rules! assets {
    ($($name:literal: $kind:literal),* $(,)?) => {
        /// The name, media type and text of each file that the page loads.
        pub const ASSETS: &[(&str, &str, &str)] = &[
            $(($name, concat!("text/", $kind, "; charset=utf-8"), include_str!(concat!("page/", $name)))),*
        ];
    };
}

assets! {
    "page.css": "css",
    "card.css": "css",
    "detail.css": "css",
    "summary.js": "javascript",
    "main.js": "javascript",
    "card.js": "javascript",
    "chart.js": "javascript",
    "detail.js": "javascript",
    "dom.js": "javascript",
    "words.js": "javascript",
}

/// `folder` leads from the page to its files, and is relative so that a proxy may add a prefix.
pub fn page(folder: &'static str) -> String {
    include_str!("page/index.html").replace("{folder}", folder)
}
