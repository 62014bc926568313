//! `seawall completions`: a script with which a shell completes the command line.

use clap::{Args, Command};
use clap_complete::Shell;

use crate::exit::Exit;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  # bash, in ~/.bashrc
  eval \"$(seawall completions bash)\"
  # zsh, in ~/.zshrc, after compinit
  source <(seawall completions zsh)
  # fish, in ~/.config/fish/config.fish
  seawall completions fish | source
  # PowerShell, in $PROFILE
  seawall completions powershell | Out-String | Invoke-Expression
  # elvish, in ~/.config/elvish/rc.elv
  eval (seawall completions elvish | slurp)";

/// Print a script with which your shell completes this command
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The shell to write it for
    shell: Shell,
}

pub fn run(options: &Options, mut command: Command) -> anyhow::Result<Exit> {
    // The generator panics if it cannot write, as when the reader has gone away.
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut command, "seawall", &mut script);
    output::print(String::from_utf8(script)?.trim_end())?;
    Ok(Exit::Success)
}
