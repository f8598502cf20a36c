//! Prints what a judgement and a resolution cost: `cargo run --release --example judge-bench`.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axisfs::policy::{
    Axis, Command, Context, Effect, Environment, Kind, Layer, Mode, Policy, Read, Statement,
};

/// The best of many rounds: other work on the machine only ever adds time.
fn best<T>(mut work: impl FnMut() -> T) -> Duration {
    let timed = |_| {
        let start = Instant::now();
        let result = black_box(work());
        let elapsed = start.elapsed();
        drop(result);
        elapsed
    };
    (0..200).map(timed).min().unwrap()
}

/// Names, affixes, classes, anchored paths and `**`, in equal shares.
fn mixed_rules(count: usize) -> Layer {
    let rule = |n: usize| {
        let (axis, effect, pattern) = match n % 10 {
            0 => (Axis::Read, Effect::Deny, format!("private{n}")),
            1 => (Axis::Read, Effect::Deny, format!("*.key{n}")),
            2 => (Axis::Write, Effect::Deny, format!("draft{n}*")),
            3 => (Axis::Read, Effect::Deny, format!("*token{n}*")),
            4 => (Axis::Write, Effect::Deny, format!("./packages/p{n}/dist")),
            5 => (Axis::Read, Effect::Deny, format!("packages/*/secrets{n}")),
            6 => (Axis::Write, Effect::Deny, format!("packages/**/gen{n}/*.rs")),
            7 => (Axis::Read, Effect::Ask, format!("log{n}-[0-9]?.txt")),
            8 => (Axis::Read, Effect::Allow, format!("~/notes{n}")),
            _ => (Axis::Read, Effect::Deny, format!("*.{{pem,crt}}{n}")),
        };
        Statement::new(axis, effect, pattern.as_bytes(), "bench".into())
    };
    Layer { statements: (0..count).map(rule).collect(), ..Layer::default() }
}

/// Eight components each, five of them below the workspace.
fn paths(workspace: &Path) -> Vec<PathBuf> {
    let tops = ["packages", "crates", "docs", "node_modules"];
    let files = ["index.ts", "parser_test.rs", "README.md", "package.json", "token.rs"];
    let path = |n: usize| format!("{}/p{}/src/module{n}/{}", tops[n % 4], n % 50, files[n % 5]);
    (0..1000).map(|n| workspace.join(path(n))).collect()
}

fn main() {
    let home = tempfile::tempdir().unwrap();
    let workspace = home.path().canonicalize().unwrap().join("project");
    std::fs::create_dir(&workspace).unwrap();
    let git = std::process::Command::new("git").args(["init", "-q"]).arg(&workspace).status();
    assert!(git.unwrap().success());
    let mut environment = Environment::current().unwrap();
    environment.variables.retain(|name, _| name == "PATH");
    environment.variables.insert("HOME".into(), home.path().into());
    let resolve = |mode, rules| {
        let context = Context::capture(Some(&workspace), mode, environment.clone()).unwrap();
        Policy::resolve(Arc::new(context), vec![mixed_rules(rules)]).unwrap()
    };

    let paths = paths(&workspace);
    for rules in [0, 100, 1000] {
        let policy = resolve(Mode::Mount, rules);
        let time = best(|| {
            assert!(paths.iter().all(|path| policy.judge(path, &Kind::File).read == Read::Allow));
        });
        println!("judgement, {rules:>4} rules  {:>6} ns", time.as_nanos() / paths.len() as u128);
    }
    for rules in [0, 1000] {
        let time = best(|| resolve(Mode::Run(Command::find("true".as_ref(), &environment)), rules));
        println!("resolution, {rules:>4} rules {:>6} µs", time.as_micros());
    }
}
