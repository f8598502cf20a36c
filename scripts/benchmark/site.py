"""Where measuring happens: a directory of trees, a throwaway home and a fixed environment."""

import fcntl
import os
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
TIMEOUT = 600


class Failure(Exception):
    """Something did not do its work."""


def run(command, cwd=None, env=None, timeout=TIMEOUT):
    """Returns the command's stdout."""
    line = " ".join(map(str, command))
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=env,
            timeout=timeout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(f"{line}: {error}") from error
    if done.returncode:
        raise Failure(
            f"{line}: exit {done.returncode}: {(done.stderr or done.stdout).strip()[-800:]}"
        )
    return done.stdout


class Site:
    def __init__(self, options, sysroot):
        self.options = options
        self.dir = options.dir or Path(f"/var/tmp/axisfs-bench-{os.geteuid()}")
        self.dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.dir.lstat().st_uid != os.geteuid():
            raise Failure(f"{self.dir} belongs to someone else: choose another with --dir")
        self.lock = open(self.dir / "lock", "w")
        try:
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"another benchmark is using {self.dir}: wait, or use --dir") from None

        # Inputs that lie outside every workspace.
        self.data = self.subdirectory("data")
        home = self.subdirectory("home")
        if not (home / ".rustup").is_symlink() and sysroot.parent.name == "toolchains":
            (home / ".rustup").symlink_to(sysroot.parents[1])
        self.env = {
            "PATH": f"{sysroot}/bin:{SYSTEM_PATH}",
            "HOME": str(home),
            "XDG_RUNTIME_DIR": str(self.subdirectory("run")),
            "LC_ALL": "C",
            "GIT_CONFIG_NOSYSTEM": "1",
            "npm_config_update_notifier": "false",
            "DATA": str(self.data),
        }

    def subdirectory(self, name):
        path = self.dir / name
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    def run(self, command, cwd):
        return run(command, cwd, self.env)

    def sh(self, script, cwd):
        return self.run(["bash", "--norc", "-eo", "pipefail", "-c", script], cwd)

    def scaled(self, size):
        return max(1, round(size * self.options.scale))

    def wants(self, row):
        return not self.options.rows or row.startswith(tuple(self.options.rows))
