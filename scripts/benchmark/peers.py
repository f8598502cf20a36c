"""The ways to reach a tree: directly, through a mount, or from inside a sandbox."""

import json
import os
import select
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Callable

from .site import TIMEOUT, Failure

HIDDEN = ["*.pem", "*.key"]


class Shell:
    """A bash that stays in the view, so that a sandbox can be measured warm as well as cold."""

    def __init__(self, process):
        self.process = process

    def time(self, script):
        """Returns the seconds that the script took and what it printed."""
        line = (
            "start=$EPOCHREALTIME;"
            f" out=$(set -eo pipefail; eval {shlex.quote(script)} 2>&1 </dev/null);"
            ' printf "%s %s %s %s\\0" $? $start $EPOCHREALTIME "$out"\n'
        )
        with suppress(BrokenPipeError):
            self.process.stdin.write(line.encode())
        reply = b""
        while not reply.endswith(b"\0"):
            if not select.select([self.process.stdout], [], [], TIMEOUT)[0]:
                raise Failure(f"{script}: no answer in {TIMEOUT} s")
            if not (more := self.process.stdout.read(65536)):
                raise Failure(f"the shell ended: {reply.decode(errors='replace').strip()[-300:]}")
            reply += more
        # What a sandbox prints as it starts comes before the first reply.
        if not script:
            return 0, ""
        status, start, end, output = reply[:-1].decode(errors="replace").split(" ", 3)
        if status != "0":
            raise Failure(f"{script}: exit {status}: {output[-300:]}")
        return float(end) - float(start), output


@contextmanager
def started(site, command, cwd, **streams):
    """A process whose whole group is gone afterwards."""
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=site.env,
        bufsize=0,
        start_new_session=True,
        stderr=subprocess.STDOUT,
        **streams,
    ) as process:
        try:
            yield process
        finally:
            process.stdin.close() if process.stdin else process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)


@dataclass
class Sandbox:
    """`prefix(site, tree, hide)` goes before a command. With `hide`, it hides what HIDDEN names."""

    about: str
    prefix: Callable
    is_axisfs: bool = False

    @contextmanager
    def shell(self, site, tree):
        command = [*self.prefix(site, tree, False), "bash", "--norc"]
        with started(site, command, tree, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            shell = Shell(process)
            shell.time("")
            yield shell


BARE = Sandbox("the directory itself", lambda *_: [])


@dataclass
class Filesystem:
    """`command(site, tree, view)` serves the tree at the view, in the foreground."""

    about: str
    command: Callable
    is_axisfs: bool = False

    @contextmanager
    def mount(self, site, tree):
        """Yields the mount point and the daemon's process id."""
        view = site.subdirectory("view")
        log = site.dir / "daemon.log"
        command = self.command(site, tree, view)
        try:
            with open(log, "w") as out, started(site, command, site.dir, stdout=out) as daemon:
                deadline = time.monotonic() + 20
                while not os.path.ismount(view):
                    if daemon.poll() is not None or time.monotonic() > deadline:
                        raise Failure(f"no mount: {log.read_text().strip()[-300:]}")
                    time.sleep(0.005)
                yield view, daemon.pid
        finally:
            subprocess.run(["fusermount3", "-uqz", view], stderr=subprocess.DEVNULL)

    @contextmanager
    def shell(self, site, tree):
        with self.mount(site, tree) as (view, _), BARE.shell(site, view) as shell:
            yield shell


def thousand_rules(site):
    """Rules of each spelling. They match nothing, so the work stays the same."""
    shapes = ["*.ext{}", "Name{}", "./src/Dir{}", "src/**/Gen{}-*", "Cache{}*", "docs/*/Draft{}.md"]
    rules = [shapes[n % len(shapes)].format(n) for n in range(1000)]
    path = site.dir / "rules.toml"
    path.write_text(
        f"[read]\ndeny = {json.dumps(rules[:500])}\n[write]\ndeny = {json.dumps(rules[500:])}\n"
    )
    return ["--policy", path]


# The suffix of a peer's name: what it means, and its options.
VARIANTS = {
    "": ("default policy", lambda site: []),
    "-fixed": ("--fixed, which pays off as root", lambda site: ["--fixed"]),
    "-0": ("no deny groups", lambda site: ["--no-group", "secrets", "--no-group", "host-hooks"]),
    "-1000": ("default policy and 1,000 rules", thousand_rules),
    "-old": ("the binary given as --baseline", lambda site: []),
}


def axisfs_peers(suffix):
    about, options = VARIANTS[suffix]

    def axisfs(site, verb):
        return [
            site.options.baseline if suffix == "-old" else site.options.binary,
            verb,
            *options(site),
        ]

    def mount(site, tree, view):
        return [*axisfs(site, "mount"), "--foreground", tree, view]

    def run(site, tree, hide):
        rules = [word for glob in HIDDEN for word in ("--deny-read", glob)]
        rules = rules if hide else ["--allow-read", site.data]
        return [*axisfs(site, "run"), "--quiet", "--workspace", tree, *rules, "--"]

    return {
        f"mount{suffix}": Filesystem(f"axisfs mount, {about}", mount, True),
        f"run{suffix}": Sandbox(f"axisfs run, {about}", run, True),
    }


def bindfs(site, tree, view):
    caches = "kernel_cache,entry_timeout=3600,attr_timeout=3600,negative_timeout=3600"
    return ["bindfs", "-f", "--no-allow-other", "--multithreaded", "-o", caches, tree, view]


def fuse_overlayfs(site, tree, view):
    """The tree is the upper layer, so that writes reach it as they do with the others."""
    lower, work = site.subdirectory("overlay-lower"), site.subdirectory("overlay-work")
    return ["fuse-overlayfs", "-f", "-o", f"lowerdir={lower},upperdir={tree},workdir={work}", view]


def mergerfs(site, tree, view):
    caches = "cache.files=auto-full,cache.entry=3600,cache.attr=3600,cache.negative_entry=3600"
    rest = "cache.symlinks=true,cache.readdir=true,use_ino,inodecalc=passthrough,minfreespace=1M"
    return ["mergerfs", "-f", "-o", f"{caches},{rest}", tree, view]


def agentignore(site, tree, view):
    return [site.options.tools / "agentignore/bin/agentignore", "mount", tree, view]


def bubblewrap(site, tree, hide):
    """It has no globs, so it is told the one file to hide."""
    mask = ["--ro-bind", "/dev/null", tree / "canary.pem"] if hide else []
    world = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    return ["bwrap", "--unshare-all", "--share-net", *world, "--bind", tree, tree, *mask, "--"]


def runtime_settings(site, tree, hide, network):
    """In the format of sandbox-runtime, which landstrip reads too."""
    filesystem = {
        "denyRead": [f"{tree}/**/{glob}" for glob in HIDDEN if hide],
        "allowWrite": [str(tree), "/tmp", "/dev/null"],
        "denyWrite": [],
    }
    path = site.dir / "settings.json"
    path.write_text(json.dumps({"filesystem": filesystem, "network": network}))
    return path


def landstrip(site, tree, hide):
    binary = site.options.tools / "landstrip/bin/landstrip"
    return [binary, "run", "--policy", runtime_settings(site, tree, hide, {}), "--"]


def srt(site, tree, hide):
    binary = site.options.tools / "srt/node_modules/.bin/srt"
    network = {"allowedDomains": [], "deniedDomains": []}
    return [binary, "--settings", runtime_settings(site, tree, hide, network), "--"]


FUSE_RIVALS = {
    "bindfs": Filesystem("with the kernel's caches on", bindfs),
    "fuse-overlayfs": Filesystem("over an empty lower layer", fuse_overlayfs),
    "mergerfs": Filesystem("one branch, with the kernel's caches on", mergerfs),
    "agentignore": Filesystem("with no rules", agentignore),
}

PEERS = {
    "bare": BARE,
    **{name: peer for suffix in VARIANTS for name, peer in axisfs_peers(suffix).items()},
    **FUSE_RIVALS,
    "bubblewrap": Sandbox("binds only", bubblewrap),
    "landstrip": Sandbox("Landlock and a broker", landstrip),
    "srt": Sandbox("Anthropic's sandbox-runtime", srt),
}


# Left out for other users unless named: passthrough needs root, and so does Debian's mergerfs.
FOR_ROOT = {"mount-fixed", "run-fixed", "mergerfs"}


def describe():
    return "\n".join(f"  {name:15} {peer.about}" for name, peer in PEERS.items())
