//! One dashboard for many processes, as `seawall dashboard` serves it.
//!
//! Each process gives a [`Report`] of its totals once a second. A [`Fleet`] keeps the last few from
//! each and turns their differences into cards, and [`fleet_router`](crate::axum_0_8::fleet_router)
//! serves those. A monitor's own dashboard is a fleet of one, and needs none of this.
//!
//! ```
//! use std::time::Instant;
//! use seawall_monitor::axum_0_8::fleet_router;
//! use seawall_monitor::dashboard::{Fleet, Report};
//!
//! let fleet = Fleet::new(["shop-1", "shop-2"]);
//! let app: axum::Router = fleet_router(&fleet);
//!
//! // Once a second, with what each instance has answered:
//! let body = r#"resilience4j_circuitbreaker_state{name="pay",state="open"} 1"#;
//! fleet.record(0, Report::from_prometheus(body)?, Instant::now());
//! fleet.record_failure(1, "connection refused");
//! fleet.tick(Instant::now());
//! # Ok::<(), seawall_monitor::dashboard::ReportError>(())
//! ```

mod card;
mod endpoints;
mod event_lines;
mod exposition;
mod fleet;
mod instance;
mod local;
mod report;
mod scraped;
mod stages;
mod totals;

pub use fleet::Fleet;
pub(crate) use fleet::MAX_OPENED;
pub use report::{Report, ReportError};

macro_rules! assets {
    ($($name:literal: $kind:literal),* $(,)?) => {
        /// The name, media type and text of each file that the page loads.
        pub(crate) const ASSETS: &[(&str, &str, &str)] = &[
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
pub(crate) fn page(folder: &'static str) -> String {
    include_str!("page/index.html").replace("{folder}", folder)
}
