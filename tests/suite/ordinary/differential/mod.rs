//! Random calls on a view and on a plain directory, between host edits and policy changes.
//!
//! A failure shrinks to a few steps. A fault that it shows gets a test of its own.

mod calls;

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};

use self::calls::{Call, Files, Use, call};
use super::settle;
use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Step {
    View(Call),
    Host(Call),
    /// Denies reading `h`, or takes that back.
    Hide,
    /// Denies writing `r`, or takes that back.
    Protect,
}

struct Trial<'f> {
    fx: &'f Fixture,
    view: Mount<'f>,
    hidden: Cell<bool>,
    protected: Cell<bool>,
    serial: Cell<usize>,
}

impl<'f> Trial<'f> {
    fn new(fx: &'f Fixture) -> Self {
        Trial {
            fx,
            view: fx.mount([]),
            hidden: false.into(),
            protected: false.into(),
            serial: 0.into(),
        }
    }

    fn next(&self) -> usize {
        self.serial.replace(self.serial.get() + 1) + 1
    }

    fn toggle(&self, rule: &Cell<bool>, axis: &str, name: &str) {
        let verb = if rule.replace(!rule.get()) { "drop" } else { "deny" };
        self.fx.axisfs([verb, axis, name]).ok();
    }

    /// The policy's answer for one path, if that differs from the filesystem's.
    fn refusal(&self, plain: &Path, (path, usage, follow): (&str, Use, bool)) -> Option<Errno> {
        let mut ahead: Vec<PathBuf> = path.rsplit('/').map(PathBuf::from).collect();
        let mut reached = PathBuf::new();
        for _ in 0..50 {
            let Some(name) = ahead.pop() else {
                let protected = self.protected.get() && reached.iter().any(|name| name == "r");
                return (protected && usage != Use::Reads).then_some(Errno::ACCESS);
            };
            if !plain.join(&reached).is_dir() {
                return None;
            }
            if self.hidden.get() && name == Path::new("h") {
                let creates = ahead.is_empty() && usage == Use::Creates;
                return Some(if creates { Errno::ACCESS } else { Errno::NOENT });
            }
            match fs::read_link(plain.join(&reached).join(&name)) {
                Ok(target) if follow || !ahead.is_empty() => ahead.push(target),
                _ => reached.push(name),
            }
        }
        None
    }

    fn run(&self, steps: &[Step]) -> Result<(), TestCaseError> {
        if self.hidden.get() {
            self.toggle(&self.hidden, "read", "h");
        }
        if self.protected.get() {
            self.toggle(&self.protected, "write", "r");
        }
        let name = self.next().to_string();
        let [view, plain] = [&*self.view, &self.fx.root].map(|side| side.mkdir(&name));
        let host = self.fx.workspace.join(&name);
        view.write("a/a", "first").write("b", "second");
        plain.write("a/a", "first").write("b", "second");
        let (mut in_view, mut in_plain) = (Files::default(), Files::default());
        let outcome = |result: std::io::Result<String>| {
            result.map_err(|error| Errno::from_io_error(&error).unwrap())
        };
        for (fill, &step) in (1..).zip(steps) {
            match step {
                Step::Hide => self.toggle(&self.hidden, "read", "h"),
                Step::Protect => self.toggle(&self.protected, "write", "r"),
                Step::Host(call) => {
                    let [done, _] = [&*host, &*plain]
                        .map(|root| call.run(root, &mut Files::default(), fill, ""));
                    if done.is_ok() {
                        settle(self.fx, &self.view);
                    }
                }
                Step::View(call) => {
                    let paths = call.paths();
                    let refusals: Vec<_> =
                        paths.iter().filter_map(|path| self.refusal(&plain, *path)).collect();
                    let seen = outcome(call.run(&view, &mut in_view, fill, ""));
                    // The kernel itself refuses a move into itself and a link to a directory, before
                    // anybody judges the target.
                    let impossible = !refusals.is_empty()
                        && paths.len() == 2
                        && matches!(seen, Err(Errno::INVAL | Errno::PERM));
                    if impossible || seen.as_ref().is_err_and(|errno| refusals.contains(errno)) {
                        continue;
                    }
                    // A call that is refused may first fail for a reason of its own, and the kernel
                    // asks nobody about a rename of a file onto itself.
                    let inode =
                        |path| fs::symlink_metadata(view.join(path)).ok().map(|it| it.ino());
                    let idle = matches!(call, Call::Rename(from, to, _) if inode(from).is_some() && inode(from) == inode(to));
                    prop_assert!(
                        refusals.is_empty() || seen.is_err() || idle,
                        "{step:?} was allowed"
                    );
                    let unlisted = if self.hidden.get() { "h" } else { "" };
                    let expected = outcome(call.run(&plain, &mut in_plain, fill, unlisted));
                    let hides = self.hidden.get()
                        && !refusals.is_empty()
                        && paths.len() == 1
                        && paths[0].0.contains('h');
                    prop_assert!(!hides, "{step:?} told {seen:?} of a hidden name");
                    prop_assert_eq!(seen, expected, "{:?}", step);
                }
            }
            // What a new rule does to an open file is tested with live changes.
            if matches!(step, Step::Hide | Step::Protect) {
                (in_view, in_plain) = Default::default();
            }
        }
        prop_assert_eq!(tree(&host), tree(&plain));
        Ok(())
    }
}

fn tree(root: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for name in Dir::at(root).list("") {
        let name = ["a", "b", "h", "r"].into_iter().find(|known| *known == name).unwrap();
        let is_link = root.join(name).is_symlink();
        let calls = if is_link {
            &[Call::Stat, Call::ReadLink][..]
        } else {
            &[Call::Stat, Call::Read, Call::GetXattr]
        };
        lines.extend(calls.iter().map(|call| {
            format!("{name}: {:?}", call(name).run(root, &mut Files::default(), 0, ""))
        }));
        if !is_link && root.join(name).is_dir() {
            lines.extend(tree(&root.join(name)).iter().map(|line| format!("{name}/{line}")));
        }
    }
    lines
}

#[test]
fn random_calls_give_the_results_of_a_plain_directory() {
    let edit =
        call().prop_filter("an edit", |call| call.paths().iter().any(|path| path.1 != Use::Reads));
    let step = prop_oneof![
        40 => call().prop_map(Step::View),
        7 => edit.prop_map(Step::Host),
    1 => Just(Step::Hide),
    1 => Just(Step::Protect),
    ];
    let seed = std::env::var("AXISFS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let config = Config {
        cases: 30 * effort() as u32,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_time: 60_000,
        ..Config::default()
    };
    let fx = Fixture::new();
    let trial = Trial::new(&fx);
    let steps = proptest::collection::vec(step, 1..100);
    TestRunner::new(config)
        .run(&steps, |steps| trial.run(&steps))
        .unwrap_or_else(|failure| panic!("{failure:?}"));
}
