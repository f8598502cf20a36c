//! What the built-in groups protect, and the ordinary work that they must leave alone.

use std::fs;
use std::os::unix::fs::{FileExt, symlink};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::append;
use crate::support::*;

#[test]
fn env_files_are_hidden_but_not_their_harmless_namesakes() {
    let fx = Fixture::new();
    let secrets = [".env", ".env.local", "svc/api/.env.production"];
    let harmless = [".env.example", ".env.sample", ".env.template", "py/.env/pyvenv.cfg"];
    for name in secrets.iter().chain(&harmless) {
        fx.workspace.write(name, "text");
    }
    let view = fx.mount([]);
    for name in secrets {
        assert!(!view.has(name), "{name} is visible");
    }
    for name in harmless {
        assert_eq!(view.read(name), "text");
    }
}

#[test]
fn a_committed_env_file_reads_until_the_host_changes_it() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "PORT=80");
    fx.commit_all(&fx.workspace);
    let view = fx.mount([]);
    assert_eq!(view.read(".env"), "PORT=80");
    fx.workspace.write(".env", "KEY=abc");
    assert_errno(fs::read(view.join(".env")), Errno::ACCESS);
}

#[test]
fn lift_shows_one_secret_and_no_other() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "A=1").write(".env.local", "B=1");
    let view = fx.mount(["--lift", "./.env"]);
    assert_eq!(view.read(".env"), "A=1");
    assert!(!view.has(".env.local"));
}

#[test]
fn what_the_host_runs_unasked_cannot_be_written() {
    let fx = Fixture::new();
    fx.workspace.write(".vscode/tasks.json", "{}").mkdir(".claude");
    let view = fx.mount([]);
    for name in [".envrc", ".mcp.json", ".vscode/tasks.json", ".claude/settings.json"] {
        assert_eq!(errno_of(fs::write(view.join(name), "x")), Some(Errno::ACCESS), "{name}");
    }
    assert_errno(fs::create_dir(view.join(".idea")), Errno::ACCESS);
    assert_eq!(view.read(".vscode/tasks.json"), "{}");
}

#[test]
fn agent_settings_cannot_be_moved_or_linked_into_place() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    view.write("x/settings.json", "{}");
    assert_errno(fs::rename(view.join("x"), view.join(".claude")), Errno::ACCESS);
    assert_errno(symlink("x", view.join(".claude")), Errno::ACCESS);
    assert_eq!(fx.workspace.list(""), ["x"]);
}

#[test]
fn a_package_with_editor_settings_and_an_env_file_unpacks() {
    let fx = Fixture::new();
    let package = fx.root.mkdir("package");
    package.write("pkg/.vscode/settings.json", "{}").write("pkg/.env", "A=1");
    let view = fx.mount([]);
    let script = r#"mkdir node_modules; tar -C "$1" -c pkg | tar -C node_modules -x
        diff -r "$1" node_modules
        mv node_modules/pkg node_modules/.pkg-old; rm -r node_modules"#;
    fx.sh(script).arg(&*package).dir(&view).ok();
    assert_eq!(fx.workspace.list(""), [""; 0]);
}

#[test]
fn a_file_linked_from_a_package_store_can_be_replaced_but_not_edited() {
    let fx = Fixture::new();
    fx.root.write("store/index.js", "shared");
    let package = fx.workspace.mkdir("node_modules/pkg");
    package.write("own.js", "own");
    fs::hard_link(fx.root.join("store/index.js"), package.join("index.js")).unwrap();
    let view = fx.mount([]);
    let package = Dir::at(view.join("node_modules/pkg"));
    assert_errno(append(package.join("index.js"), "x"), Errno::ACCESS);
    assert_errno(nix::unistd::truncate(&package.join("index.js"), 0), Errno::ACCESS);
    assert_errno(fs::hard_link(package.join("index.js"), view.join("alias")), Errno::ACCESS);
    append(package.join("own.js"), "x").unwrap();
    fx.sh("sed -i s/shared/patched/ index.js; echo >> index.js").dir(&package).ok();
    assert_eq!(package.read("index.js"), "patched\n");
    assert_eq!(fx.root.read("store/index.js"), "shared");
}

#[test]
fn a_credential_store_is_hidden_at_the_target_of_its_symlink() {
    let fx = Fixture::new();
    fx.workspace.write("dotfiles/ssh/id_ed25519", "secret").write("dotfiles/vimrc", "");
    fx.home.symlink(".ssh", "project/dotfiles/ssh");
    let view = fx.mount([]);
    assert_errno(fs::read(view.join("dotfiles/ssh/id_ed25519")), Errno::NOENT);
    assert_errno(fs::rename(view.join("dotfiles"), view.join("moved")), Errno::ACCESS);
    assert!(view.has("dotfiles/vimrc"));
}

fn committed_env_file() -> Fixture {
    let fx = Fixture::new();
    fx.workspace.write(".env", "PORT=80\n");
    fx.commit_all(&fx.workspace);
    fx
}

#[test]
fn a_committed_env_file_takes_every_kind_of_edit() {
    let fx = committed_env_file();
    let script = "echo A=1 >>.env; printf 9 | dd of=.env bs=1 seek=5 conv=notrunc status=none
        truncate -s 10 .env; sed -i s/A=/B/ .env; cp .env copy; echo >>copy; cp copy .env
        chmod 600 .env; cat .env; git checkout -q .env; cat .env";
    let view = fx.mount([]);
    assert_eq!(fx.sh(script).dir(&view).ok(), "PORT=90\nB\nPORT=80\n");
}

#[test]
fn a_committed_env_file_gains_no_second_name() {
    let fx = committed_env_file();
    let view = fx.mount([]);
    assert_errno(fs::hard_link(view.join(".env"), view.join("spy")), Errno::ACCESS);
    fx.sh("cp .env draft; ln draft spy").dir(&view).ok();
    assert_errno(fs::rename(view.join("draft"), view.join(".env")), Errno::ACCESS);
}

#[test]
fn writing_to_a_committed_env_file_never_vouches_for_the_hosts_edit() {
    let fx = committed_env_file();
    let (view, real) = (fx.mount([]), fx.workspace.join(".env"));
    for round in 0..100 {
        fs::write(&real, "PORT=80\n").unwrap();
        let file = fs::File::options().write(true).open(view.join(".env")).unwrap();
        let edited = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !edited.load(Relaxed) {
                    let _ = file.write_at(b"P", 0);
                }
            });
            std::thread::sleep(Duration::from_millis(2));
            append(&real, &format!("KEY={round}\n")).unwrap();
            edited.store(true, Relaxed);
        });
        assert_errno(fs::read(view.join(".env")), Errno::ACCESS);
    }
}
