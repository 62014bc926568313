//! Headless Chromium, through WebDriver.

use std::process::{Command, Stdio};

use reqwest::Method;
use serde_json::{Value, json};

use super::{Serving, client, eventually};

pub const ENTER: char = '\u{e007}';
pub const ESCAPE: char = '\u{e00c}';
pub const RIGHT: char = '\u{e014}';

pub struct Browser {
    driver: Serving,
    session: String,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let mut command = Command::new("chromedriver");
        command
            .arg("--port=0")
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let driver = Serving::start(&mut command, "started successfully on port ");
        let mut flags = vec![
            "--headless",
            "--window-size=1400,900",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-first-run",
            "--no-proxy-server",
        ];
        // Chromium does not start as root with its sandbox.
        if Command::new("id")
            .arg("-u")
            .output()
            .is_ok_and(|id| id.stdout == b"0\n")
        {
            flags.push("--no-sandbox");
        }
        let wishes = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let mut browser = Self {
            driver,
            session: String::new(),
        };
        let created = browser.post("", &json!({ "capabilities": { "alwaysMatch": wishes } }));
        browser.session = format!("/{}", created["sessionId"].as_str().unwrap());
        browser.post("/url", &json!({ "url": url }));
        browser
    }

    fn request(&self, method: Method, path: &str) -> reqwest::blocking::RequestBuilder {
        client().request(
            method,
            format!("{}/session{}{path}", self.driver.url, self.session),
        )
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let response = self
            .request(Method::POST, path)
            .body(body.to_string())
            .send()
            .unwrap();
        let (status, answer) = (response.status(), response.text().unwrap());
        assert!(status.is_success(), "{path}: {answer}");
        serde_json::from_str::<Value>(&answer).unwrap()["value"].take()
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            &json!({ "script": format!("return {expression}"), "args": [] }),
        )
    }

    /// The text of each visible element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({selector:?})]");
        serde_json::from_value(self.evaluate(&format!(
            "{all}.filter(it => it.checkVisibility()).map(it => it.innerText)"
        )))
        .unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, words: &str) {
        eventually(
            || self.texts(selector),
            |texts| texts.iter().any(|text| text.contains(words)),
        );
    }

    pub fn press(&self, keys: impl IntoIterator<Item = char>) {
        let strokes = keys
            .into_iter()
            .flat_map(|key| ["keyDown", "keyUp"].map(|half| json!({ "type": half, "value": key })));
        let keyboard =
            json!({ "type": "key", "id": "keyboard", "actions": strokes.collect::<Value>() });
        self.post("/actions", &json!({ "actions": [keyboard] }));
    }

    /// Scripts' errors, requests that failed, and whatever the page's policy has refused to load.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", &json!({ "type": "browser" }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ends_the_browser = self.request(Method::DELETE, "").send();
    }
}
