#!/usr/bin/env python3
"""Runs a command as on a kernel that has no Landlock."""
import ctypes, os, struct, sys

LOAD, JUMP_IF, RETURN, ENOSYS, ALLOW, CREATE_RULESET = 0x20, 0x15, 6, 0x50026, 0x7FFF0000, 444
steps = [(LOAD, 0, 0, 0), (JUMP_IF, 0, 1, CREATE_RULESET), (RETURN, 0, 0, ENOSYS), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0
assert prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
