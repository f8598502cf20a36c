//! Random policies against a model that shares no code with the judge: it tries each rule, as a
//! `globset` glob, on each prefix of the path.

mod judge;
mod mounted;

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use axisfs::policy::{Kind, Write};
use globset::{GlobBuilder, GlobMatcher};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::Fixture;

const NAMES: [&str; 4] = ["a", "b", "ab", "a.k"];

/// Runs `test` on seeded cases, and shrinks a failure. `PROPTEST_RNG_SEED` picks other cases.
pub fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let mut config =
        Config { cases, failure_persistence: None, max_shrink_time: 20_000, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let result = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[derive(Clone, Debug)]
struct Deny {
    path: String,
    except: Vec<String>,
    only_files: bool,
}

#[derive(Clone, Debug)]
struct AxisSpec {
    base: &'static str,
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<Deny>,
}

/// The read axis, then the write axis.
#[derive(Clone, Debug)]
struct Spec([AxisSpec; 2]);

fn pattern() -> impl Strategy<Value = String> {
    let globs = ["*", "a*", "*b", "*.k", "?", "[!a]*", "{a,ab}", "*.*"];
    let part = || prop_oneof![2 => select(&NAMES[..]), 1 => select(globs.to_vec())];
    let inner = prop_oneof![5 => part(), 1 => Just("**")];
    let start = select(vec!["", "", "", "./", "./", "~/project/", "~/", "../"]);
    (start, vec(inner, 0..3), part(), select(vec!["", "", "/", "/**"])).prop_map(
        |(start, inner, last, end)| {
            format!("{start}{}{last}{end}", String::from_iter(inner.iter().flat_map(|p| [p, "/"])))
        },
    )
}

fn spec() -> impl Strategy<Value = Spec> {
    let axis = || {
        let deny = (pattern(), vec(pattern(), 0..2), prop::bool::weighted(0.2))
            .prop_map(|(path, except, only_files)| Deny { path, except, only_files });
        let base = select(vec!["deny", "workspace", "workspace", "all"]);
        (base, vec(pattern(), 0..4), vec(pattern(), 0..2), vec(deny, 0..3))
            .prop_map(|(base, allow, ask, deny)| AxisSpec { base, allow, ask, deny })
    };
    [axis(), axis()].prop_map(Spec)
}

impl Spec {
    fn toml(&self) -> String {
        let mut text = "without_groups = ['secrets', 'host-hooks']\n".to_owned();
        for (name, AxisSpec { base, allow, ask, deny }) in ["read", "write"].iter().zip(&self.0) {
            writeln!(text, "[{name}]\nbase = {base:?}\nallow = {allow:?}\nask = {ask:?}\ndeny = [")
                .unwrap();
            for Deny { path, except, only_files } in deny {
                let only = if *only_files { ", only = 'files'" } else { "" };
                writeln!(text, "{{ path = {path:?}, except = {except:?}{only} }},").unwrap();
            }
            text += "]\n";
        }
        text
    }
}

/// A pattern, to be matched against paths relative to home.
struct Matcher {
    glob: GlobMatcher,
    any_depth: bool,
    names_contents: bool,
}

impl Matcher {
    fn new(text: &str, grants: bool) -> Self {
        let stem = text.trim_end_matches("/**").trim_end_matches('/');
        let any_depth = !grants && !stem.contains('/');
        let glob = match stem.strip_prefix("~/").or(stem.strip_prefix("../")) {
            Some(from_home) => from_home.into(),
            None if any_depth => stem.into(),
            None => format!("project/{}", stem.trim_start_matches("./")),
        };
        let glob = GlobBuilder::new(&glob).literal_separator(true).build().unwrap();
        Self { glob: glob.compile_matcher(), any_depth, names_contents: stem != text }
    }

    fn matches(&self, path: &Path) -> bool {
        match path.file_name() {
            Some(name) if self.any_depth => path != "project" && self.glob.is_match(name),
            Some(_) => self.glob.is_match(path),
            None => false,
        }
    }

    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|prefix| self.matches(prefix))
    }
}

struct AxisModel {
    base: &'static str,
    allow: Vec<Matcher>,
    ask: Vec<Matcher>,
    deny: Vec<(Matcher, Vec<Matcher>, bool)>,
}

impl AxisModel {
    fn new(spec: &AxisSpec) -> Self {
        let all =
            |texts: &[String], grants| texts.iter().map(|t| Matcher::new(t, grants)).collect();
        let deny = |d: &Deny| (Matcher::new(&d.path, false), all(&d.except, false), d.only_files);
        let deny = spec.deny.iter().map(deny).collect();
        Self { base: spec.base, allow: all(&spec.allow, true), ask: all(&spec.ask, false), deny }
    }

    fn level(&self, path: &Path, kind: Kind) -> Write {
        let denied = self.deny.iter().any(|(deny, except, only_files)| {
            let hit = match only_files {
                false => deny.covers(path),
                true if kind == Kind::Directory => false,
                true if deny.names_contents => deny.covers(path),
                true => deny.matches(path),
            };
            hit && !except.iter().any(|except| except.covers(path))
        });
        let granted = self.base == "all"
            || self.base == "workspace" && path.starts_with("project")
            || self.allow.iter().any(|allow| allow.covers(path));
        let asked = self.ask.iter().any(|ask| ask.covers(path) && (granted || !ask.any_depth));
        match (denied, asked, granted) {
            (false, true, _) => Write::Ask,
            (false, false, true) => Write::Allow,
            _ => Write::Deny,
        }
    }
}

struct Model {
    axes: [AxisModel; 2],
    home: PathBuf,
}

impl Model {
    fn new(fx: &Fixture, spec: &Spec) -> Self {
        Self { axes: spec.0.each_ref().map(AxisModel::new), home: fx.home.to_path_buf() }
    }

    /// How far `path` may be read and written. The way down to something is not modelled.
    fn levels(&self, path: &Path, kind: Kind) -> (Write, Write) {
        let path = path.strip_prefix(&self.home).unwrap();
        let [read, write] = self.axes.each_ref().map(|axis| axis.level(path, kind));
        (read, read.min(write))
    }
}

/// Every path of up to `depth` names below `root`, parents first.
fn paths_below(root: &Path, depth: usize) -> Vec<PathBuf> {
    let children = NAMES.iter().filter(|_| depth > 0).map(|name| root.join(name));
    children
        .flat_map(|child| [vec![child.clone()], paths_below(&child, depth - 1)].concat())
        .collect()
}
