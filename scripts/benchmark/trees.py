"""The workspaces to measure on. Each is made once and kept."""

import functools
import hashlib
import math
import os
import random
import shlex
import shutil
import string
import sys

# Older than the index, so that git trusts it.
LONG_AGO = (1_700_000_000, 1_700_000_000)
EXTENSIONS = ["c", "h", "rs", "py", "js", "ts", "json", "md", "txt", "toml"]

# A low threshold makes git write one pack, as a clone has, and not a file for each object.
COMMIT = """
git init -q -b main
git -c core.bigFileThreshold=1 -c pack.compression=1 add -A
git -c user.name=bench -c user.email=bench@example.invalid -c gc.auto=0 commit -qm tree
"""


def kept(site, name, fill):
    """The tree `name`, which `fill` makes if it is not there."""
    trees = site.subdirectory("trees")
    if not (trees / name).exists():
        print(f"Making the tree {name}", file=sys.stderr)
        partial = trees / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        fill(partial)
        site.sh("sync -f .", partial)
        partial.rename(trees / name)
    return trees / name


def word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 10)))


@functools.cache
def text():
    """A few megabytes of lines. Some hold the word "needle"."""
    rng = random.Random(0)
    words = [word(rng) for _ in range(5000)] + ["needle"]
    lines = (" ".join(rng.choices(words, k=rng.randint(1, 10))) for _ in range(120_000))
    return "\n".join(lines).encode() + b"\n"


def generate(root, entries, median_size, seed):
    """Sizes are log-normal and a few directories are crowded, as in source trees."""
    rng = random.Random(seed)
    tops = [[root / name] for name in ("src", "tests", "vendor", "docs")]
    for (top,) in tops:
        top.mkdir()
    for number in range(entries - len(tops)):
        (directories,) = rng.choices(tops, weights=[57, 18, 18, 7])
        name = f"{word(rng)}{number}"
        if rng.random() < 0.11:
            directories.append(rng.choice(directories) / name)
            directories[-1].mkdir()
            continue
        parent = directories[int(len(directories) * rng.random() ** 1.5)]
        size = min(int(rng.lognormvariate(math.log(median_size), 1.65)), len(text()))
        start = rng.randint(0, len(text()) - size)
        path = parent / f"{name}.{rng.choice(EXTENSIONS)}"
        path.write_bytes(text()[start : start + size])
        os.utime(path, LONG_AGO)


def generated(site, entries, median_size):
    entries, seed = site.scaled(entries), site.options.seed

    def fill(root):
        generate(root, entries, median_size, seed)
        commit(site, root)

    return kept(site, f"source-{entries}-{median_size}-{seed}", fill)


def commit(site, root):
    """Leaves git something to report, and the sandboxes something to hide."""
    (root / "edited.txt").write_text("committed\n")
    site.sh(COMMIT, root)
    (root / "edited.txt").write_text("edited\n")
    (root / "canary.pem").write_text("canary\n")


def source(site):
    """A git checkout of about 15,500 entries and 220 MB, or the tree that the user gave."""
    given = site.options.tree
    if not given:
        return generated(site, 15_500, 4096)

    def fill(root):
        site.sh(
            f"tar c -C {shlex.quote(str(given))} --exclude .git . | tar x --no-same-owner", root
        )
        commit(site, root)

    return kept(site, f"copy-{hashlib.sha256(bytes(given)).hexdigest()[:12]}", fill)


def of_entries(site, entries):
    """A checkout of small files, for where the number of entries matters."""
    return generated(site, entries, 256)


def count(site, tree):
    return int(site.sh("find . -mindepth 1 -printf x | wc -c", tree))


def largest_part(site, tree):
    """The name of the top-level directory with the most entries."""
    parts = [part for part in tree.iterdir() if part.is_dir() and part.name != ".git"]
    return max(parts, key=lambda part: count(site, part)).name if parts else "."


def archive(site):
    """The largest part of the source tree, as a tar file outside every workspace."""
    tree = source(site)
    path = site.data / f"{tree.name}.tar"
    if not path.exists():
        part = tree / largest_part(site, tree)
        site.run(["tar", "cf", "partial.tar", "--exclude", ".git", "-C", part, "."], site.data)
        (site.data / "partial.tar").rename(path)
    return path


def empty(site):
    return kept(site, "empty", lambda root: None)


def large_file(site, mebibytes):
    """Holds `large.txt`, and `small.txt` with its first lines."""
    size = site.scaled(mebibytes) << 20

    def fill(root):
        (root / "small.txt").write_bytes(text()[:100_000])
        with open(root / "large.txt", "wb") as file:
            while file.tell() < size:
                file.write(text()[: size - file.tell()])

    return kept(site, f"file-{size}", fill)


def project(site, name):
    """A copy of a project that `install` fetched."""
    fetched = f"{site.options.tools / name}/."
    return kept(
        site,
        name,
        lambda root: site.run(["cp", "-dR", "--preserve=timestamps", fetched, "."], root),
    )


def c_project(site):
    """Many short files that each include a dozen of the project's headers."""
    units = site.scaled(200)

    def fill(root):
        rng = random.Random(0)
        (root / "include").mkdir()
        for unit in range(units):
            (root / f"include/u{unit}.h").write_text(f"#include <stdlib.h>\nint u{unit}(int);\n")
            lines = [f'#include "u{rng.randrange(units)}.h"' for _ in range(12)]
            steps = "".join(
                f" if (x % {rng.randint(2, 99)}) x = abs(x / 2 + {n});" for n in range(40)
            )
            lines.append(f"int u{unit}(int x) {{{steps} return x; }}\n")
            (root / f"u{unit}.c").write_text("\n".join(lines))
        (root / "main.c").write_text(
            '#include <stdio.h>\n#include "u0.h"\nint main(void) { printf("%d\\n", u0(7)); }\n'
        )
        (root / "Makefile").write_text(
            "CFLAGS = -O1 -Iinclude -MMD\n"
            "main: $(patsubst %.c,%.o,$(wildcard *.c))\n"
            "-include $(wildcard *.d)\n"
        )

    return kept(site, f"c-{units}", fill)
