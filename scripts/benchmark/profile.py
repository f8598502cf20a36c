"""Where the time goes: which requests a step sends, and whose code the cores run meanwhile.

It takes root, and the kernel's FUSE tracepoints for the requests.
"""

import re
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

from . import report
from .compare import attempt
from .peers import PEERS
from .site import Failure

SAMPLES_A_SECOND = 4000
SAMPLES = ["-e", "cpu-clock", "-F", str(SAMPLES_A_SECOND)], "pid,time,ip,dso"
REQUESTS = ["-e", "fuse:fuse_request_send"], "pid,time,trace"


@contextmanager
def recording(site, events):
    """Records the whole machine, from before the body starts until it ends."""
    data = site.dir / "perf.data"
    command = ["perf", "record", "-aqBN", "-m", "16M", "-k", "monotonic", "-o", data, *events]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen([*command, "--", "cat"], **pipes) as perf:
        try:
            perf.stdin.write(b"\n")
            perf.stdin.flush()
            if not perf.stdout.readline():
                raise Failure("perf cannot record; the profile takes root")
            yield data
        finally:
            perf.stdin.close()


def record(site, job, name, what):
    """Returns the seconds of each step, and its events as pairs of a process id and a text."""
    events, fields = what
    spans = []

    def timed(shell, script):
        start = time.monotonic()
        outcome = shell.time(script)
        spans.append((start, time.monotonic()))
        return outcome

    with recording(site, events) as data:
        seconds, _ = attempt(site, job, name, timed)
    by_step = [[] for _ in spans]
    for line in site.run(["perf", "script", "-i", data, "-F", fields], site.dir).splitlines():
        pid, when, text = line.split(None, 2)
        for (start, end), found in zip(spans, by_step):
            if start <= float(when.rstrip(":")) <= end:
                found.append((int(pid), text))
    return seconds, by_step


def milliseconds(samples, binary):
    """CPU time of all other processes and of axisfs's, each in the kernel and in user code."""
    own = {pid for pid, text in samples if str(binary) in text}
    # The idle task has id 0, and the kernel's addresses are the highest.
    shares = Counter((pid in own, not text.startswith("ffff")) for pid, text in samples if pid != 0)
    return [shares[share] * 1000 / SAMPLES_A_SECOND for share in product([False, True], repeat=2)]


def commonest(requests):
    kinds = Counter(kind for _, text in requests for kind in re.findall(r"FUSE_(\w+)", text))
    named = ", ".join(f"{count} {kind.lower()}" for kind, count in kinds.most_common(5))
    return [str(kinds.total()), named]


@dataclass
class Profile:
    title: str
    peers: list
    rows: dict

    def measure(self, site, names):
        shares = [f"{who}, {mode}" for who in ("others", "axisfs") for mode in ("kernel", "user")]
        lines = [["work", "peer", "ms", *shares, "requests", "commonest"]]
        for job in [make(site, row) for row, make in self.rows.items() if site.wants(row)]:
            attempt(site, job, "bare")
            found = []
            for name in names:
                report.progress(f"{job.steps[0].name}: {name}")
                seconds, samples = record(site, job, name, SAMPLES)
                # Apart, since tracing would add to the kernel's time.
                traced = PEERS[name].is_axisfs
                requests = record(site, job, name, REQUESTS)[1] if traced else [[]] * len(samples)
                for index, step in enumerate(job.steps):
                    cpu = milliseconds(samples[index], site.options.binary)
                    times = [seconds[index] * 1000, *cpu]
                    cells = [f"{ms:.0f}" for ms in times] + commonest(requests[index])
                    found.append((index, [step.name, name, *cells]))
            lines += [line for _, line in sorted(found, key=lambda pair: pair[0])]
        report.print_table(lines)
        return True
