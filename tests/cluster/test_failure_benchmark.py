"""bench/failures/run, on one fault."""

import os

import pytest

from rig.apilb import BUILD, ROOT
from rig.cluster import TOOLS
from rig.needs import require, require_namespaces
from rig.process import run


@pytest.mark.slow
def test_it_prints_a_row_that_tells_the_balancers_apart():
    require(*TOOLS, "haproxy", "nginx")
    require_namespaces()
    output = run(ROOT / "bench/failures/run", "--fault=sigterm", timeout=400,
                 env={**os.environ, "APILB_BUILD_DIR": str(BUILD)}).stdout
    head, _, row = (line.strip("| ").split(" | ") for line in output.splitlines()[-3:])
    cells = dict(zip(head, row))
    assert cells["apilb"] == "0 / 0"
    assert cells["HAProxy, tuned"].endswith("/ 3")
