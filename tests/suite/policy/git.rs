use axisfs::policy::{Kind, Mode, Object, Read};

use super::{assert_answers, assert_verdicts, context, json, resolve, why};
use crate::support::{Fixture, assert_contains};

pub fn content(text: &str) -> Vec<u8> {
    text.into()
}

#[test]
fn tracked_files_are_found_in_every_form_of_index() {
    for (init, convert) in [
        ("git init -q", "true"),
        ("git init -q --object-format=sha256", "true"),
        ("git init -q", "git update-index --index-version 4"),
        ("git init -q", "git update-index --skip-worktree vault/a/key"),
        ("git init -q", "git update-index --index-version 4 --split-index"),
        ("git init -q", "git -c index.skipHash=true update-index --force-write-index"),
        (
            "git init -q",
            "git config splitIndex.maxPercentChange 100; git update-index --split-index",
        ),
    ] {
        let fx = Fixture::new();
        fx.workspace.write("vault/a/key", "").write("vault/gone", "").write(".env", "old");
        fx.workspace.write(format!("a/{}", "long".repeat(60)), "");
        fx.sh(init).ok();
        fx.commit_all(&fx.workspace);
        fx.sh(convert).ok();
        fx.sh("echo -n new >.env; touch vault/added; git add -A; git rm -q --cached vault/gone")
            .ok();
        let policy = resolve(context(&fx, Mode::Mount), "read.deny = ['vault']");
        for (path, object, expected) in [
            ("vault/a", &Kind::Directory as &dyn Object, Read::Traverse),
            ("vault/b", &Kind::Directory, Read::Deny),
            ("vault/a/key", &Kind::File, Read::Withheld),
            ("vault/added", &Kind::File, Read::Withheld),
            ("vault/gone", &Kind::File, Read::Deny),
            (".env", &content("new"), Read::Allow),
            (".env", &content("old"), Read::Withheld),
        ] {
            let read = policy.judge(&fx.workspace.join(path), object).read;
            assert_eq!(read, expected, "{path} after {init}; {convert}");
        }
    }
}

#[test]
fn tracked_is_as_of_the_start_for_small_and_large_indexes() {
    for files in [1, 2500] {
        let fx = Fixture::new();
        fx.sh(format!("touch old.k $(seq {files})")).ok();
        fx.commit_all(&fx.workspace);
        let first = resolve(context(&fx, Mode::Mount), "");
        fx.sh("touch new.k; git add new.k; git rm -q --cached old.k").ok();
        let policy = resolve(first.context().clone(), "read.deny = ['*.k']");
        assert_eq!(policy.withheld_notice(), None);
        let read = |name| policy.judge(&fx.workspace.join(name), &Kind::File).read;
        assert_eq!([read("old.k"), read("new.k")], [Read::Withheld, Read::Deny]);
        assert_contains(&policy.withheld_notice().unwrap(), "old.k");
    }
}

#[test]
fn a_tracked_env_file_shows_only_content_that_the_session_knows() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "committed");
    fx.commit_all(&fx.workspace);
    let (policy, path) = (resolve(context(&fx, Mode::Mount), ""), fx.workspace.join(".env"));
    assert!(policy.judge(&path, &content("committed")).vouched);
    assert!(policy.judge(&path, &Kind::Absent).vouched);
    assert_eq!(policy.judge(&path, &content("mine")).read, Read::Withheld);
    policy.vouch(&path, &content("mine"));
    let later = resolve(policy.context().clone(), "");
    assert_eq!(later.judge(&path, &content("mine")).read, Read::Allow);
    assert_eq!(later.judge(&path, &content("the host's")).read, Read::Withheld);
    let denied = resolve(policy.context().clone(), "read.deny = ['.env']");
    assert_eq!(denied.judge(&path, &content("committed")).read, Read::Withheld);

    fx.workspace.write(".env", "secret");
    assert_contains(&fx.axisfs(["show"]).exits(0).stderr, "git's history");
}

#[test]
fn a_broken_repository_widens_nothing_and_blocks_nothing() {
    for damage in [
        "head -c 70 .git/index >i; mv i .git/index",
        r"printf 'DIRC\0\0\0\2\377\377\377\377%080d' 0 >.git/index",
        "rm .git/index .git/config; mkfifo .git/index .git/config .gitmodules .git/commondir",
        "truncate -s 20G .git/index .git/config .gitmodules",
        "ln -sf /dev/zero .git/index",
        r"printf '[include]\npath=config\npath=./config\n' >>.git/config; rm .git/index",
    ] {
        let fx = Fixture::new();
        fx.workspace.write(".env", "x");
        fx.commit_all(&fx.workspace);
        fx.sh(damage).ok();
        assert_verdicts(&fx, &[], "deny deny .env\nallow allow a\nallow deny .git/hooks/x");
    }
}

#[test]
fn what_steers_git_on_the_host_is_read_only() {
    let fx = Fixture::new();
    fx.commit_all(&fx.workspace);
    fx.home.write(".gitconfig", "[core]\nhooksPath = global-hooks");
    fx.workspace.write("shared.cfg", "[Core]\nhookspath = \"included hooks/../inc\"");
    fx.sh("git worktree add -q old; git config core.hooksPath .husky/_
           git config includeIf.onbranch:x.path ../shared.cfg
           ln -s ../../scripts/check .git/hooks/pre-push")
        .ok();
    assert_verdicts(
        &fx,
        &[],
        "allow deny  .git/hooks/pre-commit
         allow deny  .git/config
         allow deny  .git/config.worktree
         allow deny  .git/commondir
         allow deny  .git/worktrees/old/commondir
         allow deny  .git/modules/later/hooks/post-checkout
         allow deny  .git/modules/later/config
         allow deny  old/.git
         allow deny  .husky/pre-commit
         allow deny  global-hooks/pre-commit
         allow deny  inc/pre-commit
         allow deny  shared.cfg
         allow deny  scripts/check
         allow allow scripts/other
         allow allow .git/index.lock
         allow allow .git/refs/heads/config
         allow allow .git/modules/later/refs/heads/config
         allow allow .git/worktrees/old/HEAD
         allow allow .git/worktrees/new/commondir
         allow allow new/.git
         allow allow sub/.git/hooks/pre-commit",
    );
}

#[test]
fn a_hooks_path_at_the_top_denies_the_hooks_and_not_the_workspace() {
    let fx = Fixture::new();
    fx.sh("git init -q; git config core.hooksPath .").ok();
    assert_verdicts(&fx, &[], "allow deny pre-commit\nallow allow src/a");
}

#[test]
fn submodules_are_guarded_and_tracked() {
    let fx = Fixture::new();
    let library = fx.root.mkdir("library");
    library.write(".env", "x");
    fx.commit_all(&library);
    let add = "git init -q; git -c protocol.file.allow=always submodule add -q \"$1\" deps/lib";
    fx.sh(add).arg(&*library).ok();
    assert_verdicts(
        &fx,
        &[],
        "allow deny  deps/lib/.git
         allow deny  .git/modules/deps/lib/config
         allow deny  .git/modules/deps/lib/hooks/x
         allow allow .git/modules/deps/lib/index
         allow allow deps/lib/.env",
    );
    assert_answers(
        &fx,
        why(&fx, &[]).dir(fx.workspace.join("deps/lib")),
        "allow allow ~/project/.git/modules/deps/lib/index
         allow deny  ~/project/.git/modules/deps/lib/config
         deny  deny  ~/project/.git/index",
    );
}

#[test]
fn a_common_directory_is_granted_only_if_it_points_back() {
    let fx = Fixture::new();
    fx.workspace.write("file", "");
    fx.commit_all(&fx.workspace);
    fx.sh("git worktree add -q ../linked; mkdir ../thief; cp ../linked/.git ../thief
           mkdir -p ../forger/g; cd ../forger; echo 'gitdir: g' >.git
           echo \"$PWD/.git\" >g/gitdir; echo ~/project/.git >g/commondir")
        .ok();
    assert_answers(
        &fx,
        why(&fx, &[]).dir(fx.home.join("linked")),
        "allow allow ~/project/.git/objects/x
         allow deny  ~/project/.git/hooks/x
         allow deny  ~/project/.git/worktrees/linked/commondir
         allow deny  .git
         deny  deny  ~/project/file",
    );
    for stranger in ["thief", "forger"] {
        let why = why(&fx, &[]).dir(fx.home.join(stranger));
        assert_answers(&fx, why, "deny deny ~/project/.git/objects/x");
    }
}

#[test]
fn a_subdirectory_belongs_to_its_repository() {
    let fx = Fixture::new();
    fx.workspace.write("packages/web/.env", "x").write("top", "");
    fx.commit_all(&fx.workspace);
    let web = fx.workspace.join("packages/web");
    let shown = json(fx.axisfs(["show", "--json"]).dir(&web));
    assert_eq!(shown["workspace"], fx.workspace.to_str().unwrap());
    let named = why(&fx, &["--workspace", "."]).dir(&web);
    assert_answers(&fx, named, "allow allow .env\ndeny deny ../../top");
}

#[test]
fn an_index_rewritten_in_place_is_not_believed() {
    for (setup, target) in [
        ("true", ".git/index"),
        ("git -c index.skipHash=true update-index --force-write-index", ".git/index"),
        ("git update-index --split-index", ".git/sharedindex.*"),
    ] {
        let fx = Fixture::new();
        fx.sh("touch old.k $(seq 2500)").ok();
        fx.commit_all(&fx.workspace);
        fx.sh(setup).ok();
        let policy = resolve(context(&fx, Mode::Mount), "read.deny = ['*.k']");
        fx.sh(format!(
            r"f=$(echo {target}); cp -p $f copy; LC_ALL=C sed 's/old\.k/new.k/' copy >$f
              touch -r copy $f"
        ))
        .ok();
        let read = policy.judge(&fx.workspace.join("new.k"), &Kind::File).read;
        assert_eq!(read, Read::Deny, "after {setup}");
    }
}
