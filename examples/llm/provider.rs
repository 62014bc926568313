//! A stand-in for an LLM provider. It charges a request its `max-tokens`, streams a few words, and
//! then gives back the tokens that it has not used.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::{StreamExt, stream};
use tokio::net::TcpListener;

const USED_TOKENS: f64 = 100.0;

#[derive(Clone)]
pub struct Provider {
    pub url: String,
    account: Arc<Mutex<Account>>,
}

struct Account {
    requests: Bucket,
    tokens: Bucket,
    refused: u32,
}

/// It holds a second's worth, and refills all the time.
struct Bucket {
    per_second: f64,
    level: f64,
    as_of: Instant,
}

impl Bucket {
    fn new(per_second: f64) -> Self {
        Self {
            per_second,
            level: per_second,
            as_of: Instant::now(),
        }
    }

    /// Returns the new level.
    fn add(&mut self, amount: f64) -> f64 {
        let earned = self.as_of.elapsed().as_secs_f64() * self.per_second;
        (self.level, self.as_of) = (
            (self.level + earned).min(self.per_second) + amount,
            Instant::now(),
        );
        self.level
    }
}

impl Provider {
    pub fn refused(&self) -> u32 {
        self.account.lock().unwrap().refused
    }
}

pub async fn start() -> anyhow::Result<Provider> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let account = Account {
        requests: Bucket::new(10.0),
        tokens: Bucket::new(2000.0),
        refused: 0,
    };
    let provider = Provider {
        url: format!("http://{}", listener.local_addr()?),
        account: Arc::new(Mutex::new(account)),
    };
    let app = Router::new()
        .route("/complete", post(complete))
        .with_state(provider.clone());
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(provider)
}

async fn complete(
    State(provider): State<Provider>,
    headers: HeaderMap,
    prompt: String,
) -> Response {
    let Some(max_tokens) = headers
        .get("max-tokens")
        .and_then(|it| it.to_str().ok()?.parse::<f64>().ok())
    else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let mut account = provider.account.lock().unwrap();
    if account.requests.add(0.0) < 1.0 || account.tokens.add(0.0) < max_tokens {
        account.refused += 1;
        return (StatusCode::TOO_MANY_REQUESTS, [("retry-after-ms", "200")]).into_response();
    }
    account.requests.add(-1.0);
    account.tokens.add(-max_tokens);
    drop(account);

    let words = stream::iter([prompt, " is".into(), " answered.".into()]).then(async |word| {
        tokio::time::sleep(Duration::from_millis(30)).await;
        word
    });
    let usage = stream::once(async move {
        provider
            .account
            .lock()
            .unwrap()
            .tokens
            .add(max_tokens - USED_TOKENS);
        format!("\nusage: {USED_TOKENS}")
    });
    Body::from_stream(words.chain(usage).map(Ok::<_, Infallible>)).into_response()
}
