"""tools/demo and tools/soak, run against the build under test."""

import os
import re

from rig.apilb import BUILD, ROOT
from rig.needs import require
from rig.process import run

LEAK = r"""
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" int socket(int domain, int type, int protocol) {
  if (strcmp(program_invocation_short_name, "apilb") == 0) {
    static thread_local int calls;
    if (++calls % 10 == 0) syscall(SYS_socket, domain, type, protocol);
    memset(malloc(50'000), 1, 50'000);
  }
  return syscall(SYS_socket, domain, type, protocol);
}
"""


def run_tool(name, *arguments, check=True, **env):
    return run(ROOT / "tools" / name, *arguments, check=check, timeout=240,
               env={**os.environ, "APILB_BUILD_DIR": str(BUILD), **env})


def test_the_demo_survives_a_death_and_uses_the_newcomer():
    output = run_tool("demo").stdout
    before, _, after = (set(re.findall(r"from (cp-\d)", line))
                        for line in output.splitlines() if "Answers" in line)
    assert before == {"cp-1", "cp-2", "cp-3"}
    assert after == {"cp-1", "cp-3", "cp-4"}
    assert "refused" in output
    assert int(re.search(r"(\d+) requests, \d+ failed", output)[1]) >= 100


def test_a_brief_soak_finds_no_growth():
    assert "Nothing grew" in run_tool("soak", "10").stdout


def test_the_soak_finds_planted_leaks(tmp_path):
    require("c++")
    library = tmp_path / "leak.so"
    run("c++", "-shared", "-fPIC", "-xc++", "-", "-o", library, input=LEAK)
    result = run_tool("soak", "1", check=False, LD_PRELOAD=str(library),
                      ASAN_OPTIONS="verify_asan_link_order=0:detect_leaks=0")
    assert result.returncode == 1
    assert "epoll: descriptors grew" in result.stdout
    assert "epoll: memory grew" in result.stdout
