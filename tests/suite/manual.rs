//! What the README and the docs show is what axisfs does.

use std::path::Path;

use crate::support::*;

fn repository() -> Dir {
    Dir::at(env!("CARGO_MANIFEST_DIR"))
}

/// The content of each fenced block in `language`.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = repository().read(page);
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(Into::into)
        .collect()
}

fn pages() -> impl Iterator<Item = String> {
    let docs = repository().list("docs").into_iter().map(|page| format!("docs/{page}"));
    docs.chain(["README.md".into()])
}

fn commands(fx: &Fixture) -> Vec<String> {
    let help = fx.axisfs(["--help"]).ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").map(Into::into).collect()
}

#[test]
fn every_policy_example_resolves() {
    let fx = Fixture::new();
    let mut examples = 0;
    for page in pages() {
        for example in blocks(&page, "toml") {
            let file = Path::new("examples").join(&page);
            fx.workspace.write(&file, example);
            fx.axisfs(["show", "--policy"]).arg(file).ok();
            examples += 1;
        }
    }
    assert!(examples >= 3);
}

#[test]
fn the_readme_transcript_is_real() {
    let fx = Fixture::new();
    fx.sh("git init -q; touch main.py; echo TOKEN=1 >.env").ok();
    let [shown] = &blocks("README.md", "console")[..] else { panic!("expected one transcript") };
    let mut real = String::new();
    for command in shown.lines().filter_map(|line| line.strip_prefix("$ ")) {
        let printed = fx.sh(format!("exec 2>&1; {command}")).env("LANG", "C").output().stdout;
        real += &format!("$ {command}\n{printed}");
    }
    assert_eq!(&real.replace(&fx.home.text(""), "/home/you"), shown);
}

#[test]
fn the_reference_and_the_man_pages_have_every_command_and_option() {
    let fx = Fixture::new();
    let (reference, commands) = (repository().read("docs/commands.md"), commands(&fx));
    fx.axisfs(["manuals", "share"]).ok();
    assert!(commands.contains(&"run".into()));
    for command in commands {
        assert!(reference.contains(&format!("`axisfs {command}")), "commands.md lacks {command}");
        let page = fx.workspace.read(format!("share/man/man1/axisfs-{command}.1"));
        let help = fx.axisfs([&command, "--help"]).ok();
        for option in help.split_whitespace().filter(|w| w.starts_with("--") && *w != "--help") {
            let option = option.trim_end_matches(|c: char| !c.is_ascii_lowercase());
            assert!(reference.contains(option), "commands.md lacks {command} {option}");
            assert_contains(&page, &option.replace('-', "\\-"));
        }
    }
}
