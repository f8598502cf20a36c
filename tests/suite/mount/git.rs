//! git in the view: everyday commands work, and nothing that the host's git runs can be planted.

use std::fs;

use super::append;
use crate::support::*;

fn repository() -> Fixture {
    let fx = Fixture::new();
    fx.workspace.write("main.c", "one\n").write("certs/server.pem", "secret\n");
    fx.commit_all(&fx.workspace);
    fx
}

#[test]
fn a_tracked_denied_file_does_not_look_deleted() {
    for rule in ["*.pem", "./certs"] {
        let fx = repository();
        // Older than the index, or git would have to read it to tell that it is unchanged.
        fx.sh("touch -d '1 hour ago' certs/server.pem; git update-index --refresh").ok();
        fx.workspace.write("certs/untracked.pem", "secret");
        let view = fx.mount(["--deny-read", rule]);
        view.write("main.c", "two\n");
        assert_eq!(fx.sh("git status --porcelain").dir(&view).ok(), " M main.c\n");
        fx.sh("git add .; git commit -qam edit").dir(&view).ok();
        assert_eq!(fx.sh("git show --format= --name-status").ok(), "M\tmain.c\n");
        assert_eq!(view.list("certs"), ["server.pem"]);
        assert_errno(fs::read(view.join("certs/server.pem")), Errno::ACCESS);
    }
}

#[test]
fn the_user_is_told_once_that_history_holds_a_denied_file() {
    let fx = repository();
    let view = fx.mount(["--deny-read", "*.pem"]);
    for _ in 0..3 {
        assert_errno(fs::read(view.join("certs/server.pem")), Errno::ACCESS);
    }
    view.daemon().signal(Signal::TERM);
    let output = view.wait();
    assert_eq!(output.stderr.matches("history").count(), 1, "{output}");
}

#[test]
fn everyday_commands_work_in_a_clone() {
    let fx = repository();
    fx.sh("git branch feature; git clone -q . ../clone").ok();
    let clone = fx.home.join("clone");
    let view = fx.mount_at(&clone, fx.mountpoint(), &[]);
    let script = "echo two >> main.c; git stash -q; git stash pop -q; git commit -qam two
        git -c branch.autoSetupMerge=false switch -q feature
        git mv main.c moved.c; git commit -qm moved; git rebase -q main
        git gc -q; git fsck --strict --no-dangling; git status --porcelain";
    assert_eq!(fx.sh(script).dir(&view).ok(), "");
    assert_eq!(fx.sh("git log --format=%s").dir(&clone).ok(), "moved\ntwo\nall\n");
}

#[test]
fn hooks_and_configuration_cannot_be_changed_or_moved_aside() {
    let fx = repository();
    fx.workspace.mkdir(".git/hooks");
    let view = fx.mount([]);
    assert_errno(fs::write(view.join(".git/hooks/pre-commit"), "x"), Errno::ACCESS);
    assert_errno(append(view.join(".git/config"), "x"), Errno::ACCESS);
    assert_errno(fs::write(view.join(".git/commondir"), "x"), Errno::ACCESS);
    assert_errno(fs::rename(view.join(".git"), view.join("g")), Errno::ACCESS);
    assert_errno(fs::rename(view.join(".git/hooks"), view.join(".git/h")), Errno::ACCESS);
    fx.sh("git config core.fsmonitor planted").dir(&view).fails();
    assert!(!fx.workspace.read(".git/config").contains("planted"));
}

#[test]
fn a_linked_worktree_commits_and_keeps_its_git_file() {
    let fx = repository();
    fx.sh("git worktree add -q ../linked").ok();
    let view = fx.mount_at(fx.home.join("linked"), fx.mountpoint(), &[]);
    fx.sh("echo two >> main.c; git commit -qam two").dir(&view).ok();
    assert_eq!(fx.sh("git show linked:main.c").ok(), "one\ntwo\n");
    assert_errno(fs::write(view.join(".git"), "gitdir: planted"), Errno::ACCESS);
    assert_errno(fs::rename(view.join(".git"), view.join("g")), Errno::ACCESS);
    assert_errno(fs::remove_file(view.join(".git")), Errno::ACCESS);
}

#[test]
fn a_worktree_can_be_added_inside_the_workspace() {
    let fx = repository();
    let view = fx.mount([]);
    let script = "git worktree add -q trees/fix; cd trees/fix; git commit -qm fix --allow-empty";
    fx.sh(script).dir(&view).ok();
    assert_eq!(fx.sh("git log -1 --format=%s fix").ok(), "fix\n");
}

#[test]
fn hooks_are_protected_wherever_they_really_are() {
    for redirect in [
        "rm -rf .git/hooks; ln -s ../tools/hooks .git/hooks",
        "git config core.hooksPath tools/hooks",
    ] {
        let fx = repository();
        fx.workspace.mkdir("tools/hooks");
        fx.sh(redirect).ok();
        let view = fx.mount([]);
        assert_errno(fs::write(view.join("tools/hooks/pre-commit"), "x"), Errno::ACCESS);
        assert_errno(fs::write(view.join(".git/hooks/pre-commit"), "x"), Errno::ACCESS);
        assert_errno(fs::rename(view.join("tools"), view.join("moved")), Errno::ACCESS);
        view.write("tools/build.sh", "");
    }
}

#[test]
fn a_new_repository_can_be_made_in_a_subdirectory() {
    let fx = repository();
    let view = fx.mount([]);
    view.write("sub/file", "text");
    fx.commit_all(view.join("sub"));
    assert_eq!(fx.sh("git -C sub ls-files").ok(), "file\n");
}

#[test]
fn the_index_of_the_host_is_valid_in_every_mount() {
    let fx = repository();
    fx.workspace.write(".gitattributes", "* filter=probe\n").symlink("link", "main.c");
    fx.sh("touch -h -d '1 hour ago' main.c certs/* link .gitattributes").ok();
    fx.commit_all(&fx.workspace);
    // git passes each file that it reads through the filter.
    let files_read = |dir: &Dir| {
        let status = "git --no-optional-locks -c 'filter.probe.clean=echo %f >&2; cat' status -s";
        fx.sh(status).dir(dir).exits(0).stderr
    };
    for _ in 0..2 {
        let view = fx.mount([]);
        assert_eq!(fx.sh("git diff-files").dir(&view).ok(), "");
        assert_eq!(files_read(&view), "");
    }
    fx.sh("touch main.c").ok();
    assert_contains(&files_read(&fx.mount([])), "main.c");
}

#[test]
fn worktrees_in_the_workspace_keep_their_committed_env_files() {
    let fx = repository();
    fx.workspace.write(".env.test", "PORT=80\n").write(".git/info/exclude", "trees\nsvc");
    fx.commit_all(&fx.workspace);
    fx.sh("git worktree add -q trees/old").ok();
    fx.workspace.write("svc/.env.test", "KEY=abc");
    let view = fx.mount([]);
    let script = "git worktree add -q trees/new; cat trees/{old,new}/.env.test
        git -C trees/old status --porcelain; git -C trees/new status --porcelain";
    assert_eq!(fx.sh(script).dir(&view).ok(), "PORT=80\nPORT=80\n");
    for tree in ["old", "new"] {
        let name = format!("trees/{tree}/.env.test");
        fx.workspace.write(&name, "KEY=abc");
        assert_errno(fs::read(view.join(name)), Errno::ACCESS);
    }
    fx.sh("git worktree add -q trees/brief; git worktree remove trees/brief").dir(&view).ok();
    view.write("svc/.git", "gitdir: ../.git/worktrees/new");
    assert!(!view.has("svc/.env.test"));
    assert_errno(fs::write(view.join("svc/.env.test"), ""), Errno::ACCESS);
}

#[test]
fn no_stand_in_for_the_git_directory_can_be_made() {
    let fx = repository();
    let view = fx.mount([]);
    assert_errno(fs::write(view.join("HEAD"), "ref: refs/heads/main\n"), Errno::ACCESS);
    let modules = view.mkdir(".git/modules/deps");
    assert_errno(std::os::unix::fs::symlink("../../../x", modules.join("lib")), Errno::ACCESS);
}

#[test]
fn tracked_denied_files_stay_tracked_when_their_directory_moves() {
    let fx = repository();
    fx.workspace.write("certs/dev/.env.test", "PORT=80\n");
    fx.commit_all(&fx.workspace);
    let view = fx.mount(["--deny-read", "*.pem"]);
    let script = "echo A=1 >>certs/dev/.env.test
        mkdir new; git mv certs new/tls; git mv new last; git mv last/tls/dev dev
        ls last/tls; cat dev/.env.test; git ls-files --deleted";
    assert_eq!(fx.sh(script).dir(&view).ok(), "server.pem\nPORT=80\nA=1\n");
    assert_errno(fs::read(view.join("last/tls/server.pem")), Errno::ACCESS);
}
