"""The work that is timed through each peer. Each prints or leaves proof that it was done."""

import shlex
from pathlib import Path
from statistics import median

from . import trees
from .compare import Comparison, Job, Step, cold_and_warm
from .peers import FUSE_RIVALS
from .profile import Profile

FIND = r"find . -name .git -prune -o -printf '%s %m %p\n' | wc -lc"
RG = "rg --no-ignore --count needle . | sort | cksum || [ $? = 1 ]"
# Without the option, a peer with inode numbers of its own would spoil the index for the next.
STATUS = "git --no-optional-locks status --porcelain"
# fuse-overlayfs marks new directories with files of its own.
CONTENT = r"find . -type f ! -name '.wh.*' -printf '%s %p\n' | sort | cksum"


def reading(script, *targets):
    return lambda site, name: cold_and_warm(name, trees.source(site), script, targets)


def tar_create(site, name):
    tree = trees.source(site)
    script = f"tar c --exclude .git ./{shlex.quote(trees.largest_part(site, tree))} | wc -c"
    return cold_and_warm(name, tree, script, ("2.6", "1.7"))


def tar_extract(site, name):
    extract = f"mkdir out; tar xf {shlex.quote(str(trees.archive(site)))} --no-same-owner -C out"
    steps = [Step(name, extract, "2.6", CONTENT), Step("rm -rf", "rm -rf out", "1.7", CONTENT)]
    return Job(trees.empty(site), steps, after="rm -rf out")


def read_large(site, name):
    script = (
        "dd if=large.txt of=/dev/null bs=1M 2>&1 | grep -o '^[0-9]* bytes'; tail -c 99 large.txt"
    )
    return cold_and_warm(name, trees.large_file(site, 512), script, ("4.0", "1.3"))


TABLE = {
    "find": reading(FIND, "3.0", "1.2"),
    "rg": reading(RG, "4.5", "2.5"),
    "tar-c": tar_create,
    "git-status": reading(STATUS, "4.0", "1.2"),
    "tar-x": tar_extract,
    "read": read_large,
}


def random_io(site, arguments):
    site.run(["cc", "-O2", "-o", "random_io", Path(__file__).with_name("random_io.c")], site.data)
    return f'"$DATA/random_io" {arguments} {site.scaled(30_000)}'


def random_reads(site, name):
    return cold_and_warm(name, trees.large_file(site, 256), random_io(site, "read large.txt"))


def random_writes(site, name):
    step = Step(name, random_io(site, "write copy"), check="cksum copy")
    return Job(trees.large_file(site, 256), [step], before="cp large.txt copy", after="rm -f copy")


def parallel_readers(site, name):
    script = "find . -name .git -prune -o -type f -print0 | xargs -0 -P8 -n200 cat | wc -c"
    return cold_and_warm(name, trees.source(site), script)


def parallel_writers(site, name):
    client = f"mkdir -p out/$0; for n in {{1..{site.scaled(1000)}}}; do echo $n > out/$0/$n; done"
    step = Step(name, f"seq 8 | xargs -P8 -n1 bash -ec '{client}'", check=CONTENT)
    return Job(trees.empty(site), [step], after="rm -rf out")


IO = {
    "random-read": random_reads,
    "random-write": random_writes,
    "parallel-read": parallel_readers,
    "parallel-write": parallel_writers,
}

CARGO = "cargo build --offline --quiet -j2"
# cargo's fingerprints hold paths, so the mount point and the tree each keep a build.
CARGO_KEPT = "cargo build --offline --target-dir built/${PWD##*/}"
MAKE = "make -s -j2"
CLONED = "git -C clone ls-files | wc -l; git -C clone status --porcelain --untracked-files=no"


def one_step(tree, script, target="", check="", **job):
    return lambda site, name: Job(tree(site), [Step(name, script, target, check)], **job)


def project(name):
    return lambda site: trees.project(site, name)


BUILDS = {
    "cargo-clean": one_step(
        project("rust"), CARGO, "1.10", "target/debug/sample", after="rm -rf target"
    ),
    "cargo-no-op": one_step(
        project("rust"), f"{CARGO_KEPT} -v 2>&1 | grep -c Fresh", "1.5", earlier=CARGO_KEPT
    ),
    "make-clean": one_step(trees.c_project, MAKE, "1.10", "./main", after="rm -f main *.o *.d"),
    "make-no-op": one_step(trees.c_project, "make", "1.5", before=MAKE),
    "npm-ci": one_step(
        project("node"),
        "cd install; npm ci --offline --cache ../.npm --ignore-scripts --loglevel error >/dev/null",
        check=f"cd install/node_modules; {CONTENT}",
        before="mkdir install; cp package*.json install",
        after="rm -rf install",
    ),
    "node-start": one_step(
        project("node"), """node -p 'require("eslint"), Object.keys(require.cache).length'""", "1.5"
    ),
    "python-start": one_step(
        project("python"),
        "PYTHONPATH=site-packages python3 -c 'import sympy, sys; print(len(sys.modules))'",
        "1.5",
    ),
    "git-clone": one_step(
        trees.source, "git clone -q --no-hardlinks . clone", check=CLONED, after="rm -rf clone"
    ),
    "git-checkout": one_step(
        trees.source,
        "git -C clone checkout -q main",
        check=CLONED,
        before="git clone -q --no-checkout --no-hardlinks . clone",
        after="rm -rf clone",
    ),
}

SIZES = [1_000, 15_000, 150_000]


def at_size(entries, script):
    return lambda site, name: cold_and_warm(name, trees.of_entries(site, entries), script)


SCALING = {
    f"{name} {entries:,}": at_size(entries, script)
    for name, script in [("find", FIND), ("rg", RG), ("git-status", STATUS)]
    for entries in SIZES
}


def print_growth(times, names):
    small, large = (f" {entries:,}," for entries in SIZES[1:])
    for row, before in times.items():
        after = times.get(row.replace(small, large))
        if small in row and after:
            both = [name for name in names if name in before and name in after]
            growth = ", ".join(
                f"{name} {median(after[name]) / median(before[name]):.1f}x" for name in both
            )
            print(f"\nTen times the tree, {row.replace(small, ',')} (target 11x): {growth}", end="")
    print()


SECTIONS = {
    "table": Comparison(
        "Everyday tools, as multiples of the bare directory",
        ["bare", "mount", "run", "mount-fixed", *FUSE_RIVALS],
        TABLE,
    ),
    "io": Comparison(
        "Small random reads and writes, and parallel clients",
        ["bare", "mount", "run", "mount-fixed", *FUSE_RIVALS],
        IO,
    ),
    "builds": Comparison(
        "Real work, each time in a new session",
        ["bare", "run", "run-fixed", "mount", "bindfs", "bubblewrap"],
        BUILDS,
    ),
    "rules": Comparison(
        "The cost of rules, as multiples of none (target 1.05)",
        ["mount-0", "mount", "mount-1000"],
        TABLE,
        has_targets=False,
    ),
    "scaling": Comparison("Trees of three sizes", ["bare", "mount", "run"], SCALING, print_growth),
    "profile": Profile(
        "Requests and CPU milliseconds of the table and the builds, as root",
        ["bare", "run"],
        TABLE | BUILDS,
    ),
}
