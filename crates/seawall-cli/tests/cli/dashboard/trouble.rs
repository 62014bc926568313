//! What the page says when dependencies or instances stop answering, and when they recover.

use std::process::Command;

use seawall::{Pipeline, Registry, Retry};

use super::Serving;
use super::browser::{Browser, ENTER};
use super::controls::serve;
use crate::server::Server;

#[test]
#[ignore = "needs `chromium` and `chromedriver`"]
fn calls_that_hang_are_shown() {
    let registry =
        Registry::builder().pipeline("ledger", Pipeline::builder().stage(Retry::builder()));
    let registry = registry.build().unwrap();
    let (url, runtime) = serve(&registry);
    for _ in 0..7 {
        let ledger = registry.pipeline("ledger").unwrap();
        runtime.spawn(async move { ledger.run(std::future::pending::<Result<(), String>>).await });
    }
    let browser = Browser::open(&url);
    browser.wait_for("#verdict", "ledger strained");
    browser.wait_for(".card .figures", "in flight\n7");
    browser.wait_for(".card .notes", "no answer for");
}

#[test]
#[ignore = "needs `chromium` and `chromedriver`"]
fn an_open_card_leaves_a_dead_instance_and_the_headline_tells_of_a_silent_fleet() {
    let services = ["503 Service Unavailable", "200 OK"].map(Server::answering);
    let [troubled, well] = services.each_ref().map(|it| Serving::drill(&it.url()));
    let dashboard = Serving::dashboard(&[&troubled.url, &well.url]);
    let browser = Browser::open(&dashboard.url);
    browser.wait_for("#verdict", "failing");
    browser.press([ENTER]);
    browser.wait_for(".stages-title", troubled.name());
    drop(troubled);
    browser.wait_for(".stages-title", well.name());

    let stop = Command::new("sh")
        .args(["-c", &format!("kill -STOP {}", well.child.id())])
        .status();
    assert!(stop.unwrap().success());
    browser.wait_for("#verdict", "No instance answers");
    assert!(browser.texts("#instances li")[1].contains("late"));
}

#[test]
#[ignore = "needs `chromium` and `chromedriver`"]
fn a_drill_ends_on_its_recovery() {
    let browser = Browser::open("about:blank");
    let drill = Serving::seawall("drill --seconds 4 --listen 0");
    browser.load(&drill.url, 1400);
    browser.wait_for("#verdict", "failing");
    browser.wait_for("#lost", "Connection lost");
    assert_eq!(browser.texts("#verdict"), ["All is well"]);
}
