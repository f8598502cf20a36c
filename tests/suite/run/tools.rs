//! Everyday tools work with no configuration, and leave the host's caches as they were.

use super::add_probe;
use crate::support::*;

/// A fixture whose package managers all use a registry of its own.
struct Project {
    fx: Fixture,
    url: String,
    _registry: Process,
}

impl Project {
    fn new() -> Self {
        let fx = Fixture::new();
        let registry =
            fx.command("python3").args(["-c", include_str!("probes/registry.py")]).spawn();
        registry.expect("\n");
        fx.workspace.write("package.json", r#"{"dependencies": {"dep": "1.0.0"}}"#);
        Self { url: registry.stdout().trim().into(), fx, _registry: registry }
    }

    fn with_registry(&self, command: Cmd) -> Cmd {
        command
            .env("CARGO_REGISTRIES_LOCAL_INDEX", format!("sparse+{}/", self.url))
            .env("npm_config_registry", &self.url)
            .env("npm_config_update_notifier", "false")
            .env("npm_config_audit", "false")
            .env("PIP_INDEX_URL", format!("{}/simple", self.url))
            .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            .env("UV_DEFAULT_INDEX", format!("{}/simple", self.url))
            .env("UV_PYTHON_DOWNLOADS", "never")
    }

    #[track_caller]
    fn on_host(&self, script: &str) -> String {
        self.with_registry(self.fx.sh(script)).ok()
    }

    /// Asserts that nothing worth a word was refused, and that home is otherwise unchanged.
    #[track_caller]
    fn inside(&self, script: &str) -> String {
        let before = self.home_files();
        let output = self.with_registry(self.fx.run(&[], script)).exits(0);
        assert!(!output.stderr.contains("axisfs: "), "{output}");
        assert_eq!(self.home_files(), before);
        output.stdout
    }

    fn home_files(&self) -> String {
        let list = "cd; find . -path ./project -prune -o -path ./.local/state/axisfs -prune \
            -o -type f -exec cksum {} + | sort";
        self.fx.sh(list).ok()
    }
}

#[test]
fn cargo_fetches_builds_and_tests() {
    let project = Project::new();
    let manifest = "[package]\nname = 'app'\nedition = '2021'\n\
        [dependencies]\ndep = { version = '1', registry = 'local' }";
    let main = r#"fn main() { println!("{}", dep::WORD) } #[test] fn runs() { main() }"#;
    project.fx.workspace.write("Cargo.toml", manifest).write("src/main.rs", main);
    assert_eq!(project.inside("cargo run -q"), "original\n");
    assert_contains(&project.inside("cargo test -q --offline"), "1 passed");
}

#[test]
fn npm_installs() {
    let project = Project::new();
    let script = "npm install >&2; node -e 'require(`dep`)'; ls -A node_modules/dep";
    assert_eq!(project.inside(script), "original\n.env\n.vscode\nindex.js\npackage.json\n");
}

#[test]
fn pip_installs_into_a_virtualenv() {
    let script = "python3 -m venv .env; .env/bin/pip install -q dep; .env/bin/python -m dep";
    assert_eq!(Project::new().inside(script), "original\n");
}

const PNPM: &str = "pnpm install >&2; node -e 'require(`dep`)'";
const UV: &str = "[ -e .venv ] || uv venv -q; uv pip install -q dep; .venv/bin/python -Bm dep";

#[test]
fn pnpm_and_uv_install() {
    let project = Project::new();
    assert_eq!(project.inside(PNPM), "original\n");
    assert_eq!(project.inside(UV), "original\n");
}

#[test]
fn patching_a_dependency_leaves_the_global_store_alone() {
    for (install, file, again) in [
        (PNPM, "node_modules/dep/index.js", "pnpm install --force"),
        (UV, ".venv/lib/*/site-packages/dep.py", "uv pip install --reinstall dep"),
    ] {
        let project = Project::new();
        project.on_host(install);
        assert_ne!(project.on_host(&format!("stat -c %h {file}")), "1\n");
        assert_eq!(project.inside(install), "original\n");
        let before = project.home_files();
        project.fx.run(&[], &format!("echo patched | tee -a {file}")).fails();
        assert_eq!(project.home_files(), before);
        let replace = format!("sed -i s/original/patched/ {file}; grep -c patched {file}");
        assert_eq!(project.inside(&replace), "1\n");
        project.inside(&format!("{again} >&2; {install}"));
    }
}

#[test]
fn pnpm_keeps_its_usual_store_in_a_subdirectory() {
    let fx = Fixture::new();
    fx.workspace.mkdir("web");
    let script = "cd web; pnpm store path";
    assert_eq!(fx.run(&[], script).ok(), fx.sh(script).ok());
}

#[test]
fn make_builds_with_gcc() {
    let fx = Fixture::new();
    fx.workspace
        .write("Makefile", "app: app.o word.o\n")
        .write("app.c", "#include <stdio.h>\nextern char word[]; int main() { puts(word); }")
        .write("word.c", r#"char word[] = "built";"#);
    assert_eq!(fx.run(&[], "make -sj2; ./app; make -q").ok(), "built\n");
    // The daemon closes a file a moment after the linker has.
    eventually("the host can run it", || fx.sh("./app").output().status.success());
    assert_eq!(fx.sh("./app; make -q").ok(), "built\n");
}

#[test]
fn git_works_in_a_clone_a_subdirectory_and_a_linked_worktree() {
    let script = r#"echo more >>page; git stash -q; git stash pop -q; git commit -qam "$1"
        git switch -q "$1"; git worktree add -q "tree-$1"; git -C "tree-$1" status --short
        git worktree prune; git log -1 --format=%an"#;
    let fx = Fixture::new();
    let origin = fx.root.mkdir("origin");
    origin.write("page", "").write("packages/web/page", "");
    fx.commit_all(&origin);
    fx.home.write(".gitconfig", "[alias]\nknown = status");
    fx.sh(r#"for b in top sub linked; do git -C "$1" branch $b; done
        git clone -q "$1" .; git worktree add -qb side ../side"#)
        .arg(&*origin)
        .ok();
    for (branch, dir) in [("top", "."), ("sub", "packages/web"), ("linked", "../side")] {
        let dir = fx.workspace.join(dir);
        let output =
            fx.run(&[], &format!("git known >/dev/null; {script}")).arg(branch).dir(&dir).exits(0);
        assert_eq!(output.stdout, "Test\n");
        assert!(!output.stderr.contains("could not"), "{output}");
        assert_eq!(fx.sh("git branch --show-current").dir(&dir).ok().trim(), branch);
    }
    fx.sh("git fsck").ok();
}

#[test]
fn git_obeys_the_files_that_the_users_configuration_names() {
    let fx = Fixture::new();
    let includes = "[include]\npath = dots/work\npath = ~/.gitconfig.local\npath = project/theirs";
    fx.home.write(".gitconfig", includes).write(".gitconfig.local", "[github]\ntoken = canary");
    fx.home.write("dots/work", "[user]\nname = Work\n[core]\nexcludesFile = ~/dots/ignored");
    fx.home.write("dots/ignored", "*.private").write("dots/diary", "");
    fx.workspace.write("theirs", "[core]\nattributesFile = ~/dots/diary");
    fx.commit_all(&fx.workspace);
    fx.workspace.write("notes.private", "");
    let script = "git config user.name; git status --short; ls ~/dots; ! git config github.token";
    assert_eq!(fx.run(&[], script).ok(), "Work\nignored\nwork\n");
}

#[test]
fn a_denied_file_in_a_large_repository_does_not_look_deleted() {
    let fx = Fixture::new();
    // Enough for the index to be held open, and read only when it is needed.
    fx.sh("mkdir many; touch many/{1..2500}; echo key >key.pem").ok();
    fx.commit_all(&fx.workspace);
    let output = fx.run(&["--deny-read", "*.pem"], "ls; ! cat key.pem").exits(0);
    assert_eq!(output.stdout, "key.pem\nmany\n");
    assert_contains(&output.stderr, "git's history");
}

#[test]
fn a_language_server_knows_only_what_it_may_read() {
    let fx = Fixture::new();
    add_probe!(fx, "definition.py");
    fx.home.write("sdk/api.h", "#error licence_key\nint answer(void);\n");
    let main = "#include \"../sdk/api.h\"\nint main(void) { return answer(); }\n";
    fx.workspace.write("main.c", main);
    let ask = |options: &str| fx.sh(format!("./definition.py axisfs run {options} -- clangd")).ok();
    for options in ["", "--allow-read ~/sdk --deny-read '*.h'"] {
        let said = ask(options);
        let (diagnostics, definition) = said.split_once("definition").unwrap();
        assert!(!diagnostics.contains("licence_key") && !definition.contains("api.h"), "{said}");
    }
    let said = ask("--allow-read ~/sdk");
    let (diagnostics, definition) = said.split_once("definition").unwrap();
    assert!(diagnostics.contains("licence_key") && definition.contains("api.h"), "{said}");
}
