"""Runs a command under a seccomp filter that forbids system calls, as container runtimes do.

Usage: deny_calls.py ERRNO|KILL SYSCALL,... COMMAND...
"""

import errno
import os
import sys

import seccomp  # type: ignore[import]

if __name__ == "__main__":
    penalty, calls, *command = sys.argv[1:]
    action = seccomp.KILL_PROCESS if penalty == "KILL" else seccomp.ERRNO(getattr(errno, penalty))
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    for call in calls.split(","):
        rules.add_rule(action, call)
    rules.load()
    os.execv(command[0], command)
