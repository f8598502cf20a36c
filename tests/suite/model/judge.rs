use std::path::Path;
use std::sync::Arc;

use axisfs::policy::{Kind, Mode, Move, Policy, Read, Write};
use proptest::prelude::*;
use proptest::sample::Index;

use super::{Model, NAMES, check, paths_below, spec};
use crate::policy::{context, resolve};
use crate::support::Fixture;

const KINDS: [Kind; 2] = [Kind::File, Kind::Directory];

fn levels(policy: &Policy, path: &Path, kind: Kind) -> (Write, Write) {
    let verdict = policy.judge(path, &kind);
    let read = match verdict.read {
        Read::Allow => Write::Allow,
        Read::Ask => Write::Ask,
        _ => Write::Deny,
    };
    (read, verdict.write)
}

#[test]
fn verdicts_equal_the_model_and_everything_visible_can_be_reached() {
    let fx = Fixture::new();
    let context = Arc::new(context(&fx, Mode::Mount));
    let paths = [paths_below(&fx.workspace, 3), paths_below(&fx.home, 3)].concat();
    check(200, spec(), |spec| {
        let (policy, model) = (resolve(context.clone(), &spec.toml()), Model::new(&fx, &spec));
        for path in &paths {
            let parent = policy.cursor(path.parent().unwrap());
            for kind in KINDS {
                let verdict = policy.judge(path, &kind);
                assert_eq!(
                    levels(&policy, path, kind),
                    model.levels(path, kind),
                    "{path:?} {kind:?}"
                );
                assert_eq!(parent.child(path.file_name().unwrap()).verdict(path, &kind), verdict);
                assert!(kind == Kind::Directory || verdict.read != Read::Traverse);
                let above = parent.verdict(path.parent().unwrap(), &Kind::Directory).read;
                assert!(verdict.read < Read::Ask || above != Read::Deny, "no way to {path:?}");
            }
        }
    });
}

#[test]
fn a_directory_is_traversable_only_if_a_grant_or_an_exception_could_match_below() {
    let fx = Fixture::new();
    let context = Arc::new(context(&fx, Mode::Mount));
    let paths = [paths_below(&fx.workspace, 2), paths_below(&fx.home, 2)].concat();
    check(200, spec(), |mut spec| {
        let read = &mut spec.0[0];
        read.deny.iter_mut().for_each(|deny| deny.except.clear());
        read.allow.retain(|pattern| !pattern.contains("**/"));
        read.ask.clear();
        let policy = resolve(context.clone(), &spec.toml());
        let mut undenied = spec.clone();
        undenied.0[0].deny.clear();
        let mut unbounded = spec.clone();
        unbounded.0[0].base = "all";
        let [undenied, unbounded] = [undenied, unbounded].map(|spec| Model::new(&fx, &spec));
        for path in
            paths.iter().filter(|p| policy.judge(p, &Kind::Directory).read == Read::Traverse)
        {
            assert_eq!(
                unbounded.levels(path, Kind::Directory).0,
                Write::Allow,
                "{path:?} is denied"
            );
            let granted =
                |below: &std::path::PathBuf| undenied.levels(below, Kind::File).0 == Write::Allow;
            assert!(paths_below(path, 2).iter().any(granted), "{path:?} leads nowhere");
        }
    });
}

#[test]
fn a_uniform_tree_has_one_verdict() {
    let fx = Fixture::new();
    let context = Arc::new(context(&fx, Mode::Mount));
    let roots = [paths_below(&fx.workspace, 1), paths_below(&fx.home, 1)].concat();
    check(200, spec(), |spec| {
        let (policy, model) = (resolve(context.clone(), &spec.toml()), Model::new(&fx, &spec));
        for root in &roots {
            let Some(write) = policy.cursor(root).uniform() else { continue };
            for path in paths_below(root, 3) {
                assert_eq!(model.levels(&path, Kind::File), (Write::Allow, write), "{path:?}");
            }
        }
    });
}

/// Moves a full tree of this depth as the view does, looking inside only when told to.
fn may_move(policy: &Policy, from: &Path, to: &Path, depth: usize, top: bool) -> bool {
    let kind = if depth == 0 { Kind::File } else { Kind::Directory };
    match policy.cursor(from).judge_move(from, &policy.cursor(to), to, &kind, top) {
        Move::Allowed => true,
        Move::Refused(..) => false,
        Move::LookInside => NAMES
            .iter()
            .all(|name| may_move(policy, &from.join(name), &to.join(name), depth - 1, false)),
    }
}

#[test]
fn a_move_gains_nothing_and_is_allowed_if_all_of_it_is_writable() {
    let fx = Fixture::new();
    let context = Arc::new(context(&fx, Mode::Mount));
    let ends = [paths_below(&fx.workspace, 2), paths_below(&fx.home, 1)].concat();
    let moves = proptest::collection::vec((any::<Index>(), any::<Index>(), 0..3usize), 20);
    check(200, (spec(), moves), |(spec, moves)| {
        let (policy, model) = (resolve(context.clone(), &spec.toml()), Model::new(&fx, &spec));
        for (from, to, depth) in moves {
            let (from, to) = (from.get(&ends), to.get(&ends));
            let entries = ["".into()].into_iter().chain(paths_below("".as_ref(), depth));
            let levels = Vec::from_iter(entries.map(|entry| {
                let kind = KINDS[usize::from(entry.iter().count() < depth)];
                [from, to].map(|end| model.levels(&end.join(&entry), kind))
            }));
            let writable =
                |ends: &[(Write, Write); 2]| ends.iter().all(|end| end.1 == Write::Allow);
            if may_move(&policy, from, to, depth, true) {
                assert!(writable(&levels[0]), "{from:?} to {to:?}");
                let gains = levels.iter().any(|[old, new]| new.0 > old.0 || new.1 > old.1);
                assert!(!gains, "{from:?} to {to:?} gains access");
            } else {
                assert!(!levels.iter().all(writable), "{from:?} to {to:?} was refused");
            }
        }
    });
}
