#!/usr/bin/env python3
"""From namespaces of its own, tries each way to take a mount off or climb out of a root, and prints
the file that it is given whenever that can be read."""
import ctypes, os, sys

libc = ctypes.CDLL(None)
NEW_USER, NEW_MOUNTS, DETACH, BIND = 0x10000000, 0x20000, 2, 0x1000
target = sys.argv[1].lstrip("/")


def show(root):
    try:
        print(os.read(os.open(target, os.O_RDONLY, dir_fd=root), 99).decode())
    except OSError:
        pass


def root():
    return os.open("/", os.O_PATH)


def unmount_everything():
    for line in reversed(open("/proc/self/mounts", "rb").readlines()):
        libc.umount2(line.split()[1], DETACH)


assert libc.unshare(NEW_USER | NEW_MOUNTS) == 0
os.makedirs("spot", exist_ok=True)
if libc.mount(b"/", b"spot", None, BIND, None) == 0:
    show(os.open("spot", os.O_PATH))
    libc.umount2(b"spot", DETACH)

# The root of a namespace that no longer exists.
old = root()
assert libc.unshare(NEW_MOUNTS) == 0
show(old)

top = root()
os.chroot("spot")
os.fchdir(top)
for _ in range(64):
    os.chdir("..")
os.chroot(".")
show(root())

unmount_everything()
show(root())
print("tried")
