//! A client of a streaming LLM provider that limits both requests and tokens.
//! `docs/quotas.md` walks through it.
//!
//! ```sh
//! cargo run -p seawall-examples --bin llm
//! ```

mod provider;

use std::time::Instant;

use anyhow::Context;
use seawall::Usage;
use seawall_config::Config;
use seawall_http::reqwest_0_13::{NamedClient, client};
use seawall_http::{ClientLayer, Overrides, Rules};
use tokio::task::JoinSet;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/llm/seawall.yml");
const QUESTIONS: u32 = 30;
/// The most that an answer may use, which is what has to be reserved for it.
const MAX_TOKENS: u32 = 400;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let _ = rustls_graviola::default_provider().install_default();

    // A real client would call `Config::load(FILE)`, and keep the file's own URL.
    let provider = provider::start().await?;
    let config = Config::loader()
        .file(FILE)
        .set("seawall.pipelines.llm.http.base-url", &provider.url)
        .load()?;

    // A completion is a POST, which is not sent again unless the provider is known not to have begun.
    let rules = Rules::default().unprocessed_on([429, 529]);
    let layer = ClientLayer::from_config(&config, &config.registry()?, "llm")?.rules(rules);
    let llm = NamedClient::new(client(layer)?, &config, "llm")?;

    let started = Instant::now();
    let mut answers = JoinSet::from_iter(
        (1..=QUESTIONS).map(|number| complete(llm.clone(), format!("Question {number}"))),
    );
    while let Some(answer) = answers.join_next().await {
        println!("{:5.2} s  {}", started.elapsed().as_secs_f64(), answer??);
    }
    println!(
        "The provider refused {} of {QUESTIONS} requests.",
        provider.refused()
    );
    Ok(())
}

async fn complete(llm: NamedClient, prompt: String) -> anyhow::Result<String> {
    let usage = Usage::estimate("tokens", MAX_TOKENS);
    let request = llm
        .post("/complete")
        .header("max-tokens", MAX_TOKENS)
        .body(prompt);
    let mut response = request
        .with_extension(Overrides::default().usage(&usage))
        .send()
        .await?
        .error_for_status()?;

    let mut stream = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        stream.extend(chunk);
    }
    // The last line says what was used. A stream that breaks off before it keeps its estimate.
    let stream = String::from_utf8(stream)?;
    let (answer, used) = stream
        .rsplit_once("\nusage: ")
        .context("the stream has no usage")?;
    usage.settle("tokens", used.parse()?);
    Ok(format!("{answer} ({used} tokens)"))
}
