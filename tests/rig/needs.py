"""What a test needs from the machine. A lack is a skip that says why, but a failure in CI."""

import ctypes
import functools
import os
import shutil
import warnings
from typing import NoReturn, Optional

import pytest

from rig.apilb import ENGINES
from rig.namespace import Namespace, is_real_root

IO_URING_SETUP = 425  # On every architecture.


def unavailable(reason: str) -> NoReturn:
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require(*tools: str) -> None:
    missing = [tool for tool in tools if not shutil.which(tool)]
    if missing:
        unavailable(f"{', '.join(missing)} not on PATH; tools/setup installs what the tests need")


def require_root() -> None:
    if not is_real_root():
        unavailable("needs root")


def require_namespaces() -> None:
    require("ip", "nft")
    try:
        Namespace().close()
    except OSError as error:
        unavailable(f"cannot make a network namespace ({error.strerror}); run as root")


def require_io_uring() -> None:
    if refusal := _io_uring_refusal():
        unavailable(f"io_uring is forbidden here: {refusal}")


def usable_engines() -> tuple[str, ...]:
    """For a test that runs the engines side by side, and is still worth running with one."""
    if _io_uring_refusal() and os.environ.get("CI") != "true":
        warnings.warn(f"only epoll is tested; io_uring is forbidden here: {_io_uring_refusal()}")
        return ("epoll",)
    require_io_uring()
    return ENGINES


@functools.cache
def _io_uring_refusal() -> Optional[str]:
    parameters = ctypes.create_string_buffer(120)
    ring = ctypes.CDLL(None, use_errno=True).syscall(IO_URING_SETUP, 1, parameters)
    if ring < 0:
        return os.strerror(ctypes.get_errno())
    os.close(ring)
    return None
