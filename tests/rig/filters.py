"""Runs programs under seccomp filters."""

import importlib.util
import sys
from pathlib import Path

from rig import needs
from rig.process import Argument


def forbidding(penalty: str, calls: str) -> list[Argument]:
    """A command to put in front of another. deny_calls.py explains the two arguments."""
    if not importlib.util.find_spec("seccomp"):
        needs.unavailable("python3-seccomp is not installed; tools/setup installs it")
    return [sys.executable, "-I", Path(__file__).with_name("deny_calls.py"), penalty, calls]
