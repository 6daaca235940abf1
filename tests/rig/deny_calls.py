"""Runs a command under a seccomp filter that forbids system calls, as container runtimes do.

Usage: deny_calls.py ERRNO|KILL SYSCALL,... COMMAND...

A call may be followed by conditions on its arguments, which count from 0. For example,
setsockopt:1=6:2=10 forbids only the option 10 at the level 6.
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
        name, *conditions = call.split(":")
        pairs = [map(int, condition.split("=")) for condition in conditions]
        rules.add_rule(action, name,
                       *(seccomp.Arg(index, seccomp.EQ, value) for index, value in pairs))
    rules.load()
    os.execv(command[0], command)
