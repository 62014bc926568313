//! `seawall completions`.

use crate::command::{finish, seawall};

fn script(shell: &str) -> String {
    let run = finish(&mut seawall(&format!("completions {shell}")));
    assert_eq!((run.code, &*run.stderr), (Some(0), ""));
    run.stdout
}

#[test]
fn every_shell_gets_the_subcommands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = script(shell);
        for word in ["drill", "dashboard", "deny-warnings", "scenario"] {
            assert!(script.contains(word), "{shell} {word}");
        }
    }
}

#[test]
fn an_unknown_shell_is_refused_with_those_that_are_known() {
    let run = finish(&mut seawall("completions csh"));
    assert_eq!(run.code, Some(2));
    assert!(run.stderr.contains("bash, elvish, fish"), "{run:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn bash_offers_subcommands_flags_presets_and_files_where_each_belongs() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("completion.bash"), script("bash")).unwrap();
    for (words, offered) in [
        ("dr", "drill"),
        ("drill --li", "--listen"),
        ("simulate --preset ad", "adaptive"),
        ("simulate --scenario comp", "completion.bash"),
        ("drill --config comp", "completion.bash"),
        ("drill --rate comp", "comp"),
    ] {
        let press_tab = format!(
            r#"source completion.bash
            COMP_WORDS=(seawall {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _seawall seawall "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo "${{COMPREPLY[@]}}""#
        );
        let mut bash = std::process::Command::new("bash");
        let run = finish(bash.args(["-c", &press_tab]).current_dir(folder.path()));
        assert_eq!(run.stdout.trim(), offered, "{words}: {run:?}");
    }
}
