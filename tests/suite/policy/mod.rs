//! The policy with no mount: through `why`, `show` and `filter`, and as a library.

mod bad_input;
mod commands;
mod fuzz;
mod git;
mod judge;
mod layers;
mod patterns;
mod running;

use std::path::Path;
use std::sync::Arc;

use axisfs::policy::{Context, Environment, Layer, Mode, Policy};
use serde_json::Value;

use crate::support::{Cmd, Fixture};

fn why(fx: &Fixture, options: &[&str]) -> Cmd {
    fx.axisfs(["why", "--json"]).args(options)
}

/// Each line of `table` is a read verdict, a write verdict and a path. `~` is the fixture's home.
#[track_caller]
fn assert_answers(fx: &Fixture, why: Cmd, table: &str) {
    let rows: Vec<Vec<&str>> =
        table.trim().lines().map(|r| r.split_whitespace().collect()).collect();
    let path = |row: &Vec<&str>| row[2].replacen('~', fx.home.to_str().unwrap(), 1);
    let output = why.arg("--").args(rows.iter().map(path)).ok();
    assert_eq!(output.lines().count(), rows.len());
    for (row, line) in rows.iter().zip(output.lines()) {
        let answer: Value = serde_json::from_str(line).unwrap();
        assert!(
            answer["read"] == row[0] && answer["write"] == row[1],
            "wanted {row:?}, got {line}"
        );
    }
}

#[track_caller]
pub fn assert_verdicts(fx: &Fixture, options: &[&str], table: &str) {
    assert_answers(fx, why(fx, options), table);
}

#[track_caller]
fn json(command: Cmd) -> Value {
    serde_json::from_str(&command.ok()).unwrap()
}

pub fn environment(fx: &Fixture) -> Environment {
    let variables = [("HOME".into(), fx.home.as_os_str().into())].into();
    Environment { cwd: fx.workspace.to_path_buf(), variables }
}

pub fn context(fx: &Fixture, mode: Mode) -> Context {
    Context::capture(None, mode, environment(fx)).unwrap()
}

#[track_caller]
pub fn resolve(context: impl Into<Arc<Context>>, toml: &str) -> Policy {
    let layer = Layer::parse(Path::new("/policy.toml"), toml.as_bytes()).unwrap();
    Policy::resolve(context.into(), vec![layer]).unwrap()
}
