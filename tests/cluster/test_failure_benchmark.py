"""bench/failures/run, on one fault of each table."""

import os

import pytest

from rig.apilb import BUILD, ROOT
from rig.cluster import TOOLS
from rig.needs import require, require_namespaces, require_root
from rig.process import run


def measure(fault):
    require(*TOOLS, "haproxy", "nginx")
    require_namespaces()
    output = run(ROOT / "bench/failures/run", f"--fault={fault}", timeout=400,
                 env={**os.environ, "APILB_BUILD_DIR": str(BUILD)}).stdout
    head, _, row = (line.strip("| ").split(" | ") for line in output.splitlines()[-3:])
    return dict(zip(head, row))


@pytest.mark.slow
def test_it_prints_a_row_that_tells_the_balancers_apart():
    cells = measure("sigterm")
    assert cells["apilb"] == "0 / 0"
    assert cells["HAProxy, tuned"].endswith("/ 3")


@pytest.mark.slow
def test_it_prints_a_row_for_a_fault_that_probes_miss():
    cells = measure("expired")
    failed = {name: float(cell.partition("%")[0]) for name, cell in cells.items() if "%" in cell}
    assert failed["apilb"] < 10
    assert failed["HAProxy, kubeadm's"] == pytest.approx(100 / 3, abs=2)
    assert failed["nginx"] > 50


@pytest.mark.slow
def test_it_prints_a_row_for_a_fault_of_a_virtual_ip():
    require("keepalived", "curl")
    require_root()
    cells = measure("no-vrrp")
    assert cells["apilb"].startswith("0 / ") and cells["apilb"].endswith(" / 0 cut")
    assert cells["keepalived with HAProxy"].endswith("; 3 holders")
