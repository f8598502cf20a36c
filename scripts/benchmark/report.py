"""Figures as Markdown tables."""

import sys
from statistics import geometric_mean, median


def progress(text):
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def print_table(lines):
    """The first line is the heading."""
    progress("")
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |", flush=True)


def spread(samples):
    if len(samples) == 1:
        return "once"
    return f"±{(max(samples) - min(samples)) / 2 / median(samples):.0%}"


def duration(samples):
    return f"{median(samples) * 1000:.1f} ms {spread(samples)}"


def ratio(samples, reference):
    return f"{median(samples) / median(reference):.2f} {spread(samples)}"


def print_ratios(times, names, targets):
    """`times[row][peer]` holds seconds. The others are divided by the first peer."""
    reference, *others = names
    lines = [["work", reference, *others, "target"]]
    for row, by_peer in times.items():
        base = by_peer.get(reference)
        cells = [
            ratio(by_peer[name], base) if base and name in by_peer else "failed" for name in others
        ]
        lines.append([row, duration(base) if base else "failed", *cells, targets.get(row, "")])
    print_table(lines if any(targets.values()) else [line[:-1] for line in lines])


def print_lead(times, name, rivals):
    """How `name` fares against whichever rival is fastest in each row."""
    leads = {}
    for row, by_peer in times.items():
        best = min((median(by_peer[rival]) for rival in rivals if rival in by_peer), default=None)
        if best and name in by_peer:
            leads[row] = best / median(by_peer[name])
    if leads:
        behind = ", ".join(f"{row} ({lead:.2f})" for row, lead in leads.items() if lead < 1)
        print(
            f"\n{name} is {geometric_mean(leads.values()):.2f}x as fast as the best FUSE peer of"
            f" each row (geometric mean of {len(leads)} rows). Behind on: {behind or 'none'}."
        )
