"""With CI=true, no test can be skipped without failing the run."""

import os
import shutil
import sys

import pytest

from rig.apilb import ROOT
from rig.process import run

SKIPS = {
    "needs": "def test(): needs.unavailable('no moon')",
    "call": "def test(): pytest.skip('no moon')",
    "mark": "@pytest.mark.skipif(True, reason='no moon')\ndef test(): assert False",
    "fixture": "@pytest.fixture\ndef moon(): pytest.skip('no moon')\ndef test(moon): assert False",
    "xfail": "@pytest.mark.xfail(reason='no moon')\ndef test(): assert False",
    "module": "pytest.importorskip('moon', reason='no moon')",
}
FROM_PYTEST = '<skipped message="{}"/>'
FROM_CTEST = ('<skipped message="SKIP_REGULAR_EXPRESSION_MATCHED"/>'
              "<system-out>a_test.cc:1: Skipped\n{}\n</system-out>")


@pytest.mark.parametrize("ci", ["true", ""])
@pytest.mark.parametrize("kind", SKIPS)
def test_pytest_fails_a_skip_only_in_ci(tmp_path, kind, ci):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_skip.py").write_text(f"import pytest\nfrom rig import needs\n{SKIPS[kind]}\n")
    (tmp_path / "test_other.py").write_text("def test(): assert True\n")
    result = run(sys.executable, "-m", "pytest", "-ra", cwd=tmp_path, check=False,
                 env={**os.environ, "CI": ci, "PYTHONPATH": str(ROOT / "tests")})
    assert "no moon" in result.stdout
    assert (result.returncode != 0) == bool(ci), result.stdout


@pytest.mark.parametrize("form", [FROM_PYTEST, FROM_CTEST], ids=["pytest", "ctest"])
@pytest.mark.parametrize("reason, ci, status", [
    ("no moon", "true", 1), ("no moon", "", 0), ("fake sockets have no copies", "true", 0)])
def test_the_summary_fails_a_skip_only_in_ci(tmp_path, form, reason, ci, status):
    (tmp_path / "stages").write_text("unit 0 1\n")
    (tmp_path / "unit.times").write_text("0m0.1s 0m0.1s\n")
    (tmp_path / "unit.xml").write_text(
        f"<testsuite><testcase>{form.format(reason)}</testcase></testsuite>")
    result = run(sys.executable, ROOT / "tools/scripts/summary.py", tmp_path, check=False,
                 env={**os.environ, "CI": ci})
    assert f"skipped 1: {reason}" in result.stdout
    assert result.returncode == status
