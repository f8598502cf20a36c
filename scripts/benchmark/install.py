"""Fetches peers and the projects to build. Only this part uses the network or the user's home."""

import json
import os
import shutil
import sys
from pathlib import Path

from .site import REPOSITORY, SYSTEM_PATH, Failure, run

ALWAYS = ["fusermount3:fuse3", "git", "rg:ripgrep"]
NODE = ["node:nodejs", "npm"]

# By the name of a peer or a section, in the notation of install_missing in lib/common.sh.
PACKAGES = {
    "bindfs": ["bindfs"],
    "fuse-overlayfs": ["fuse-overlayfs"],
    "mergerfs": ["mergerfs"],
    "bubblewrap": ["bwrap:bubblewrap"],
    "srt": ["bwrap:bubblewrap", "socat", *NODE],
    "io": ["cc:gcc"],
    "builds": ["cc:gcc", "make", "/usr/share/doc/python3-venv:python3-venv", *NODE],
}
PACKAGES["profile"] = ["perf:linux-perf", *PACKAGES["builds"]]

RUST_PROJECT = """
mkdir src .cargo
cat > Cargo.toml <<END
[package]
name = "sample"
edition = "2021"
[workspace]
[dependencies]
globset = "0.4"
serde_json = "1"
END
cat > src/main.rs <<END
fn main() {
    let matcher = globset::Glob::new("*.rs").unwrap().compile_matcher();
    println!("{}", serde_json::json!({ "matches": matcher.is_match("main.rs") }));
}
END
cargo vendor > vendor.toml
mv vendor.toml .cargo/config.toml
"""

NODE_PROJECT = """
echo '{ "name": "sample" }' > package.json
npm install --cache .npm --ignore-scripts --no-audit --no-fund \\
    --omit-lockfile-registry-resolved=false eslint@8.57.1 lodash@4.17.21
"""

PYTHON_PROJECT = f"""
PATH={SYSTEM_PATH} python3 -m venv venv
venv/bin/pip install --target site-packages sympy==1.13.3
rm -r venv
"""

# By the name of a peer or a section: directories, and the script that fills each.
DOWNLOADS = {
    "agentignore": {"agentignore": "cargo install --root . agentignore@0.4.3"},
    "landstrip": {"landstrip": "cargo install --root . landstrip@0.20.17"},
    "srt": {"srt": "npm install --prefix . @anthropic-ai/sandbox-runtime@0.0.84"},
    "builds": {"rust": RUST_PROJECT, "node": NODE_PROJECT, "python": PYTHON_PROJECT},
}
DOWNLOADS["profile"] = DOWNLOADS["builds"]


def with_common(script, *arguments, cwd=REPOSITORY):
    """Runs a script that may use the functions of lib/common.sh."""
    script = f'source "$0"; need_cargo\n{script}'
    common = REPOSITORY / "scripts/lib/common.sh"
    return run(["bash", "-ec", script, common, *arguments], cwd, timeout=None)


def sysroot():
    return Path(with_common("rustc --print sysroot").strip())


def build_axisfs():
    print("Building axisfs", file=sys.stderr)
    messages = with_common("cargo build --release --message-format json-render-diagnostics")
    for message in map(json.loads, messages.splitlines()):
        if message.get("executable"):
            return Path(message["executable"])
    raise Failure("cargo built no executable")


def install(tools, names):
    os.umask(0o022)
    tools.mkdir(parents=True, exist_ok=True)
    packages = [package for name in names for package in PACKAGES.get(name, [])]
    with_common('install_missing "$@"', *ALWAYS, *packages)
    if "judge" in names:
        build = "cargo install --locked --force --no-track --path . --example judge-bench"
        with_common(f'{build} --root "$1"', tools / "judge")
    for name in names:
        for directory, script in DOWNLOADS.get(name, {}).items():
            if not (tools / directory).exists():
                print(f"Fetching {directory}", file=sys.stderr)
                partial = tools / f"{directory}.partial"
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                with_common(f"{script}\nchmod -R a+rX .", cwd=partial)
                partial.rename(tools / directory)
