use std::fs::{self, File};
use std::path::{Path, PathBuf};

use axisfs::policy::{Kind, Write};
use proptest::collection::vec;
use serde_json::Value;

use super::{Model, check, paths_below, spec};
use crate::support::{Errno, Fixture, errno_of};

/// Makes a random tree, and returns every path in it or one name off it, with what is there.
fn grow(root: &Path, choices: Vec<u8>) -> Vec<(PathBuf, Kind)> {
    let mut entries = Vec::new();
    for (path, choice) in paths_below(root, 3).into_iter().zip(choices) {
        if path.parent().unwrap().is_dir() {
            let kind =
                [Kind::Absent, Kind::File, Kind::Directory, Kind::Directory][choice as usize];
            match kind {
                Kind::File => fs::write(&path, "content").unwrap(),
                Kind::Directory => fs::create_dir(&path).unwrap(),
                _ => {}
            }
            entries.push((path, kind));
        }
    }
    entries
}

#[test]
fn why_equals_the_model_and_what_happens_in_a_mount() {
    check(25, (spec(), vec(0..4u8, 84)), |(spec, choices)| {
        let fx = Fixture::new();
        let (entries, model) = (grow(&fx.workspace, choices), Model::new(&fx, &spec));
        fx.policy(&spec.toml());
        let answers = fx.axisfs(["why", "--json"]).args(entries.iter().map(|(path, _)| path)).ok();
        assert_eq!(answers.lines().count(), entries.len());
        let view = fx.mount([]);
        for ((host, kind), line) in entries.iter().zip(answers.lines()) {
            let answer: Value = serde_json::from_str(line).unwrap();
            let [read, write] = ["read", "write"].map(|axis| answer[axis].as_str().unwrap());
            let level = |word| match word {
                "allow" => Write::Allow,
                "ask" => Write::Ask,
                _ => Write::Deny,
            };
            assert_eq!((level(read), level(write)), model.levels(host, *kind), "{line}");
            let path = view.join(host.strip_prefix(&*fx.workspace).unwrap());
            try_out(&path, *kind, read, write, line);
            assert_eq!(host.exists(), *kind != Kind::Absent || write == "allow", "{line}");
        }
    });
}

/// Nobody is watching, so an ask refuses at once.
fn try_out(path: &Path, kind: Kind, read: &str, write: &str, line: &str) {
    let parent = path.parent().unwrap();
    let listed = fs::read_dir(parent).is_ok_and(|mut all| all.any(|e| e.unwrap().path() == path));
    let visible = kind != Kind::Absent && read != "deny";
    assert_eq!((path.exists(), listed), (visible, visible), "{line}");

    let refusal = |verdict, seen| match (verdict, seen) {
        ("allow", _) => None,
        (_, true) => Some(Errno::ACCESS),
        (_, false) => Some(Errno::NOENT),
    };
    let changed = match kind {
        Kind::Absent => errno_of(File::create(path)),
        Kind::Directory => errno_of(rustix::fs::chmod(path, 0o750.into())),
        _ => {
            assert_eq!(errno_of(fs::read(path)), refusal(read, visible), "{line}");
            errno_of(File::options().append(true).open(path))
        }
    };
    let seen = if kind == Kind::Absent { parent.exists() } else { visible };
    assert_eq!(changed, refusal(write, seen), "{line}");
}
