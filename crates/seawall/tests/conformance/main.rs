//! Replays behaviour recorded from Resilience4j through the public API. `README.md` has the format.

mod breaker;
mod bulkhead;
mod limiter;
mod recordings;
mod replay;
mod retry;
mod rules;
mod strictness;

use std::env;
use std::path::Path;

use recordings::Recording;

#[test]
fn every_trace_is_reproduced() -> anyhow::Result<()> {
    let recordings = match env::var_os("SEAWALL_TRACES") {
        // Cargo runs tests in the crate's folder, which is not where the variable was typed.
        Some(folder) => {
            let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
            Recording::in_folder(&workspace.join(folder))?
        }
        None => Recording::bundled()?,
    };
    let replayed = recordings::replay_all(&recordings)?;
    println!("replayed {replayed} traces");
    Ok(())
}

#[test]
fn the_bundled_recordings_are_whole() -> anyhow::Result<()> {
    let recordings = Recording::bundled()?;
    let sizes: Vec<_> = (recordings.iter().map(|file| file.traces().count())).collect();
    assert_eq!(sizes, [30, 300, 100, 100]);
    Ok(())
}
