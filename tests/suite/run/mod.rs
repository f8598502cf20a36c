//! `axisfs run`, with real tools.

mod agents;
mod bases;
mod confinement;
mod environment;
mod lifetime;
mod summary;
mod terminal;
mod tools;
mod transparency;

use crate::support::{Cmd, Fixture};

impl Fixture {
    /// `axisfs run` with these options, still lacking its command.
    pub fn sandbox(&self, options: &[&str]) -> Cmd {
        self.axisfs(["run"]).args(options).arg("--")
    }

    /// A script like that of [`Fixture::sh`], under `axisfs run` with these options.
    pub fn run(&self, options: &[&str], script: &str) -> Cmd {
        self.sandbox(options).args(["bash", "--norc", "-euo", "pipefail", "-c", script, "bash"])
    }
}

/// Puts one of the programs in `probes` into the workspace. Another process writes it, since a
/// child that another test is starting could inherit our descriptor and so cause `ETXTBSY`.
macro_rules! add_probe {
    ($fx:expr, $name:literal) => {
        $fx.sh("cat >$1; chmod 755 $1")
            .arg($name)
            .stdin(include_str!(concat!("probes/", $name)))
            .ok()
    };
}
use add_probe;
