//! What the default build makes its users compile.

use std::collections::BTreeSet;
use std::process::Command;

#[test]
fn the_default_build_pulls_in_at_most_15_crates() {
    let tree = Command::new(env!("CARGO"))
        .args(["tree", "--package", "seawall", "--frozen"])
        .args(["--edges", "no-dev", "--prefix", "none", "--no-dedupe"])
        .output()
        .unwrap();
    assert!(tree.status.success(), "{tree:?}");

    let lines = str::from_utf8(&tree.stdout).unwrap().lines();
    let crates: BTreeSet<_> = lines.skip(1).collect();
    println!("{} crates: {crates:?}", crates.len());
    assert!((1..=15).contains(&crates.len()));
}
