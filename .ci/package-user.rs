//! The program that `.ci/package` builds outside the checkout. It touches every library.

use seawall_config::Config;

#[seawall::resilient("numbers")]
fn parse(text: &str) -> Result<u32, Box<dyn std::error::Error + Send + Sync>> {
    Ok(text.parse()?)
}

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let file = "seawall.pipelines.numbers.preset: standard";
    let config = Config::loader().text("seawall.yml", file).load()?;
    let registry = config.registry()?;
    let _layer = seawall_http::ClientLayer::new(registry.pipeline("numbers")?);
    let _routes = seawall_monitor::axum_0_8::Routes::all(&registry);
    let _store: Option<&seawall_redis::RedisStore> = config.store();
    assert!(seawall_simulate::Scenario::built_in("outage").is_some());
    assert!(seawall_sql::verdict("40001").is_retryable());

    registry.install()?;
    assert_eq!(parse("42")?, 42);
    Ok(())
}
