use serde_json::json;

use super::{assert_answers, assert_verdicts, json, why};
use crate::support::{Fixture, assert_contains};

#[test]
fn the_defaults_grant_the_workspace_less_secrets_and_hooks() {
    let fx = Fixture::new();
    fx.workspace.write("venv/.env/bin/python", "");
    assert_verdicts(
        &fx,
        &[],
        "allow    allow src/main.rs
         allow    allow /tmp/axisfs-no-such-file
         traverse deny  ~
         deny     deny  ~/notes
         deny     deny  /etc/passwd
         deny     deny  .env
         deny     deny  a/b/.env.production
         allow    allow .env.example
         allow    allow .env.local.sample
         deny     deny  docs.example/.env
         allow    allow venv/.env/bin/python
         allow    allow node_modules/p/.env
         allow    deny  .envrc
         allow    deny  .vscode/tasks.json
         allow    allow node_modules/p/.vscode/tasks.json
         allow    deny  .claude/settings.json
         allow    allow .claude/notes.md",
    );
}

#[test]
fn credentials_and_start_up_files_hold_under_the_widest_bases() {
    let fx = Fixture::new();
    fx.root.write("dotfiles/ssh/id", "");
    fx.home.symlink(".ssh", fx.root.join("dotfiles/ssh"));
    let why = why(&fx, &["--read", "all", "--write", "all"]).env("CARGO_HOME", fx.home.join("c"));
    assert_answers(
        &fx,
        why,
        "allow allow ~/notes
         deny  deny  ~/../dotfiles/ssh/id
         deny  deny  ~/.aws/credentials
         deny  deny  ~/.config/gh/hosts.yml
         deny  deny  ~/.bash_history
         deny  deny  ~/c/credentials.toml
         deny  deny  ~/.cargo/credentials.toml
         allow deny  ~/.bashrc",
    );
}

#[test]
fn nothing_lifts_the_guard_on_policy_and_state() {
    let fx = Fixture::new();
    fx.workspace.write("real.toml", "").symlink("named.toml", "real.toml");
    let options = "--read all --write all --lift / --no-group secrets --policy named.toml";
    assert_verdicts(
        &fx,
        &Vec::from_iter(options.split(' ')),
        "allow allow .envrc
         allow deny  axisfs.toml
         allow deny  real.toml
         allow deny  ~/.config/axisfs/config.toml
         deny  deny  ~/.local/state/axisfs/trust
         deny  deny  ~/../run/axisfs/socket",
    );
}

#[test]
fn deny_beats_ask_beats_allow_whatever_the_layer() {
    let fx = Fixture::new();
    fx.config("read = { deny = ['~/a/no'], ask = ['~/a/maybe', '~/Downloads', '*.doc'] }");
    fx.policy("[read]\nallow = ['~/a', '~/a/no/deep', '~/a/maybe/deep']\n[write]\nallow = ['~/a']");
    assert_verdicts(
        &fx,
        &[],
        "allow allow ~/a/x
         deny  deny  ~/a/no/deep
         ask   ask   ~/a/maybe/deep
         ask   deny  ~/Downloads/x
         ask   ask   x.doc
         deny  deny  ~/x.doc",
    );
}

#[test]
fn a_later_base_replaces_an_earlier_one_and_lists_add_up() {
    let fx = Fixture::new();
    fx.config("[read]\nbase = 'all'\ndeny = ['a']");
    assert_verdicts(&fx, &[], "allow deny ~/x");
    fx.policy("[read]\nbase = 'deny'\ndeny = ['b']");
    assert_verdicts(&fx, &[], "deny deny c");
    let table = "deny deny a\ndeny deny b\nallow allow c\ndeny deny ~/x";
    assert_verdicts(&fx, &["--read", "workspace"], table);
    fx.root.write("other.toml", "read.deny = ['c']");
    assert_verdicts(&fx, &["--policy", &fx.root.text("other.toml")], "allow allow b\ndeny deny c");
}

#[test]
fn a_closed_axis_takes_the_denies_of_default_groups_and_not_their_grants() {
    let fx = Fixture::new();
    fx.config("default_groups = ['mine']\n[groups.mine]\nread = { allow = ['~/n'], deny = ['x'] }");
    assert_verdicts(&fx, &["--read", "workspace"], "allow deny ~/n\ndeny deny x");
    fx.policy("read = 'workspace'");
    assert_verdicts(&fx, &[], "deny deny ~/n\ndeny deny x\ndeny deny .env");
    assert_verdicts(&fx, &["--group", "mine"], "allow deny ~/n");
}

#[test]
fn a_group_grants_on_the_axis_that_names_it_and_restricts_on_both() {
    let fx = Fixture::new();
    fx.policy(
        "read.groups = ['g']
         [groups.g]
         read.allow = ['~/g']
         write = { allow = ['~/g'], deny = ['./schema.sql'] }
         [groups.unused]
         read.deny = ['a']",
    );
    assert_verdicts(&fx, &[], "allow deny ~/g\nallow deny schema.sql\nallow allow a");
    let answer = json(why(&fx, &["schema.sql"]));
    let source = format!("{}:4", fx.workspace.text("axisfs.toml"));
    assert_eq!(
        answer["write_rule"],
        json!({"pattern": "./schema.sql", "source": source, "group": "g"})
    );
    assert_eq!(answer["read_rule"], json!(null));
}

#[test]
fn an_untrusted_file_only_narrows_and_says_what_it_lost() {
    let fx = Fixture::new();
    fx.config("[groups.mine]\nread = { allow = ['~/mine'], deny = ['m'] }");
    let toml = "lift = ['.env']
        without_groups = ['host-hooks']
        [read]
        base = 'all'
        allow = ['~/a']
        ask = ['~/b', './c']
        deny = ['d']
        groups = ['mine', 'own']
        [groups.own]
        read.allow = ['~/own']";
    fx.workspace.write("axisfs.toml", toml);
    let narrow = "deny deny ~/a\ndeny deny ~/b\ndeny deny ~/mine\ndeny deny ~/own\ndeny deny .env
        allow deny .envrc\nask ask c\ndeny deny d\ndeny deny m";
    assert_verdicts(&fx, &[], narrow);
    let notice = why(&fx, &["x"]).exits(0).stderr;
    assert_eq!(notice.lines().count(), 1);
    for part in ["axisfs trust", "read.base all", "read.allow ~/a", "read.ask ~/b", "lift .env"] {
        assert_contains(&notice, part);
    }

    assert_contains(&fx.axisfs(["trust"]).ok(), "read.allow ~/own");
    assert_verdicts(&fx, &[], "allow deny ~/a\nask deny ~/b\nallow allow .env\nallow allow .envrc");
    assert_eq!(why(&fx, &["x"]).exits(0).stderr, "");

    let copy = fx.home.mkdir("copy");
    copy.write("axisfs.toml", toml);
    assert_answers(&fx, why(&fx, &[]).dir(copy), "deny deny ~/a");
    fx.workspace.write("axisfs.toml", format!("{toml}\n# edited"));
    assert_verdicts(&fx, &[], narrow);
}

#[test]
fn an_untrusted_base_applies_only_if_it_is_no_wider() {
    let fx = Fixture::new();
    fx.config("write.base = 'deny'\nread.base = 'all'");
    fx.workspace.write("axisfs.toml", "read = 'workspace'\nwrite = 'workspace'");
    assert_verdicts(&fx, &[], "allow deny a\ndeny deny ~/a");
}

#[test]
fn a_workspace_cannot_redefine_a_group() {
    let fx = Fixture::new();
    fx.config("default_groups = ['mine']\ngroups.mine.read.deny = ['m']");
    fx.workspace.write("axisfs.toml", "[groups.secrets]\n[groups.mine]\n");
    assert_verdicts(&fx, &[], "deny deny .env\ndeny deny m");
    assert_contains(&fx.axisfs(["trust"]).exits(2).stderr, "group `mine` is already defined");
}

#[test]
fn lift_frees_one_path_from_built_in_denies_only() {
    let fx = Fixture::new();
    fx.home.write(".ssh/known_hosts", "").write(".ssh/id", "");
    let options = "--lift .env --lift ~/.ssh/known_hosts --lift .env.x --deny-read .env.x";
    assert_verdicts(
        &fx,
        &Vec::from_iter(options.split(' ')),
        "allow    allow .env
         deny     deny  sub/.env
         deny     deny  .env.x
         allow    deny  ~/.ssh/known_hosts
         traverse deny  ~/.ssh
         deny     deny  ~/.ssh/id",
    );
}

#[test]
fn a_typed_allow_that_a_deny_covers_is_refused_with_the_way_out() {
    let fx = Fixture::new();
    for (options, parts) in [
        ("--allow .env", ["group secrets", "--lift .env"]),
        ("--allow-read ~/.ssh/*.pub", ["`~/.ssh`", "--no-group secrets"]),
        ("--allow .envrc", ["host-hooks", "--lift .envrc"]),
        ("--allow-write axisfs.toml", ["axisfs's own files", "from outside"]),
        ("--deny-read ./a --allow-read a/b", ["`./a`", "except"]),
    ] {
        let stderr = fx.axisfs(["show"]).args(options.split(' ')).exits(2).stderr;
        parts.iter().for_each(|part| assert_contains(&stderr, part));
    }
    for options in ["--allow ~", "--allow .env --lift .env", "--allow ~/.bashrc"] {
        fx.axisfs(["show"]).args(options.split(' ')).ok();
    }
}

#[test]
fn what_the_read_axis_takes_from_the_write_axis_is_reported() {
    let fx = Fixture::new();
    let narrowing =
        |options: &[&str]| json(fx.axisfs(["show", "--json"]).args(options))["narrowing"].take();
    let report = |narrowed, roots: &[&str], unbounded| json!({"narrowed": narrowed, "dropped_roots": roots, "lost_unbounded": unbounded});
    assert_eq!(narrowing(&[]), report(false, &[], false));
    assert_eq!(narrowing(&["--allow", "~/a", "--deny-read", "~/b"]), report(false, &[], false));
    assert_eq!(narrowing(&["--allow-write", "~/a"]), report(true, &[&fx.home.text("a")], false));
    assert_eq!(narrowing(&["--deny-read", "*.k"]), report(true, &["*.k"], false));
    assert_eq!(narrowing(&["--write", "all"]), report(true, &[], true));
    assert_verdicts(&fx, &["--write", "all"], "deny deny ~/a");
}

#[test]
fn the_start_says_nothing_of_what_only_built_in_groups_took() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "");
    let resolve = |toml| super::resolve(super::context(&fx, axisfs::policy::Mode::Mount), toml);
    let policy = resolve("write.allow = ['~/.ssh']");
    assert_eq!(policy.narrowing().dropped_roots, [".env", &fx.home.text(".ssh")]);
    assert_eq!(policy.notices(), [""; 0]);
    assert_contains(&resolve("write.allow = ['~/a']").notices()[0], &fx.home.text("a"));
}

#[test]
fn a_grant_is_advised_only_where_no_deny_took_the_writing() {
    let fx = Fixture::new();
    let notice = |toml| {
        super::resolve(super::context(&fx, axisfs::policy::Mode::Mount), toml).notices().concat()
    };
    assert_contains(&notice("write.allow = ['~/a']"), "there, grant reading with `--allow-read`");
    assert!(notice("read.deny = ['e']").ends_with("dropped: e"));
    assert!(!notice("read.deny = ['~/a']\nwrite.allow = ['~/a/b']").contains("--allow-read"));
    let advice = format!("(to write to {}, grant", fx.home.text("a"));
    assert_contains(&notice("read.deny = ['e']\nwrite.allow = ['~/a']"), &advice);
}

#[test]
fn home_is_the_workspace_only_when_named() {
    let fx = Fixture::new();
    for directory in [&*fx.home, "/".as_ref()] {
        assert_contains(&fx.axisfs(["show"]).dir(directory).exits(2).stderr, "--workspace");
    }
    assert_verdicts(&fx, &["--workspace", ".."], "allow allow ~/a\ndeny deny ~/.ssh/id");
    fx.commit_all(&fx.home);
    assert_eq!(json(fx.axisfs(["show", "--json"]))["workspace"], fx.workspace.to_str().unwrap());
}
