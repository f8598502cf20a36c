#!/usr/bin/env python3
"""`hold COMMAND...` runs COMMAND with a canary in a new session keyring; `read` prints it."""
import ctypes, os, platform, sys

ADD_KEY, KEYCTL = (248, 250) if platform.machine() == "x86_64" else (217, 219)
JOIN, READ, SESSION = 1, 11, -3
call = ctypes.CDLL(None).syscall

if sys.argv[1] == "hold":
    assert call(KEYCTL, JOIN, None) > 0
    key = call(ADD_KEY, b"user", b"test", b"CANARY", 6, SESSION)
    assert key > 0
    os.execvpe(sys.argv[2], sys.argv[2:], {**os.environ, "KEY": str(key)})
else:
    content = ctypes.create_string_buffer(64)
    call(KEYCTL, READ, int(os.environ["KEY"]), content, 64)
    print(content.value.decode())
