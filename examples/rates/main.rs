//! An axum service that asks one provider for an exchange rate, and another if that fails.
//! `seawall.yml` has all its limits.
//!
//! ```sh
//! cargo run -p seawall-examples --bin rates [ADDRESS]
//! ```

mod stand_in;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use seawall_config::Config;
use seawall_http::reqwest_0_13::NamedClient;
use seawall_http::{HandlerError, ServerLayer};
use tokio::net::TcpListener;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/rates/seawall.yml");

#[derive(Clone)]
struct Providers {
    primary: NamedClient,
    backup: NamedClient,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let _ = rustls_graviola::default_provider().install_default();

    // A real service would call `Config::load(FILE)`, and keep the file's own URLs.
    let (primary, backup) = (
        stand_in::start("1.08").await?,
        stand_in::start("1.07").await?,
    );
    let config = Config::loader()
        .file(FILE)
        .set("seawall.pipelines.primary.http.base-url", &primary)
        .set("seawall.pipelines.backup.http.base-url", &backup)
        .load()?;
    for warning in config.warnings() {
        eprintln!("{warning}");
    }

    let registry = config.registry()?;
    let events = registry.events().notable();
    events.subscribe(|event| eprintln!("{event}")).detach();
    let _watcher = config.watch(&registry, |reload| match reload {
        Ok(_) => eprintln!("reloaded {FILE}"),
        Err(error) => eprintln!("{error}"),
    })?;

    let providers = Providers {
        primary: NamedClient::from_config(&config, &registry, "primary")?,
        backup: NamedClient::from_config(&config, &registry, "backup")?,
    };
    let app = Router::new()
        .route("/rates/{currency}", get(rate))
        .route_layer(ServerLayer::new(registry.pipeline("api")?))
        .with_state(providers);

    let address = std::env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:3000")).await?;
    println!(
        "Ask for a rate:    curl http://{}/rates/USD",
        listener.local_addr()?
    );
    println!("Stop the primary:  curl -X POST {primary}/down");
    println!("Stop the backup:   curl -X POST {backup}/down");
    println!("Start one again with /up.");
    Ok(axum::serve(listener, app).await?)
}

/// If the backup fails too, `?` answers 429 with `Retry-After` for a rejection, and otherwise 500.
async fn rate(
    State(providers): State<Providers>,
    Path(currency): Path<String>,
) -> Result<(StatusCode, String), HandlerError> {
    // It is about to become part of a URL.
    if currency.len() != 3 || !currency.bytes().all(|letter| letter.is_ascii_alphabetic()) {
        return Ok((
            StatusCode::BAD_REQUEST,
            "a currency is three letters\n".into(),
        ));
    }
    let (rate, source) = match ask(&providers.primary, &currency).await {
        Ok(rate) => (rate, "primary"),
        Err(_) => (ask(&providers.backup, &currency).await?, "backup"),
    };
    Ok((StatusCode::OK, format!("{rate} from the {source}\n")))
}

async fn ask(provider: &NamedClient, currency: &str) -> Result<String, HandlerError> {
    let response = provider.get(format!("/rates/{currency}")).send().await?;
    Ok(response.error_for_status()?.text().await?)
}
