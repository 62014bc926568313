//! A comparison as one page, which needs no other file and no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use seawall_config::EffectiveSettings;

use super::comparison::{CLIENTS, Comparison};
use super::{svg, table, words};

const STYLE: &str = include_str!("page.css");

pub fn render(comparison: &Comparison) -> Markup {
    let scenario = &comparison.scenario;
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (scenario.name) " · Seawall simulation" }
                style { (PreEscaped(svg::STYLE)) (PreEscaped(STYLE)) }
            }
            body {
                main {
                    header {
                        p { "Seawall simulation, seed " (comparison.seed) }
                        h1 { (scenario.name) }
                        p { (scenario.description) }
                    }
                    p.verdict { (table::verdict(comparison)) }
                    .cards { (figures(comparison)) (facts(comparison)) }
                    .cards { @for figure in svg::figures(comparison) { (figure) } }
                    (settings(comparison))
                    footer {
                        "Each client ran the real policies on a virtual clock, against its own copy of a "
                        "modelled service. Recovery lasts until 99% of calls succeed in every later "
                        "second. Point at a chart for its values."
                    }
                }
            }
        }
    }
}

fn figures(comparison: &Comparison) -> Markup {
    html! {
        section.card {
            table {
                thead { tr { td {} @for name in CLIENTS { th.(name) scope="col" { (name) } } } }
                tbody {
                    @for row in table::rows(comparison) {
                        tr {
                            th scope="row" { (row.label) }
                            @for cell in &row.cells { td { (cell) } }
                        }
                    }
                }
            }
        }
    }
}

fn facts(comparison: &Comparison) -> Markup {
    html! {
        section.card {
            h2 { "What was simulated" }
            dl {
                @for (subject, fact) in words::facts(comparison) { dt { (subject) } dd { (fact) } }
                dt { "Retrying" } dd { "3 attempts, with no wait between them" }
                dt { "Bare" } dd { "one request for each call" }
            }
        }
    }
}

fn settings(comparison: &Comparison) -> Markup {
    let stages = comparison.guard.settings.get_stages().iter();
    html! {
        details.card {
            summary { "The settings of " (comparison.guard.title) ", outermost first" }
            ol.stages {
                @for stage in stages.map(EffectiveSettings::of_stage) {
                    li {
                        h3 { (stage.policy()) @if let Some(label) = stage.label() { " (" (label) ")" } }
                        dl {
                            @for setting in stage.settings() {
                                dt { (setting.key()) } dd { (setting.value()) }
                            }
                        }
                    }
                }
            }
        }
    }
}
