//! The page in a real browser.

use seawall::{Pipeline, Registry, TestClock};
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::Routes;
use serde_json::json;

use super::browser::{Browser, ENTER, ESCAPE, RIGHT};
use super::{Serving, eventually};
use crate::server::Server;

#[test]
#[ignore = "needs `chromium` and `chromedriver`"]
fn dashboard_merges_a_fleet() {
    let (well, down) = (
        Server::answering("200 OK"),
        Server::answering("503 Service Unavailable"),
    );
    let [first, second, troubled] =
        [&well, &well, &down].map(|service| Serving::drill(&service.url()));
    let dashboard = Serving::dashboard(&[&first.url, &second.url, &troubled.url]);
    let browser = Browser::open(&dashboard.url);
    let wait_for_rate = |expected: f64| {
        let rate = || browser.texts(".card dd").first()?.parse::<f64>().ok();
        eventually(rate, |rate| {
            rate.is_some_and(|rate| (rate - expected).abs() <= 2.0)
        });
    };
    browser.wait_for(".card .pill", "1 of 3 open");
    wait_for_rate(30.0);

    let stopped = second.name().to_owned();
    drop(second);
    browser.wait_for("#instances li", &format!("{stopped}\ngone"));
    browser.wait_for(".card .pill", "1 of 2 open");
    wait_for_rate(20.0);

    browser.press(['/', ENTER, ENTER]);
    browser.wait_for("dialog tbody tr", "gone");
    browser.wait_for("dialog .stages-title", troubled.name());
    browser.wait_for("dialog .events", "went from closed to open");
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs `chromium` and `chromedriver`"]
fn the_page_takes_500_pipelines_and_a_keyboard_and_says_when_it_is_cut_off() {
    let markup = "<img src=x onerror=alert(1)>";
    let registry = Registry::builder().defaults(Pipeline::standard("").settings());
    let registry = registry.build_with_clock(&TestClock::sleepless()).unwrap();
    for number in 0..499 {
        registry.pipeline(&format!("partner-{number:03}")).unwrap();
    }
    let name = format!("z{markup}");
    let troubled = registry.pipeline(&name).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let url = format!(
        "http://{}/actuator/dashboard",
        listener.local_addr().unwrap()
    );
    let monitor = Monitor::builder().error_messages(true).build(&registry);
    let router = axum::Router::from(Routes::all(monitor.unwrap()));
    runtime.spawn(axum::serve(listener, router).into_future());
    (0..10).for_each(|_| drop(troubled.call(|| Err::<(), _>(markup))));

    let browser = Browser::open(&url);
    browser.wait_for("#verdict", "1 pipeline failing");
    let names = browser.texts(".card h3");
    assert_eq!((names.len(), &names[0]), (500, &name));

    browser.press(['/', ENTER, ENTER]);
    browser.wait_for("dialog .events", markup);
    browser.wait_for("dialog .stages", "max attempts\n3");
    assert_eq!(browser.evaluate("document.images.length"), 0);

    browser.press([ESCAPE]);
    eventually(|| browser.evaluate("location.hash"), |hash| hash == "");
    browser.press("/NER-49".chars().chain([ENTER, RIGHT]));
    assert_eq!(browser.texts(".card h3").len(), 9);
    assert_eq!(
        browser.evaluate("document.activeElement.innerText"),
        "partner-491"
    );

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let before = background();
    browser.evaluate("document.getElementById('theme').click()");
    assert_ne!(background(), before);
    assert_eq!(
        (browser.texts("#lost").len(), browser.complaints()),
        (0, json!([]))
    );

    drop(runtime);
    browser.wait_for("#lost", "Connection lost");
}

#[test]
#[ignore = "needs `chromium` and `chromedriver`"]
fn a_card_has_a_row_for_each_endpoint() {
    let servers = ["200 OK", "503 Service Unavailable"].map(Server::answering);
    let drill = Serving::drill(&format!("{} --url {}", servers[0].url(), servers[1].url()));
    let browser = Browser::open(&drill.url);
    browser.wait_for(".card .endpoints", "ejected");
    assert_eq!(
        browser.evaluate("document.querySelectorAll('.card .endpoints li').length"),
        2
    );
    assert_eq!(browser.complaints(), json!([]));
}
