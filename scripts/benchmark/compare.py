"""Runs the same work through each peer in turn, and checks that each really did it."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Callable

from . import report
from .peers import FUSE_RIVALS, PEERS, Shell
from .site import Failure


@dataclass
class Step:
    """One timed script. What it prints, and what `check` then prints on the host, is its result."""

    name: str
    script: str
    target: str = ""
    check: str = ""


@dataclass
class Job:
    """Steps that share one new mount or sandbox.

    `before` and `after` run on the host, and `earlier` in a session of its own. They are not timed.
    """

    tree: Path
    steps: list
    before: str = ""
    after: str = ""
    earlier: str = ""


def cold_and_warm(name, tree, script, targets=("", "")):
    return Job(
        tree, [Step(f"{name}, cold", script, targets[0]), Step(f"{name}, warm", script, targets[1])]
    )


def attempt(site, job, name, timed=Shell.time):
    """Returns the seconds and the result of each step."""
    site.sh(f"{job.after}\n{job.before}", job.tree)
    if job.before or job.after:
        # One peer must not pay for writing back the files of another.
        site.sh("sync -f .", job.tree)
    try:
        if job.earlier:
            with PEERS[name].shell(site, job.tree) as shell:
                shell.time(job.earlier)
        with PEERS[name].shell(site, job.tree) as shell:
            seconds, results = [], []
            for step in job.steps:
                took, output = timed(shell, step.script)
                seconds.append(took)
                results.append((output, step.check and site.sh(step.check, job.tree)))
            return seconds, results
    finally:
        site.sh(job.after, job.tree)


def outclassed(name, times):
    """A rival that takes twice as long as another in every step is not worth more rounds."""

    def far_behind(by_peer):
        best = min(median(by_peer[rival]) for rival in FUSE_RIVALS if rival in by_peer)
        return median(by_peer[name]) > 2 * best

    return name in FUSE_RIVALS and all(map(far_behind, times.values()))


def compare(site, job, names, failures):
    """Returns `times[step][peer]`, without the peers that failed."""
    times = {step.name: {} for step in job.steps}
    # This also warms the host's caches.
    _, expected = attempt(site, job, "bare")
    running = list(names)
    for number in range(site.options.rounds):
        turn = number % len(running) if running else 0
        for name in running[turn:] + running[:turn]:
            report.progress(f"{job.steps[0].name}: round {number + 1}, {name}")
            try:
                seconds, results = attempt(site, job, name)
                if results != expected:
                    raise Failure(f"got {results}, where the bare directory gives {expected}")
            except Failure as failure:
                failures.append((name, f"{name}, {job.steps[0].name}: {failure}"))
                running.remove(name)
                for by_peer in times.values():
                    by_peer.pop(name, None)
                continue
            for by_peer, took in zip(times.values(), seconds):
                by_peer.setdefault(name, []).append(took)
        running = [name for name in running if not outclassed(name, times)]
    return times


def print_failures(failures):
    """Returns whether all of them were rivals'."""
    for _, message in failures:
        print(f"\nFailed: {' '.join(message.split())}")
    return not any(PEERS[name].is_axisfs for name, _ in failures)


@dataclass
class Comparison:
    """A section of ratios to its first peer. `rows` maps a name to the maker of its job."""

    title: str
    peers: list
    rows: dict
    summary: Callable = lambda times, names: None
    has_targets: bool = True

    def measure(self, site, names):
        times, targets, failures = {}, {}, []
        jobs = [make(site, row) for row, make in self.rows.items() if site.wants(row)]
        if not jobs:
            print(f"No row chosen from: {', '.join(self.rows)}")
            return True
        for job in jobs:
            times |= compare(site, job, names, failures)
            targets |= {step.name: step.target for step in job.steps if self.has_targets}
        report.print_ratios(times, names, targets)
        for name in names:
            if PEERS[name].is_axisfs:
                report.print_lead(times, name, FUSE_RIVALS)
        self.summary(times, names)
        return print_failures(failures)
