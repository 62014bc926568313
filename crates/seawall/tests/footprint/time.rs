//! Where the core gets the time.

use std::fs;
use std::path::Path;

fn lines_under(path: &Path) -> Vec<String> {
    match fs::read_dir(path) {
        Ok(entries) => (entries.flat_map(|entry| lines_under(&entry.unwrap().path()))).collect(),
        Err(_) => Vec::from_iter(fs::read_to_string(path).unwrap().lines().map(str::to_owned)),
    }
}

/// A test cannot set the machine's clock, but what never reads it cannot see it jump.
#[test]
fn nothing_reads_the_wall_clock() {
    let mut lines = lines_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    lines.retain(|line| line.contains("time::"));
    assert!(lines.iter().any(|line| line.contains("Duration")));
    lines.retain(|line| {
        ["SystemTime", "UNIX_EPOCH", "time::*"]
            .iter()
            .any(|it| line.contains(it))
    });
    assert_eq!(lines, [""; 0]);
}
