//! `seawall drill`.

mod built_in;
mod configured;
mod flags;
#[cfg(unix)]
mod fleet;
#[cfg(unix)]
mod signals;
#[cfg(target_os = "linux")]
mod tls;
mod url;

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::command::{Finished, finish, seawall};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Json {
    clients: BTreeMap<String, Client>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Client {
    calls: usize,
    succeeded: usize,
    failed: usize,
    rejected: usize,
    requests: usize,
    p99_ms: u64,
}

fn drill(flags: &str) -> Finished {
    finish(&mut seawall(&format!("drill {flags}")))
}

impl Finished {
    /// The JSON of a drill that ran, checked for all that holds of every drill.
    fn clients(&self) -> BTreeMap<String, Client> {
        self.clients_at_exit(0)
    }

    fn clients_at_exit(&self, code: i32) -> BTreeMap<String, Client> {
        assert_eq!(self.code, Some(code), "{self:?}");
        let json: Json = serde_json::from_str(&self.stdout).unwrap();
        for client in json.clients.values() {
            let sent = client.succeeded + client.failed;
            assert_eq!(client.calls, sent + client.rejected, "{client:?}");
            assert!(client.requests >= sent, "{client:?}");
        }
        json.clients
    }

    /// The one client of a drill with `--url`.
    fn guarded(&self) -> Client {
        let clients = self.clients();
        assert_eq!(clients.len(), 1, "{clients:?}");
        clients["guarded"]
    }

    /// The cells of the first row of the table whose label starts with `label`.
    fn row(&self, label: &str) -> Vec<&str> {
        assert_eq!(self.code, Some(0), "{self:?}");
        let mut lines = self.stdout.lines().map(str::trim);
        let line = lines.find(|line| line.starts_with(label));
        let line = line.unwrap_or_else(|| panic!("no row {label:?} in\n{}", self.stdout));
        let cells = line.split("  ").filter(|cell| !cell.is_empty()).skip(1);
        cells.map(str::trim).collect()
    }
}
