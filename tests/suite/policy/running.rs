//! The policy as `run` resolves it.

use std::path::Path;

use axisfs::policy::{Command, Context, Kind, Mode, Policy, Read, Storage, Write};

use super::{assert_answers, assert_verdicts, context, environment, resolve, why};
use crate::support::Fixture;

fn running(name: &str) -> Mode {
    Mode::Run(Command { name: name.into(), executable: None })
}

#[test]
fn the_system_is_readable_and_the_rest_of_home_is_hidden() {
    let fx = Fixture::new();
    fx.home.mkdir("Documents");
    assert_verdicts(
        &fx,
        &["--for", "true"],
        "allow    deny  /usr/bin/env
         allow    deny  /bin/sh
         allow    deny  /etc/resolv.conf
         deny     deny  /etc/shadow
         traverse deny  /
         traverse deny  ~
         deny     deny  ~/Documents
         deny     deny  ~/.claude/x
         allow    allow /tmp/axisfs-no-such-file
         allow    allow /dev/null
         allow    deny  /proc/cpuinfo",
    );
}

#[test]
fn an_agents_group_attaches_by_base_name_or_by_request() {
    let fx = Fixture::new();
    let attached = |options: &[&str]| {
        let groups =
            super::json(fx.axisfs(["show", "--json"]).args(options))["read"]["groups"].take();
        groups.as_array().unwrap().contains(&"codex".into())
    };
    assert!(
        attached(&["--for", "/opt/bin/codex"]) && attached(&["--for", "sh", "--group", "codex"])
    );
    assert!(
        !attached(&["--for", "mycodex"]) && !attached(&["--for", "codex", "--no-group", "codex"])
    );
}

#[test]
fn any_depth_rules_spare_built_in_grants_and_resume_below_the_users() {
    let fx = Fixture::new();
    fx.home.mkdir(".rustup");
    assert_verdicts(
        &fx,
        &[
            "--for",
            "true",
            "--deny-read",
            "*.pem",
            "--deny-read",
            ".*",
            "--allow-read",
            "/opt/mine",
        ],
        "allow deny /etc/ssl/cert.pem
         allow deny ~/.rustup/x.pem
         deny  deny /opt/mine/x.pem
         allow deny /opt/mine/x
         deny  deny x.pem",
    );
}

#[test]
fn the_search_path_grants_its_directories_but_never_home_or_a_workspace_link() {
    let fx = Fixture::new();
    fx.home.write("tools/a", "").write("private/a", "").write(".ssh/id", "");
    fx.workspace.symlink("bin", "../private");
    let path = format!("{0}/tools:{0}:/:{0}/project/bin:../private:{0}/.ssh", fx.home.display());
    assert_answers(
        &fx,
        why(&fx, &["--for", "true"]).env("PATH", path),
        "allow deny ~/tools/a\ndeny deny ~/private/a\ndeny deny ~/.ssh/id\ndeny deny /var/log",
    );
}

#[test]
fn the_shells_spelling_of_the_working_directory_still_leads_there() {
    let fx = Fixture::new();
    fx.root.symlink("used", "home/project").symlink("unused", "home/project");
    let why = why(&fx, &["--for", "true"]).env("PWD", fx.root.join("used"));
    assert_answers(&fx, why, "allow allow ../../used/a\ndeny deny ../../unused/a");
}

#[test]
fn the_commands_installation_is_readable() {
    let fx = Fixture::new();
    let program = |name: &str, text: &str| fx.home.write(name, text).chmod(name, 0o755);
    program("npm/lib/node_modules/@s/tool/cli.js", &format!("#!{}", fx.home.text("node/bin/node")));
    program("node/bin/node", "");
    program("venv/bin/app", "");
    program("python/bin/python3", "");
    fx.home.write("venv/pyvenv.cfg", "").symlink("venv/bin/python", "../../python/bin/python3");
    fx.home.symlink("links/tool", "../npm/lib/node_modules/@s/tool/cli.js").write("diary", "");
    assert_verdicts(
        &fx,
        &["--for", "../links/tool"],
        "allow deny ~/links/tool
         deny  deny ~/links/other
         allow deny ~/npm/lib/node_modules/dependency/index.js
         allow deny ~/node/lib/x
         deny  deny ~/node/share/x
         deny  deny ~/venv/bin/app",
    );
    let table = "allow deny ~/venv/lib/x\nallow deny ~/venv/bin/python\nallow deny ~/python/lib/x";
    assert_verdicts(&fx, &["--for", "../venv/bin/app"], table);

    program("project/script", &format!("#!{}", fx.home.text("diary")));
    assert_verdicts(&fx, &["--for", "./script"], "deny deny ~/diary");
}

#[test]
fn the_deepest_grant_decides_between_host_and_scratch() {
    let fx = Fixture::new();
    let toml = "[write]
        allow = ['~/h', '~/s/h', '~/tie', '~/.npm', '~/.cargo']
        scratch = ['~/s', '~/h/s', '~/tie', './target']
        deny = ['~/s/no']";
    let policy = resolve(context(&fx, running("true")), toml);
    for (path, expected) in [
        ("h/x", Storage::Host),
        ("h", Storage::AboveScratch),
        ("h/s/x", Storage::Scratch),
        ("s/h/x", Storage::Host),
        ("tie", Storage::Scratch),
        (".npm/x", Storage::Host),
        (".cargo/registry/x", Storage::Scratch),
        ("project/target/x", Storage::Scratch),
        ("project/src", Storage::Host),
    ] {
        assert_eq!(policy.cursor(&fx.home.join(path)).storage(), expected, "{path}");
    }
    let verdict = |policy: &Policy, path| {
        let verdict = policy.judge(&fx.home.join(path), &Kind::File);
        (verdict.read, verdict.write)
    };
    assert_eq!(verdict(&policy, "s/x"), (Read::Allow, Write::Allow));
    assert_eq!(verdict(&policy, "s/no"), (Read::Allow, Write::Deny));
    let mounted = resolve(context(&fx, Mode::Mount), toml);
    assert_eq!(verdict(&mounted, "s/x"), (Read::Deny, Write::Deny));
    assert_eq!(mounted.cursor(&fx.workspace.join("target")).storage(), Storage::Host);
}

#[test]
fn a_closed_write_axis_sends_no_built_in_grant_to_the_host() {
    let fx = Fixture::new();
    let reaches_host = |policy: &Policy, root: &Path| {
        policy.judge(root, &Kind::File).write == Write::Allow
            && policy.cursor(root).storage() != Storage::Scratch
    };
    let open = resolve(context(&fx, running("claude")), "write.base = 'deny'");
    let closed = resolve(context(&fx, running("claude")), "write = 'deny'");
    let roots = Vec::from_iter(open.granted_roots().into_iter().filter(|r| reaches_host(&open, r)));
    assert!(!roots.is_empty());
    for root in roots {
        assert_eq!(closed.cursor(&root).storage(), Storage::Scratch, "{root:?}");
    }
}

#[test]
fn under_temp_only_the_workspace_home_and_named_paths_come_from_the_host() {
    let fx = Fixture::new();
    let mut environment = environment(&fx);
    environment.variables.insert("TMPDIR".into(), fx.root.as_os_str().into());
    for (mode, base, expected) in [
        (running("true"), "workspace", [Read::Deny, Read::Deny]),
        (running("true"), "all", [Read::Deny, Read::Allow]),
        (Mode::Mount, "workspace", [Read::Allow, Read::Deny]),
    ] {
        let context = Context::capture(None, mode, environment.clone()).unwrap();
        let toml = format!("read = {{ base = '{base}', allow = ['{}'] }}", fx.root.text("named"));
        let policy = resolve(context, &toml);
        let read = |path| policy.judge(&fx.root.join(path), &Kind::File).read;
        assert_eq!([read("other"), read("home/notes")], expected, "{base}");
        assert_eq!([read("named/a"), read("home/project/a")], [Read::Allow; 2]);
    }
}

#[test]
fn mount_points_can_be_reached_whatever_the_rules_say() {
    let fx = Fixture::new();
    for toml in ["read = 'deny'", "read = 'all'", "read.deny = ['/']"] {
        let policy = resolve(context(&fx, running("true")), toml);
        for directory in ["/proc", "/sys", "/dev", "/tmp", "/dev/shm"].map(Path::new) {
            assert_eq!(policy.judge(directory, &Kind::Directory).read, Read::Traverse, "{toml}");
            assert_eq!(policy.judge(&directory.join("x"), &Kind::File).read, Read::Deny, "{toml}");
        }
    }
}

#[test]
fn a_tree_is_uniform_until_a_rule_reaches_into_it() {
    let fx = Fixture::new();
    for (toml, expected) in [
        ("", Some(Write::Deny)),
        ("read.deny = ['*.pem']", Some(Write::Deny)),
        ("write.deny = ['/usr/share']", Some(Write::Deny)),
        ("read.deny = ['/usr/share/doc']", None),
        ("read.ask = ['/**/x']", None),
        ("read.allow = ['/usr/local']", None),
        ("write.allow = ['/usr/local']", None),
        ("write.scratch = ['/usr']", None),
        ("without_groups = ['system', 'toolchains']", None),
    ] {
        let policy = resolve(context(&fx, running("true")), toml);
        assert_eq!(policy.cursor("/usr".as_ref()).uniform(), expected, "{toml}");
        assert_eq!(policy.cursor("/etc".as_ref()).uniform(), None);
    }
}
