//! What the bases, temp and scratch mean across the whole machine.

use crate::support::*;

#[test]
fn by_default_only_the_workspace_is_there_at_its_real_path() {
    let fx = Fixture::new();
    fx.home.write("diary", "").write(".ssh/id", "");
    fx.workspace.write(".env", "").write("a", "1");
    let seen = fx.run(&[], "pwd; ls -AI .local . ~; echo 2 >>a; for dir in ~ / /usr /dev /sys; do touch $dir/new && exit 1; done; :").ok();
    let (workspace, home) = (fx.workspace.text(""), fx.home.text(""));
    assert_eq!(seen, format!("{workspace}\n.:\na\n\n{home}:\nproject\n"));
    assert_eq!(fx.workspace.read("a"), "12\n");
    assert!(!fx.home.has("new"));
}

#[test]
fn all_reaches_the_whole_machine_but_not_its_secrets() {
    let fx = Fixture::new();
    fx.root.write("outside", "seen");
    fx.home.write(".ssh/id", "");
    let script = "cat ../../outside; [ ! -e ~/.ssh/id ]; echo -n ' changed' >>../../outside";
    assert_eq!(fx.run(&["--read", "all"], script).exits(1).stdout, "seen");
    fx.run(&["--read", "all", "--write", "all"], script).ok();
    assert_eq!(fx.root.read("outside"), "seen changed");
}

#[test]
fn deny_leaves_only_what_it_takes_to_start() {
    let fx = Fixture::new();
    fx.workspace.write("a", "1");
    let workspace = fx.workspace.text("");
    fx.run(&["--read", "deny"], r#"[ ! -e "$1/a" ]"#).arg(&workspace).ok();
    fx.run(&["--write", "deny"], "cat a; ! echo 2 >a && ! touch b").ok();
    assert_eq!(fx.workspace.list(""), ["a"]);
}

#[test]
fn a_deny_reaches_into_the_system() {
    let fx = Fixture::new();
    let script = "cat /usr/include/stdio.h >/dev/null";
    fx.run(&[], script).ok();
    fx.run(&["--deny-read", "/usr/include/stdio.h"], script).exits(1);
}

#[test]
fn temp_is_private_empty_and_gone_afterwards() {
    let fx = Fixture::new();
    let own = fx.root.mkdir("tmp");
    own.write("host", "");
    let script = r#"for dir in /tmp /dev/shm "$TMPDIR"; do ls -A "$dir"; touch "$dir/$1"; done"#;
    let name = fx.root.file_name().unwrap();
    for _ in 0..2 {
        assert_eq!(fx.run(&[], script).arg(name).env("TMPDIR", &*own).ok(), "");
    }
    assert_eq!(own.list(""), ["host"]);
    assert!(!Dir::at("/tmp").has(name));
}

#[test]
fn a_workspace_and_grants_under_tmp_are_still_there() {
    let fx = Fixture::new();
    let (first, second) = (tempfile::tempdir_in("/tmp"), tempfile::NamedTempFile::new_in("/tmp"));
    let (dir, file) = (first.unwrap(), second.unwrap());
    let top = Dir::at(dir.path());
    top.write("work/a", "1").write("work/.env", "").write("beside", "");
    let script = r#"ls -A . ..; echo 2 >b; echo 3 >"$1"; touch /tmp/private"#;
    let file = file.path().to_str().unwrap();
    let seen = fx.run(&["--allow", file], script).arg(file).dir(top.join("work")).ok();
    assert_eq!(seen, ".:\na\n\n..:\nwork\n");
    assert_eq!(top.read("work/b") + &top.read(file), "2\n3\n");
}

#[test]
fn a_workspace_in_shared_memory_is_still_there() {
    let dir = tempfile::tempdir_in("/dev/shm").unwrap();
    Fixture::new().run(&[], "echo made >file").dir(dir.path()).ok();
    assert_eq!(Dir::at(dir.path()).read("file"), "made\n");
}

#[test]
fn a_wildcard_in_tmp_brings_up_its_matches_and_a_missing_grant_is_pointed_out() {
    let fx = Fixture::new();
    let file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let path = file.path().to_str().unwrap();
    let seen = fx.run(&["--allow", &format!("{path}*")], "find /tmp -mindepth 1").ok();
    assert_eq!(seen, format!("{path}\n"));
    let said = fx.run(&["--allow", &format!("{path}.new/below")], "true").exits(0).stderr;
    assert_contains(&said, "private temp");
}

#[test]
fn a_grant_in_temp_that_the_command_makes_reaches_the_host() {
    let fx = Fixture::new();
    let temp = fx.root.mkdir("tmp");
    let grants = ["--allow", &temp.text("out"), "--allow", &temp.text("*.log")];
    let script = "cd $TMPDIR; mkdir -p out/in; echo 1 >out/in/a; ln -s in out/link
        echo 2 >b.log; touch private; sleep 600 &";
    assert_eq!(fx.run(&grants, script).env("TMPDIR", &*temp).exits(0).stderr, "");
    assert_eq!(temp.list(""), ["b.log", "out"]);
    assert_eq!(temp.read("out/link/a") + &temp.read("b.log"), "1\n2\n");

    fx.run(&["--allow", &fx.root.text("")], "touch $TMPDIR/private").env("TMPDIR", &*temp).ok();
    assert!(!temp.has("private"));

    let refused = fx.run(&grants, "echo >$TMPDIR/c.log; mkdir $TMPDIR/d.log; cd $_; touch .env");
    assert_contains(&refused.env("TMPDIR", &*temp).exits(125).stderr, "cannot keep");
    assert!(temp.has("c.log") && !temp.has("d.log/.env"));
}

#[test]
fn a_link_in_temp_leads_to_the_workspace_or_grant_that_it_spells() {
    let fx = Fixture::new();
    let temp = fx.root.mkdir("tmp");
    fx.root.write("data/a", "1").write("beside", "");
    fx.workspace.write("b", "2");
    let script = r#"cd $TMPDIR; ln -s ../data ../home/project ../beside .; cd project
        axisfs run --allow $TMPDIR/data -- sh -c 'ls $TMPDIR; cat $TMPDIR/data/a $TMPDIR/project/b'"#;
    assert_eq!(fx.sh(script).env("TMPDIR", &*temp).ok(), "data\nproject\n12");
}

#[test]
fn a_toolchain_variable_cannot_uncover_the_workspaces_secrets() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "").write("venv/key.pem", "");
    for place in ["", "venv"] {
        let listed = fx.run(&["--deny-read", "*.pem"], "find . -type f");
        assert_eq!(listed.env("VIRTUAL_ENV", fx.workspace.text(place)).ok(), "");
    }
}

#[test]
fn a_glob_in_home_allows_an_atomic_save_and_shows_nothing_else() {
    let fx = Fixture::new();
    fx.home.write(".tool.json", "old").write(".other", "");
    let script = "cd; mkdir .tool.json.lock; echo new >.tool.json.7; mv .tool.json.7 .tool.json
        rmdir .tool.json.lock; ls -AI .local";
    assert_eq!(fx.run(&["--allow", "~/.tool.json*"], script).ok(), ".tool.json\nproject\n");
    assert_eq!(fx.home.read(".tool.json"), "new\n");
}

#[test]
fn scratch_lasts_for_its_workspace_until_it_is_cleaned() {
    let fx = Fixture::new();
    fx.home.write(".cache/pip/entry", "host\n");
    let (read, other) = ("cat ~/.cache/pip/entry", fx.home.mkdir("other"));
    fx.run(&[], "cd ~/.cache/pip; echo more >>entry; mkdir -p locked/in; chmod 0 locked").ok();
    assert_eq!(fx.run(&[], read).ok(), "host\nmore\n");
    assert_eq!(fx.run(&[], read).dir(&other).ok(), "host\n");
    assert_eq!(fx.home.read(".cache/pip/entry"), "host\n");
    fx.axisfs(["clean"]).ok();
    assert_eq!(fx.run(&[], read).ok(), "host\n");
}

#[test]
fn a_link_into_scratch_gives_a_later_session_no_way_to_the_hosts_file() {
    let fx = Fixture::new();
    fx.home.mkdir(".cache/pip");
    fx.workspace.write("file", "old\n");
    fx.run(&[], "ln file ~/.cache/pip/alias").ok();
    fx.workspace.write("file", "new\n");
    let script = "echo more >>~/.cache/pip/alias; cat ~/.cache/pip/alias";
    assert_eq!(fx.run(&["--deny-read", "./file"], script).ok(), "old\nmore\n");
    assert_eq!(fx.workspace.read("file"), "new\n");
}

#[test]
fn clean_leaves_the_scratch_of_a_running_session() {
    let fx = Fixture::new();
    fx.home.mkdir(".cache/pip");
    let script = "echo kept >~/.cache/pip/entry; echo ready; read; cat ~/.cache/pip/entry";
    let mut session = fx.run(&[], script).spawn();
    session.expect("ready");
    assert_contains(&fx.axisfs(["clean"]).output().stderr, "in use");
    session.send("\n");
    assert_eq!(session.wait().stdout, "ready\nkept\n");
}

/// A scan would have to read the directories, which sets their access times.
#[test]
fn starting_reads_no_directory_of_the_workspace() {
    let fx = Fixture::new();
    fx.workspace.write("deep/er/key.ext3", "");
    let globs: Vec<_> = (0..15).map(|n| format!("--deny-read=**/*.ext{n}")).collect();
    let globs: Vec<_> = globs.iter().map(String::as_str).collect();
    let accessed = "stat -c %X deep deep/er";
    fx.sh("touch -ad @1 deep deep/er").ok();
    fx.run(&globs, "true").ok();
    assert_eq!(fx.sh(accessed).ok(), "1\n1\n");
    assert_eq!(fx.run(&globs, "find . -type f").ok(), "");
    assert_ne!(fx.sh(format!("find . >/dev/null; {accessed}")).ok(), "1\n1\n");
}
