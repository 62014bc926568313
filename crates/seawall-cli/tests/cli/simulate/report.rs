//! The page and the image.

use std::fs;

use super::*;

fn report(name: &str, scenario: &str, flags: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut command) = (folder.path().join(name), seawall(flags));
    command.args(["--scenario", "s.yml", "--report"]).arg(&path);
    let files = [
        ("s.yml", scenario),
        ("c.yml", "seawall.defaults.retry.max-attempts: 2"),
    ];
    let finished = among(&files, command);
    assert_eq!(finished.code, Some(0), "{finished:?}");
    fs::read_to_string(path).unwrap()
}

#[test]
fn the_page_has_its_charts_and_needs_nothing_else() {
    let page = report("r.html", SHORT, "simulate --json");
    for chart in ["Goodput", "Load on the service", "Latency", "Breaker state"] {
        assert!(
            page.contains(&format!(r#"aria-label="{chart}: "#)),
            "{chart}"
        );
    }
    assert!(page.contains("3 to 4 s\nopen: 100\nhalf-open: 0\nclosed: 0"));
    for outside in [
        "<script", "<link", "src=", "href=", "url(", "@import", "://",
    ] {
        assert!(!page.contains(outside), "{outside}");
    }
    assert_eq!(page, report("r.html", SHORT, "simulate"));
}

#[test]
fn a_scenarios_words_stay_text() {
    let scenario = format!("name: </title><b>&\ndescription: \"<i>\\e[2J\\nnext\"{SHORT}");
    for name in ["r.html", "r.svg"] {
        let markup = report(name, &scenario, "simulate");
        assert!(markup.contains("&lt;/title&gt;&lt;b&gt;&amp;"));
        assert!(!markup.contains("<b>") && !markup.contains("<i>"));
    }
    let text = play(&scenario, "").stdout;
    assert!(
        text.starts_with("</title><b>&, seed 0. <i> [2J next\n"),
        "{text}"
    );
}

#[test]
fn a_path_that_cannot_be_written_is_refused_before_the_run() {
    for path in ["new/".to_owned(), "long".repeat(100)] {
        let command = seawall(&format!("simulate --scenario s.yml --report {path}"));
        let finished = among(&[("s.yml", SHORT)], command);
        assert_eq!((finished.code, &*finished.stdout), (Some(2), ""));
        assert!(
            finished.stderr.contains("cannot be written"),
            "{finished:?}"
        );
    }
}

#[test]
fn a_run_that_fails_leaves_the_reports_path_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (
        folder.path().join("old.html"),
        folder.path().join("new.html"),
    );
    fs::write(&old, "earlier").unwrap();
    let scenario = "{duration: 1s, traffic: {rate: 20, timeout: 1us}}";
    let endless = "seawall.defaults.retry: {max-attempts: unlimited, wait-duration: 0ms}";
    for path in [&old, &new] {
        let mut command = seawall("simulate --scenario s.yml --config c.yml --report");
        command.arg(path);
        let finished = among(&[("s.yml", scenario), ("c.yml", endless)], command);
        assert!(finished.stderr.contains("cannot simulate"), "{finished:?}");
    }
    assert_eq!(fs::read_to_string(old).unwrap(), "earlier");
    assert!(!new.exists());
}

#[test]
fn a_name_that_ends_in_svg_gets_the_charts_alone() {
    let image = report(
        "r.SVG",
        &SHORT.replace("failure-rate: 100", "rate: 600"),
        "simulate",
    );
    assert!(image.starts_with("<svg") && image.contains("Adaptive limit"));
}

#[test]
fn charts_with_nothing_to_show_say_so() {
    let scenario = "{duration: 1s, traffic.rate: 20, service.workers: 0}";
    let page = report("r.html", scenario, "simulate --config c.yml");
    assert!(page.contains("No call succeeded") && page.contains("The pipeline has no breaker"));
    assert!(!page.contains("NaN"));
}

#[test]
fn a_long_scenario_makes_no_larger_a_page() {
    let page = report("r.html", "{duration: 3h, traffic.rate: 0.1}", "simulate");
    assert!(
        page.len() < 300_000 && page.contains(">150 min<"),
        "{}",
        page.len()
    );
}
