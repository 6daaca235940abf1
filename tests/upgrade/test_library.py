"""Programs that were written for the release's library build and run with today's."""

import re
import subprocess
from pathlib import Path

import pytest

from rig.client import get
from rig.process import Process, run
from upgrade.release import RELEASE, SOURCE, TODAY

CONSUMER = Path(__file__).parent / "consumer"
# These flags belong to the program apilb, and have no member in Options.
PROGRAM_FLAGS = {"config", "temporary", "check-config", "add-routes", "version", "help"}


def build_against(build, source, folder):
    """Returns the folder of the program."""
    run("cmake", "--install", build, "--component", "library", "--prefix", folder / "prefix")
    run("cmake", "-S", source, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={folder}/prefix",
        timeout=300)
    assert f"apilb_DIR:PATH={folder}/prefix/" in (folder / "build/CMakeCache.txt").read_text()
    run("cmake", "--build", folder / "build", timeout=600)
    return folder / "build"


def test_the_releases_example_balances(tmp_path, start_stand_in, own):
    program = build_against(TODAY, SOURCE / "examples/embed", tmp_path) / "embed"
    backend = start_stand_in()
    embed = own(Process([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    print("add", backend.address, file=embed.popen.stdin, flush=True)
    address = embed.popen.stdout.readline().strip()
    assert embed.popen.stdout.readline() == "OK\n"
    assert get(address).server == backend.name
    embed.popen.stdin.close()
    assert embed.wait() == 0


@pytest.mark.parametrize("build", [RELEASE, TODAY], ids=["release", "today"])
def test_a_program_that_uses_all_documented_names_runs(tmp_path, build):
    program = build_against(build, CONSUMER, tmp_path) / "consumer"
    assert run(program, cwd=tmp_path).stdout == "ok\n"


def test_that_program_uses_each_flag_and_method_of_the_releases_manual():
    code = (CONSUMER / "consumer.cc").read_text()
    flags = set(re.findall(r"(?m)^\| `--([\w-]+)", (SOURCE / "docs/flags.md").read_text()))
    row, = re.findall(r"(?m)^\| `control/server.h` \| `Server`(.*)",
                      (SOURCE / "docs/library.md").read_text())
    methods = set(re.findall(r"`(\w+)", row))
    assert flags > PROGRAM_FLAGS and methods
    # The flag --check-rise, for example, is the member check.rise.
    patterns = [flag.replace("-", "[-_.]") + r"\b" for flag in flags - PROGRAM_FLAGS]
    patterns += [rf"\b{method}\(" for method in methods]
    assert [pattern for pattern in patterns if not re.search(pattern, code)] == []
