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
use seawall::Pipeline;
use seawall_config::Config;
use seawall_http::reqwest_0_13::NamedClient;
use seawall_http::{HandlerError, ServerLayer};
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::Routes;
use tokio::net::TcpListener;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/rates/seawall.yml");

#[derive(Clone)]
struct Providers {
    /// Counts the fallbacks. Each client has a pipeline of its own inside it.
    either: Pipeline,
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
    announce(&config);

    let registry = config.registry()?;
    let events = registry.events().notable();
    events.subscribe(|event| eprintln!("{event}")).detach();
    let watcher = config.watch(&registry, |reload| match reload {
        Ok(config) => announce(config),
        Err(error) => eprintln!("{error}"),
    })?;

    let monitor = Monitor::builder()
        .label("application", "rates")
        .watcher(&watcher)
        .build(&registry)?;

    let providers = Providers {
        either: registry.pipeline("either")?,
        primary: NamedClient::from_config(&config, &registry, "primary")?,
        backup: NamedClient::from_config(&config, &registry, "backup")?,
    };
    let app = Router::new()
        .route("/rates/{currency}", get(rate))
        .route_layer(ServerLayer::new(registry.pipeline("api")?))
        .with_state(providers)
        .merge(Routes::all(&monitor));

    let address = std::env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:3000")).await?;
    let address = listener.local_addr()?;
    println!("Watch it all:      http://{address}/actuator/dashboard");
    println!("Ask for a rate:    curl http://{address}/rates/USD");
    println!("Stop the primary:  curl -X POST {primary}/down");
    println!("Stop the backup:   curl -X POST {backup}/down");
    println!("Start one again with /up.");
    Ok(axum::serve(listener, app).await?)
}

fn announce(config: &Config) {
    eprintln!("loaded {FILE}");
    for warning in config.warnings() {
        eprintln!("{warning}");
    }
}

/// If the backup fails too, `?` answers for the primary: 429 with `Retry-After` for a refusal, 504
/// for a timeout, and otherwise 500.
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
    let answer = (providers.either)
        .prepare(|_| ask(&providers.primary, "primary", &currency))
        .run_or_else(async |_| ask(&providers.backup, "backup", &currency).await)
        .await?;
    Ok((StatusCode::OK, answer))
}

async fn ask(provider: &NamedClient, name: &str, currency: &str) -> anyhow::Result<String> {
    let response = provider.get(format!("/rates/{currency}")).send().await?;
    let response = response
        .error_for_status()
        .map_err(reqwest::Error::without_url)?;
    Ok(format!("{} from the {name}\n", response.text().await?))
}
