//! Every control of the pages, by mouse, finger and keyboard, on a phone and on a desktop.

use seawall::Registry;
use seawall_monitor::axum_0_8::Routes;
use serde_json::json;
use tokio::runtime::Runtime;

use super::browser::*;
use super::{Serving, eventually};
use crate::command::seawall;

const IS_OPEN: &str = "document.querySelector('dialog').open";
const IS_CLOSED: &str = "!document.querySelector('dialog').open && !location.hash";

/// The service's URL. It serves until the runtime is dropped.
pub fn serve(registry: &Registry) -> (String, Runtime) {
    let runtime = Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let router = axum::Router::from(Routes::all(registry).dashboard_at_root());
    runtime.spawn(axum::serve(listener, router).into_future());
    (url, runtime)
}

fn shop() -> Registry {
    let registry = Registry::standard();
    for name in ["catalogue-of-the-northern-warehouse", "mail", "pay"] {
        registry.pipeline(name).unwrap();
    }
    registry
}

#[test]
#[ignore = "needs `chromium` and `chromedriver`"]
fn every_control_works() {
    let (url, _runtime) = serve(&shop());
    let fleet = Serving::dashboard(&[&url]);
    let browser = Browser::open("about:blank");
    let focused = || browser.evaluate("document.activeElement.innerText");
    let tab_to = |words: &str| {
        let press = || {
            browser.press([TAB]);
            focused()
        };
        eventually(press, |it| it == words);
    };
    for (width, next) in [(DESKTOP, RIGHT), (704, RIGHT), (PHONE, DOWN)] {
        browser.load(&fleet.url, width);
        browser.wait_for(".card h3", "pay");
        browser.press([ENTER]);
        browser.wait_for("dialog .stages", "max attempts");
        assert_eq!(
            browser.unreadable("dialog :is(h2, h4, dt, dd, .pill, .stages p, button)"),
            json!([]),
            "at {width}"
        );
        browser.wait_until("document.querySelector('.breakdown').clientHeight > 60");
        browser.press([PAGE_DOWN]);
        browser.wait_until("document.querySelector('.sheet').scrollTop > 0");
        tab_to("Close");
        browser.press([ENTER]);
        browser.wait_until(IS_CLOSED);

        let closers: [&dyn Fn(); 4] = [
            &|| browser.click("dialog form button"),
            &|| browser.point("touch", "dialog form button"),
            &|| browser.point_at("mouse", [2, 2]),
            &|| browser.press([ESCAPE]),
        ];
        for (close, opener) in closers
            .iter()
            .zip([".card h3 button", "#wall span"].iter().cycle())
        {
            browser.click(opener);
            browser.wait_until(IS_OPEN);
            close();
            browser.wait_until(IS_CLOSED);
        }

        browser.load(&url, width);
        browser.wait_for(".card h3", "pay");
        for (keys, name) in [
            (&[next, next][..], "mail"),
            (&[END], "pay"),
            (&[LEFT], "mail"),
            (&[HOME, next], "mail"),
        ] {
            browser.press(keys.iter().copied());
            assert_eq!(focused(), name);
        }
        browser.click("#filter");
        browser.press("ai".chars());
        assert_eq!(browser.texts(".card h3"), ["mail"]);
        for (button, shown, states) in [
            ("#pause", "#pulse", ["Paused", "Live"]),
            ("#theme", "#theme", ["Light", "Dark"]),
        ] {
            browser.click(button);
            browser.wait_for(shown, states[0]);
            browser.press([ENTER]);
            browser.wait_for(shown, states[1]);
        }
        browser.wait_until("document.documentElement.scrollWidth <= innerWidth");
    }
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs `chromium` and `chromedriver`"]
fn a_card_that_is_opened_during_a_pause_shows_that_moment() {
    let registry = shop();
    let (url, _runtime) = serve(&registry);
    let (fleet, browser) = (Serving::dashboard(&[&url]), Browser::open("about:blank"));
    for (page, name) in [
        (&url, "catalogue-of-the-northern-warehouse"),
        (&fleet.url, "mail"),
    ] {
        let (pipeline, card) = (
            registry.pipeline(name).unwrap(),
            format!(".card button[title={name}]"),
        );
        browser.load(page, DESKTOP);
        browser.wait_for(".card h3", name);
        browser.click("#pause");
        browser.wait_for("#pulse", "Paused");
        pipeline
            .circuit_breaker()
            .unwrap()
            .transition_to(seawall::BreakerState::ForcedOpen);
        fleet.view_when("none", |view| {
            view["cards"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["name"] == name && it["condition"] == "failing")
        });

        browser.click(&card);
        browser.wait_for("dialog .stages", "max attempts");
        assert_eq!(browser.texts("dialog header .pill"), ["closed"]);
        assert_eq!(browser.texts("dialog .events"), ["None."]);
        assert_eq!(
            browser.texts(".stages-title")[0].contains("after the pause"),
            *page == fleet.url
        );
        browser.press([ESCAPE]);
        browser.click("#pause");
        browser.wait_for("#verdict", "failing");
    }
}

#[test]
#[ignore = "needs `chromium` and `chromedriver`"]
fn a_simulations_report_names_the_best_client_and_reads_on_a_phone() {
    let folder = tempfile::tempdir().unwrap();
    let report = folder.path().join("report.html");
    assert!(
        seawall(&format!(
            "simulate --scenario overload --report {}",
            report.display()
        ))
        .output()
        .unwrap()
        .status
        .success()
    );
    let browser = Browser::open("about:blank");
    for width in [PHONE, DESKTOP] {
        browser.load(&format!("file://{}", report.display()), width);
        browser.wait_for(".verdict", "did best");
        browser.click("summary");
        browser.wait_for(".stages", "max-attempts");
        assert_eq!(browser.unreadable("dt, dd"), json!([]));
        browser.press([ENTER]);
        browser.wait_until("!document.querySelector('details').open");
    }
}
