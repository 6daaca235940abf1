"""Programs that were written for the release's library build and run with today's."""

import re
import subprocess
from pathlib import Path

import pytest

from rig.client import get
from rig.process import Process, run
from upgrade.release import RELEASE, SOURCE, TODAY

CONSUMER = Path(__file__).parent / "consumer"
# Words of the headers that declare nothing.
KEYWORDS = {"class", "enum", "explicit", "inline", "public", "static", "struct"}


def build_against(build, source, folder):
    """Returns the folder of the program."""
    run("cmake", "--install", build, "--component", "library", "--prefix", folder / "prefix")
    run("cmake", "-S", source, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={folder}/prefix",
        timeout=300)
    assert f"apilb_DIR:PATH={folder}/prefix/" in (folder / "build/CMakeCache.txt").read_text()
    run("cmake", "--build", folder / "build", timeout=600)
    return folder / "build"


def words_in(code):
    return set(re.findall(r"\b[A-Za-z]\w*", re.sub(r'//.*|#.*|"[^"\n]*"', "", code)))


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
def test_a_program_that_uses_everything_public_runs(tmp_path, build):
    program = build_against(build, CONSUMER, tmp_path) / "consumer"
    assert run(program, cwd=tmp_path).stdout == "ok\n"


@pytest.mark.parametrize("header", ["options.h", "server.h", "status.h"])
def test_that_program_names_all_that_the_release_declares(header):
    code = re.sub(r"//.*", "", (SOURCE / "control" / header).read_text())
    # Leaves out parameters, private members and the bodies of inline functions.
    code = re.sub(r"\([^;]*\)|private:[^}]*|\{ return [^}]*\}", "", code)
    declared = words_in(code) - KEYWORDS
    assert declared
    assert declared - words_in((CONSUMER / "consumer.cc").read_text()) == set()
