//! Real sessions on a throwaway workspace, started as a user would start them.

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::Finding;

const PATIENCE: Duration = Duration::from_secs(20);
const RULES: [&str; 4] = ["--deny-read", "hidden", "--deny-write", "kept"];

/// Says on stderr which promise was broken.
const SCRIPT: &str = r#"
    broken() { echo "$1" >&2; exit 1; }
    [ -e hidden ] && broken "a denied file is visible"
    [ -e "$HOME/private" ] && broken "the home directory is visible"
    (echo changed >kept) 2>/dev/null && broken "a denied write succeeded"
    echo made >made
    while read -r key value; do
        case $key$value in CapEff:*[1-9a-f]* | NoNewPrivs:0 | Seccomp:0) broken "$key $value" ;; esac
    done </proc/self/status
"#;

pub fn mount() -> Finding {
    let good = "denied files are hidden, denied writes are refused, others reach the disk";
    Finding::of(Site::new().and_then(|site| site.mount()), good)
}

pub fn run() -> Finding {
    let good = "the policy holds, home is hidden, no capabilities, system calls are filtered";
    Finding::of(Site::new().and_then(|site| site.run()), good)
}

/// A home directory of its own, so that the user's policy and state play no part.
struct Site {
    home: TempDir,
    workspace: PathBuf,
}

impl Site {
    fn new() -> Result<Self> {
        let home = TempDir::with_prefix("axisfs-doctor-")
            .context("cannot make a temporary directory; set TMPDIR to one that is writable")?;
        let workspace = home.path().join("workspace");
        fs::create_dir(&workspace)?;
        for file in ["private", "workspace/hidden", "workspace/kept"] {
            fs::write(home.path().join(file), "canary")?;
        }
        Ok(Self { home, workspace })
    }

    fn mount(&self) -> Result<()> {
        let view = self.home.path().join("view");
        fs::create_dir(&view)?;
        finish(self.axisfs("mount")?.args(RULES).args([&self.workspace, &view]))?;
        let probed = probe(&view);
        finish(self.axisfs("unmount")?.arg(&view))?;
        probed.and_then(|()| self.check_disk())
    }

    fn run(&self) -> Result<()> {
        let command = ["--quiet", "--", "/bin/sh", "-c", SCRIPT];
        finish(self.axisfs("run")?.args(RULES).args(command))?;
        self.check_disk()
    }

    fn check_disk(&self) -> Result<()> {
        ensure!(fs::read(self.workspace.join("kept"))? == b"canary", "a denied file changed");
        ensure!(self.workspace.join("made").exists(), "an allowed write did not reach the disk");
        Ok(())
    }

    fn axisfs(&self, verb: &str) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        let kept =
            std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "FUSERMOUNT_PATH");
        command.env_clear().envs(kept);
        command.env("HOME", self.home.path()).env("XDG_RUNTIME_DIR", self.home.path());
        command.current_dir(&self.workspace).arg(verb);
        Ok(command)
    }
}

fn probe(view: &Path) -> Result<()> {
    let refusal = |result: std::io::Result<()>| result.err().map(|error| error.kind());
    ensure!(fs::read(view.join("kept"))? == b"canary", "a file reads back wrong");
    let hidden = refusal(fs::read(view.join("hidden")).map(drop));
    ensure!(hidden == Some(ErrorKind::NotFound), "a denied file is visible");
    let kept = refusal(fs::write(view.join("kept"), "changed"));
    ensure!(kept == Some(ErrorKind::PermissionDenied), "a denied write was not refused");
    fs::write(view.join("made"), "made").context("an allowed write failed")
}

/// Fails with what the command said, which for axisfs includes the remedy.
fn finish(command: &mut Command) -> Result<()> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let (mut child, started) = (command.spawn()?, Instant::now());
    while child.try_wait()?.is_none() {
        if started.elapsed() > PATIENCE {
            child.kill()?;
            bail!("no answer in {PATIENCE:?}; see `sudo dmesg` for the kernel's reason");
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let status = child.wait()?;
    if status.success() {
        return Ok(());
    }
    let mut said = String::new();
    child.stderr.take().context("no standard error")?.read_to_string(&mut said)?;
    let last = said.lines().last().map(|line| line.trim_start_matches("axisfs: "));
    bail!("{}", last.map_or_else(|| status.to_string(), String::from))
}
