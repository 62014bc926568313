//! HAProxy and nginx on loopback, each with all that its manual offers against a failing server.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

pub struct Proxy {
    pub port: u16,
    process: Child,
    folder: PathBuf,
}

impl Proxy {
    pub fn haproxy(servers: &[u16]) -> Result<Self, String> {
        let server = |port: &u16| format!("  server s{port} 127.0.0.1:{port}\n");
        let servers = String::from_iter(servers.iter().map(server));
        Self::start("haproxy", &["-db", "-f", "proxy.conf"], |port| {
            format!(
                "global
  maxconn 400
listen replicas
  bind 127.0.0.1:{port}
  mode http
  timeout connect 1s
  timeout client 30s
  timeout server 1s
  timeout check 500ms
  balance leastconn
  http-reuse always
  retries 2
  retry-on all-retryable-errors
  option redispatch 1
  option httpchk GET /
  default-server check inter 500ms fall 2 rise 2 observe layer7 error-limit 3 on-error mark-down
{servers}"
            )
        })
    }

    /// Its free edition has no active checks.
    pub fn nginx(servers: &[u16]) -> Result<Self, String> {
        let server = |port: &u16| format!("server 127.0.0.1:{port} max_fails=2 fail_timeout=3s;");
        let servers = String::from_iter(servers.iter().map(server));
        Self::start(
            "nginx",
            &["-p", ".", "-e", "stderr", "-c", "proxy.conf"],
            |port| {
                format!(
                "daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream replicas {{ least_conn; {servers} keepalive 64; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{
      proxy_pass http://replicas;
      proxy_http_version 1.1;
      proxy_set_header Connection '';
      proxy_connect_timeout 1s;
      proxy_read_timeout 1s;
      proxy_next_upstream error timeout invalid_header http_500 http_502 http_503 http_504;
      proxy_next_upstream_tries 3;
    }}
  }}
}}"
            )
            },
        )
    }

    fn start(
        program: &str,
        arguments: &[&str],
        settings: impl Fn(u16) -> String,
    ) -> Result<Self, String> {
        let failed = |error: std::io::Error| format!("`{program}` cannot be started: {error}");
        let port = TcpListener::bind("127.0.0.1:0")
            .and_then(|it| it.local_addr())
            .map_err(failed)?
            .port();
        let folder = env::temp_dir().join(format!("seawall-bench-{program}-{port}"));
        fs::create_dir(&folder)
            .and_then(|()| fs::write(folder.join("proxy.conf"), settings(port)))
            .map_err(failed)?;
        let mut command = Command::new(program);
        let process = command
            .args(arguments)
            .current_dir(&folder)
            .stderr(Stdio::null())
            .spawn()
            .map_err(failed)?;
        let proxy = Self {
            port,
            process,
            folder,
        };
        let is_up = |_| {
            (
                thread::sleep(Duration::from_millis(50)),
                TcpStream::connect(("127.0.0.1", port)),
            )
                .1
                .is_ok()
        };
        (0..100)
            .any(is_up)
            .then_some(proxy)
            .ok_or(format!("`{program}` did not start listening"))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ended = self.process.kill().and_then(|()| self.process.wait());
        let _removed = fs::remove_dir_all(&self.folder);
    }
}
