"""Measures axisfs against the bare directory and against its peers.

Peers take turns within each round. "Cold" is a new mount or sandbox over a warm
host cache. What a peer prints and leaves on disk must match the bare directory,
or its figure is withheld. Peers are installed, and trees made, on first use.
"""

import argparse
import os
import platform
import sys
from pathlib import Path

from . import install, peers, probes, workloads
from .site import REPOSITORY, Failure, Site

SECTIONS = {**workloads.SECTIONS, **probes.SECTIONS}


def parse_arguments():
    def words(text):
        return text.split(",")

    def path(text):
        return Path(text).resolve()

    sections = "\n".join(f"  {name:9} {section.title}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"sections:\n{sections}\n\npeers:\n{peers.describe()}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", default=["table"], help="or all (default: table)")
    add(
        "--peers",
        type=words,
        help="in place of the section's own; one of axisfs is always measured",
    )
    add("--rows", type=words, help="only the rows whose names start with one of these")
    add("--rounds", type=int, default=3, help="default: 3")
    add("--binary", type=path, help="the axisfs to measure (default: a release build)")
    add("--baseline", type=path, help="a second axisfs, for the peers mount-old and run-old")
    add("--tree", type=path, help="measure on a copy of this tree, not on a generated one")
    add("--seed", type=int, default=1, help="of the generated trees")
    add("--scale", type=float, default=1, help="multiplies all sizes; 0.05 is a quick check")
    add("--dir", type=path, help="where trees are kept (default: /var/tmp/axisfs-bench-UID)")
    add(
        "--tools",
        type=path,
        default=Path.home() / ".cache/axisfs-bench",
        help="where peers are kept",
    )
    add("--as-user", action="store_true", help="as root, measure as an ordinary user")
    add("--installed", type=path, metavar="SYSROOT", help=argparse.SUPPRESS)
    options = parser.parse_args()

    if options.sections == ["all"]:
        options.sections = list(SECTIONS)
    unknown = [name for name in options.sections if name not in SECTIONS]
    unknown += [name for name in options.peers or [] if name not in peers.PEERS]
    if unknown:
        parser.error(f"unknown section or peer: {', '.join(unknown)}")
    if options.rounds < 1 or options.scale <= 0:
        parser.error("--rounds and --scale must be positive")
    if not options.baseline and any(name.endswith("-old") for name in options.peers or []):
        parser.error("mount-old and run-old need --baseline")
    return options


def peers_of(section, options):
    """The section's reference first, then the others in the order of their columns."""
    names = list(options.peers or section.peers)
    if not any(peers.PEERS[name].is_axisfs for name in names):
        names.insert(0, next(name for name in section.peers if peers.PEERS[name].is_axisfs))
    if options.baseline and not options.peers:
        names += [f"{name}-old" for name in ("mount", "run") if name in names]
    if not options.peers and (os.geteuid() != 0 or options.as_user):
        names = [name for name in names if name not in peers.FOR_ROOT]
    return list(dict.fromkeys(section.peers[:1] + names))


def become_user(options, sysroot):
    given = [options.binary.parent, options.baseline and options.baseline.parent, options.tree]
    exposed = [word for path in [options.tools, *given] if path for word in ("--expose", path)]
    arguments = [word for word in sys.argv[1:] if word != "--as-user"]
    arguments += ["--binary", options.binary, "--tools", options.tools, "--installed", sysroot]
    script = REPOSITORY / "scripts/as-user"
    os.execv(script, [script, *exposed, REPOSITORY / "scripts/bench", *arguments])


def measure(options):
    plan = [(SECTIONS[name], peers_of(SECTIONS[name], options)) for name in options.sections]
    sysroot = options.installed
    if not sysroot:
        sysroot = install.sysroot()
        install.install(
            options.tools, {*options.sections, *(n for _, names in plan for n in names)}
        )
        options.binary = options.binary or install.build_axisfs()
    if options.as_user:
        become_user(options, sysroot)

    site = Site(options, sysroot)
    user = "root" if os.geteuid() == 0 else "an ordinary user"
    filesystem = site.sh("findmnt -n -o FSTYPE -T .", site.dir).strip()
    print(f"Linux {platform.release()}, {os.cpu_count()} cores, {filesystem}, as {user}.")
    print(f"Rounds: {options.rounds}. Medians ± half the range. Load {os.getloadavg()[0]:.1f}.")
    sound = True
    for section, names in plan:
        print(f"\n## {section.title}\n", flush=True)
        sound &= section.measure(site, names)
    return 0 if sound else 1


def main():
    try:
        return measure(parse_arguments())
    except Failure as failure:
        return f"bench: {failure}"
    except KeyboardInterrupt:
        return 130
