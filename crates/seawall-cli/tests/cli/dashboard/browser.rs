//! Headless Chromium, through WebDriver.

use std::process::{Command, Stdio};

use reqwest::Method;
use serde_json::{Value, json};

use super::{Serving, client, eventually};

pub const ENTER: char = '\u{e007}';
pub const ESCAPE: char = '\u{e00c}';
pub const TAB: char = '\u{e004}';
pub const PAGE_DOWN: char = '\u{e00f}';
pub const END: char = '\u{e010}';
pub const HOME: char = '\u{e011}';
pub const LEFT: char = '\u{e012}';
pub const DOWN: char = '\u{e015}';
pub const PHONE: u32 = 390;
pub const DESKTOP: u32 = 1400;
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

    /// Presses and releases the mouse, or a finger, at a point of the screen.
    pub fn point_at(&self, pointer: &str, [x, y]: [i64; 2]) {
        let actions = json!([{ "type": "pointerMove", "x": x, "y": y }, { "type": "pointerDown", "button": 0 }, { "type": "pointerUp", "button": 0 }]);
        let device = json!({ "type": "pointer", "id": pointer, "parameters": { "pointerType": pointer }, "actions": actions });
        self.post("/actions", &json!({ "actions": [device] }));
    }

    pub fn point(&self, pointer: &str, selector: &str) {
        let element = format!("document.querySelector({selector:?})");
        self.evaluate(&format!("{element}.scrollIntoView({{block: 'nearest'}})"));
        let middle = "(box => [box.x + box.width / 2, box.y + box.height / 2].map(Math.round))";
        let middle = self.evaluate(&format!("{middle}({element}.getBoundingClientRect())"));
        self.point_at(pointer, serde_json::from_value(middle).unwrap());
    }

    pub fn click(&self, selector: &str) {
        self.point("mouse", selector);
    }

    /// Loads the page afresh on a screen of this width. A window cannot be as narrow as a phone.
    pub fn load(&self, url: &str, width: u32) {
        let screen =
            json!({ "width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false });
        self.post(
            "/goog/cdp/execute",
            &json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }),
        );
        for url in ["about:blank", url] {
            self.post("/url", &json!({ "url": url }));
        }
    }

    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        eventually(
            || (condition, self.evaluate(condition)),
            |(_, holds)| *holds == true,
        );
    }

    /// The texts among those that match which have been squeezed into a column, or stick out of the screen.
    pub fn unreadable(&self, selector: &str) -> Value {
        let is_bad = "(box.width < 40 && box.height > 50) || box.right > innerWidth";
        self.evaluate(&format!(
            "[...document.querySelectorAll({selector:?})].filter(it => (box => {is_bad})(it.getBoundingClientRect())).map(it => it.innerText)"
        ))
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
