//! `axisfs manuals`, with which a package gets its man pages and completions.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

/// Write man pages and shell completions under a directory such as /usr/share
#[derive(clap::Args)]
pub struct Args {
    /// Where man/, bash-completion/, zsh/ and fish/ go
    directory: PathBuf,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        self.write().with_context(|| format!("cannot write under {}", self.directory.display()))
    }

    fn write(&self) -> std::io::Result<()> {
        let pages = self.directory.join("man/man1");
        fs::create_dir_all(&pages)?;
        clap_mangen::generate_to(public_commands(), pages)?;
        for (shell, directory, name) in [
            (Shell::Bash, "bash-completion/completions", "axisfs"),
            (Shell::Zsh, "zsh/vendor-completions", "_axisfs"),
            (Shell::Fish, "fish/vendor_completions.d", "axisfs.fish"),
        ] {
            let (directory, mut script) = (self.directory.join(directory), Vec::new());
            clap_complete::generate(shell, &mut public_commands(), "axisfs", &mut script);
            fs::create_dir_all(&directory)?;
            fs::write(directory.join(name), script)?;
        }
        Ok(())
    }
}

/// Completions would offer hidden commands too.
fn public_commands() -> clap::Command {
    let all = super::Cli::command();
    clap::Command::new("axisfs")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}
