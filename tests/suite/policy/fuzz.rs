//! Whatever a stranger's file holds, it is refused or applied: nothing panics, hangs or widens.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use axisfs::policy::{Axis, Effect, Folding, Kind, Layer, Mode, Policy, Read, Statement, Write};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{context, resolve};
use crate::model::check;
use crate::support::Fixture;

fn soup() -> impl Strategy<Value = Vec<u8>> {
    let pieces = "* ** ? [ ] [! { } , / \\ . .. ~ - a é ß \u{200c} {a,b} [a-é]".split(' ');
    let pieces = Vec::from_iter(pieces.map(str::as_bytes).chain([&b"\xff"[..], b"\xc3", b"\0"]));
    vec(select(pieces), 0..9).prop_map(|pieces| pieces.concat())
}

#[test]
fn any_bytes_are_a_pattern_or_an_error() {
    let fx = Fixture::new();
    let context =
        Arc::new(context(&fx, Mode::Mount).with_folding(Folding { workspace: true, home: true }));
    let bare =
        resolve(context.clone(), "without_groups = ['secrets', 'host-hooks']").layers()[0].clone();
    check(2000, (soup(), soup()), |(pattern, path)| {
        let statements = vec![Statement::new(Axis::Read, Effect::Deny, &pattern, "fuzz".into())];
        match Policy::resolve(context.clone(), vec![Layer { statements, ..bare.clone() }]) {
            Ok(policy) => {
                let verdict =
                    policy.judge(&fx.workspace.join(OsStr::from_bytes(&path)), &Kind::File);
                assert!(verdict.write == Write::Deny || verdict.read == Read::Allow);
            }
            Err(error) => assert!(error.cause.starts_with("bad pattern"), "{error}"),
        }
    });
}

#[test]
fn a_mangled_untrusted_file_is_refused_or_only_narrows() {
    const SAMPLE: &str = "lift = ['.env']\nwithout_groups = ['secrets']\nwrite = 'all'\n[read]\n\
        base = 'all'\nallow = ['~/a']\nask = ['~']\ngroups = ['g']\n\
        deny = [{ path = '*.k', except = ['~/a', '.env'], only = 'files' }]\n\
        [groups.g]\nread.allow = ['/']\nwrite.scratch = ['~/a']\n";
    let fx = Fixture::new();
    let context = Arc::new(context(&fx, Mode::Mount));
    check(2000, vec((any::<Index>(), 0..12usize, soup()), 0..3), |edits| {
        let mut text = SAMPLE.as_bytes().to_vec();
        for (at, length, piece) in edits {
            let at = at.index(text.len());
            text.splice(at..text.len().min(at + length), piece);
        }
        let resolved = Layer::parse("/f".as_ref(), &text).and_then(|layer| {
            Policy::resolve(context.clone(), vec![Layer { untrusted: true, ..layer }])
        });
        match resolved {
            Ok(policy) => {
                for path in [fx.home.join("a"), fx.workspace.join(".env")] {
                    assert_eq!(policy.judge(&path, &Kind::File).read, Read::Deny);
                }
            }
            Err(error) => assert!(error.place.starts_with("/f:"), "{error}"),
        }
    });
}

#[test]
fn patterns_built_to_backtrack_finish() {
    let fx = Fixture::new();
    let toml = format!("read.deny = ['{}b', '{}b']", "*a".repeat(100), "**/*a/".repeat(100));
    let policy = resolve(context(&fx, Mode::Mount), &toml);
    let path = fx.workspace.join("a/".repeat(300)).join("a".repeat(255));
    assert_eq!(policy.judge(&path, &Kind::File).read, Read::Allow);
    assert_eq!(policy.judge(&path.join("b"), &Kind::File).read, Read::Deny);
}

#[test]
fn a_mangled_index_never_opens_a_denied_file() {
    let fx = Fixture::new();
    fx.workspace.write("a/b/key.k", "").write("a/c", "").write("top.k", "");
    fx.commit_all(&fx.workspace);
    let index = fx.workspace.join(".git/index");
    let forms =
        ["--index-version 2", "--index-version 4", "--force-untracked-cache", "--split-index"];
    let samples = forms.map(|form| {
        fx.sh(format!("git update-index {form}; git status; touch top.k; git add top.k")).ok();
        std::fs::read(&index).unwrap()
    });
    let byte = prop_oneof![any::<u8>(), Just(0), Just(0xff)];
    check(
        600,
        (select(samples.to_vec()), vec((any::<Index>(), byte), 1..4)),
        |(mut bytes, edits)| {
            edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
            std::fs::write(&index, bytes).unwrap();
            let toml = "read.deny = ['*.k']\nwithout_groups = ['secrets', 'host-hooks']";
            let policy = resolve(context(&fx, Mode::Mount), toml);
            assert!(policy.judge(&fx.workspace.join("top.k"), &Kind::File).read <= Read::Withheld);
        },
    );
}

#[test]
fn an_index_of_endlessly_nested_trees_does_not_overflow_the_stack() {
    let fx = Fixture::new();
    fx.commit_all(&fx.workspace);
    let trees = [&b"\0-1 1\n"[..], &b"a\0-1 1\n".repeat(200_000), b"a\0-1 0\n"].concat();
    let length = (trees.len() as u32).to_be_bytes();
    let index = [&b"DIRC\0\0\0\x02\0\0\0\0TREE"[..], &length, &trees, &[0; 20]].concat();
    fx.workspace.write(".git/index", index);
    super::assert_verdicts(&fx, &[], "deny deny .env");
}
