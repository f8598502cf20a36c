#!/usr/bin/env python3
"""`watch COMMAND...` runs COMMAND on a new terminal and prints the input that it left queued there;
`push` tries to queue some."""
import ctypes, fcntl, os, select, subprocess, sys, termios

if sys.argv[1] == "watch":
    master, terminal = os.openpty()
    take = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    subprocess.run(sys.argv[2:], stdin=terminal, start_new_session=True, preexec_fn=take, check=True)
    if select.select([terminal], [], [], 0)[0]:
        print(os.read(terminal, 99).decode())
else:
    ioctl = ctypes.CDLL(None).ioctl
    # The kernel ignores the upper half of the request, so a filter must too.
    for request in termios.TIOCSTI, termios.TIOCSTI | 1 << 32:
        for byte in b"CANARY\n":
            ioctl(0, ctypes.c_ulong(request), bytes([byte]))
