"""A pytest plugin, which fits the end-to-end tests to the kernel of the virtual machine."""

import platform
from typing import Iterator
from unittest import mock

import pytest

VERSION = tuple(int(part) for part in platform.release().split(".")[:2])
# The engines that apilb can use on this kernel, with the one that it prefers first.
ENGINES = ("io_uring", "epoll") if VERSION >= (5, 18) else ("epoll",)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if "io_uring" not in ENGINES:
        items[:] = [item for item in items if "io_uring" not in item.name]


@pytest.fixture(autouse=True)
def engines_of_this_kernel() -> Iterator[None]:
    """The tests take any io_uring for a usable one, but apilb refuses that of an old kernel."""
    with mock.patch("rig.needs.ENGINES", ENGINES):
        yield
