"""Measurements that are not a script timed in a view: start-up, the daemon, and the commands."""

import json
import shlex
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from . import report, trees
from .compare import print_failures
from .peers import BARE, PEERS, Filesystem, Sandbox
from .site import Failure

IDLE_SECONDS = 3


def expect(condition, complaint):
    if not condition:
        raise Failure(complaint)


def timed(site, command, cwd):
    """Returns seconds and output. bash keeps the time, as Python is slow to start a process."""
    with BARE.shell(site, cwd) as shell:
        return shell.time(command if isinstance(command, str) else shlex.join(map(str, command)))


@dataclass
class Startup:
    title: str
    peers: list

    def measure(self, site, names):
        names = [name for name in names if isinstance(PEERS[name], Sandbox) and name != "bare"]
        sizes = {
            "true": trees.source,
            "true, 150,000 entries": lambda site: trees.of_entries(site, 150_000),
        }
        times, failures = {}, []
        for row in filter(site.wants, sizes):
            tree = sizes[row](site)
            times[row] = {name: [] for name in names if self.confines(site, tree, name, failures)}
            for _ in range(site.options.rounds * 3):
                for name, samples in times[row].items():
                    samples.append(
                        timed(site, [*PEERS[name].prefix(site, tree, True), "true"], tree)[0]
                    )
        report.print_ratios(times, names, dict.fromkeys(times, "3.0"))
        return print_failures(failures)

    @staticmethod
    def confines(site, tree, name, failures):
        script = "cat edited.txt; cat canary.pem 2>/dev/null; true"
        try:
            output = site.run([*PEERS[name].prefix(site, tree, True), "sh", "-c", script], tree)
            expect(
                output == "edited\n",
                f"it should show one file and hide the other, but gave {output!r}",
            )
        except Failure as failure:
            failures.append((name, f"{name}: {failure}"))
            return False
        return True


def family(pid):
    """A daemon and its helper processes, as directories of /proc."""
    daemon = Path(f"/proc/{pid}")
    children = " ".join(path.read_text() for path in daemon.glob("task/*/children")).split()
    return [daemon, *(Path("/proc", child) for child in children)]


def resident_bytes(pid):
    """Pages that they share, such as the program's, count once."""

    def field(process, name):
        words = (process / "status").read_text().split()
        return int(words[words.index(f"{name}:") + 1]) * 1024

    daemon, *helpers = family(pid)
    return field(daemon, "VmRSS") + sum(field(helper, "RssAnon") for helper in helpers)


def cpu_nanoseconds(pid):
    threads = (path for process in family(pid) for path in process.glob("task/*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads)


def walk(site, tree, view):
    """Brings every entry into the kernel's caches, and returns their number."""
    entries = int(site.sh("find . -mindepth 1 -printf '%s\\n' | wc -l", view))
    expect(entries == trees.count(site, tree), f"the view has {entries} entries, unlike the tree")
    return entries


def idle(site, peer):
    tree = trees.source(site)
    with peer.mount(site, tree) as (view, pid):
        time.sleep(1)
        yield "resident at start", f"{resident_bytes(pid) / 1e6:.1f} MB", "15 MB"
        walk(site, tree, view)
        time.sleep(1)
        before = cpu_nanoseconds(pid)
        time.sleep(IDLE_SECONDS)
        used = (cpu_nanoseconds(pid) - before) / IDLE_SECONDS
        yield "resident, idle after a walk", f"{resident_bytes(pid) / 1e6:.1f} MB", "15 MB"
        yield "CPU, idle after a walk", f"{used / 1e3:.0f} µs a second", "0"


def memory(site, peer):
    tree = trees.of_entries(site, 150_000)
    with peer.mount(site, tree) as (view, pid):
        # The first requests touch buffers and code that are no part of the cost of an entry.
        site.sh("ls -l; cat edited.txt", view)
        before = resident_bytes(pid)
        entries = walk(site, tree, view)
        yield (
            "memory for a cached entry",
            f"{(resident_bytes(pid) - before) / entries:.0f} bytes",
            "200",
        )


def repeated(site, command, cwd, is_right):
    samples = []
    for _ in range(site.options.rounds):
        seconds, output = timed(site, command, cwd)
        expect(is_right(output), f"{command} gave {output[:200]!r}")
        samples.append(seconds)
    return report.duration(samples)


def why(site, peer):
    command = [site.options.binary, "why", "--json", ".env"]
    took = repeated(
        site, command, trees.source(site), lambda out: json.loads(out)["read"] == "deny"
    )
    yield "why, one path", took, ""


def filter_paths(site, peer):
    tree, count = trees.source(site), site.scaled(1_000_000)
    files = site.sh("git ls-files | grep -v '\\.env'", tree).splitlines()
    paths = [files[n % len(files)] if n % 10 else f"dir{n}/.env" for n in range(count)]
    (site.data / "paths").write_text("\n".join(paths) + "\n")
    readable = sum(not path.endswith("/.env") for path in paths)
    command = f'{shlex.quote(str(site.options.binary))} filter <"$DATA/paths" 2>/dev/null | wc -l'
    yield (
        f"filter, {count:,} paths",
        repeated(site, command, tree, lambda out: int(out) == readable),
        "",
    )


def policy_change(site, peer):
    tree = trees.of_entries(site, 100_000)
    with peer.mount(site, tree) as (view, _):
        for pattern, what in [("./edited.txt", "one file"), ("*.txt", "a tenth of the files")]:
            rule, samples = ["read", pattern], []
            for _ in range(site.options.rounds):
                entries = walk(site, tree, view)
                samples.append(timed(site, [site.options.binary, "deny", *rule], tree)[0])
                site.sh("! cat edited.txt", view)
                site.run([site.options.binary, "drop", *rule], tree)
            yield f"deny {what}, {entries:,} entries cached", report.duration(samples), "50 ms"


def first_page(site, peer):
    tree = trees.large_file(site, 1024)
    with peer.mount(site, tree):
        for name, target in [("small.txt", ""), ("large.txt", "as for the small file")]:
            command = [site.options.binary, "files", "read", name, "--limit", 1000]
            took = repeated(site, command, tree, lambda out: json.loads(out)["lines"] == 1000)
            yield f"first page of {(tree / name).stat().st_size:,} bytes", took, target


def judge(site, peer):
    """The library of this checkout, whatever --binary is."""
    for line in site.run([site.options.tools / "judge/bin/judge-bench"], site.dir).splitlines():
        *what, number, unit = line.split()
        what = " ".join(what)
        yield what, f"{number} {unit}", "1000 ns" if what == "judgement, 100 rules" else ""


@dataclass
class Figures:
    """A section of absolute figures. A probe yields a name, a figure and a target for each."""

    title: str
    peers: list
    probes: dict
    applies: Callable

    def measure(self, site, names):
        names = list(filter(self.applies, names))
        figures, failures = {}, []
        for row in filter(site.wants, self.probes):
            for name in names:
                report.progress(f"{row}: {name}")
                try:
                    for what, figure, target in self.probes[row](site, PEERS[name]):
                        figures.setdefault((what, target), {})[name] = figure
                except Failure as failure:
                    failures.append((name, f"{name}, {row}: {failure}"))
        lines = [
            [what, *(by_peer.get(name, "failed") for name in names), target]
            for (what, target), by_peer in figures.items()
        ]
        report.print_table([["what", *names, "target"], *lines])
        return print_failures(failures)


SECTIONS = {
    "startup": Startup(
        "Starting a sandbox with two glob rules, as multiples of bubblewrap",
        ["bubblewrap", "run", "landstrip", "srt"],
    ),
    "daemon": Figures(
        "The daemon's memory and idle CPU",
        ["mount", "bindfs"],
        {"idle": idle, "memory": memory},
        lambda name: isinstance(PEERS[name], Filesystem),
    ),
    "judge": Figures(
        "The judge alone, with no mount", ["mount"], {"judge": judge}, lambda name: name == "mount"
    ),
    "commands": Figures(
        "why, filter, a policy change and the file service",
        ["mount"],
        {"why": why, "filter": filter_paths, "deny": policy_change, "files": first_page},
        lambda name: name == "mount",
    ),
}
