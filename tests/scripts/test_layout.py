"""`tools/lint layout`, on a small tree that keeps the rules until one file is added."""

import shutil

import pytest

from rig import needs
from rig.apilb import ROOT
from rig.process import run

TIDY_TREE = {
    "dataplane/base/a.h": '#include <vector>\n#include "absl/status/status.h"',
    "healthcheck/probe/a.h": '#include "dataplane/base/a.h"',
    "control/server.h": '#include "healthcheck/probe/a.h"',
    "control/base/a.h": '#include "control/server.h"',
    "control/api/a.h": '#include "control/base/a.h"\n// #include "control/runtime/a.h"',
    "control/runtime/a.h": '#include "control/api/a.h"\n#include "control/runtime/b.h"',
    "tools/cli/a.h": '#include "control/runtime/a.h"',
    "tools/apilb/a.h": '#include "tools/cli/a.h"',
    "tools/apilbctl/a.h": '#include "tools/cli/a.h"',
    "examples/embed/a.cc": '#include "control/server.h"',
    "tests/control/api/a.cc": '#include "tools/apilb/a.h"',
    "tests/control/samples/a.json": "{}",
    "tests/e2e/a.py": "import bench.report.a",
    "tests/rig/a.py": "import os\nfrom rig import b",
    "bench/__main__.py": "from bench.report import a",
    "bench/cost/a.py": "from rig.a import b\nfrom . import c",
    "bench/failures/a.py": "from bench import cost, report",
}


@pytest.fixture
def lint(tmp_path):
    needs.require("git")
    shutil.copytree(ROOT / "tools/scripts", tmp_path / "tools/scripts")
    shutil.copy(ROOT / "tools/lint", tmp_path / "tools")
    run("git", "init", "--quiet", tmp_path)

    def with_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        return run(tmp_path / "tools/lint", "layout", check=False)
    return with_files


def test_a_tree_that_keeps_the_rules_passes(lint):
    result = lint(TIDY_TREE)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("file, text, cause", [
    ("dataplane/base/x.cc", '#include "healthcheck/probe/a.h"', "may not include healthcheck/"),
    ("dataplane/base/x.cc", "# include <healthcheck/probe/a.h>", "may not include healthcheck/"),
    ("dataplane/kernel/x.cc", '#include "dataplane/worker/a.h"', "may not include dataplane/"),
    ("dataplane/x.cc", "", "not among the folders"),
    ("tests/dataplane/other/x.cc", "", "no dataplane/other"),
    ("control/x.h", '#include "control/base/a.h"', "may not include control/base/a.h"),
    ("control/api/x.h", '#include "../runtime/a.h"', "may not include control/runtime/a.h"),
    ("tools/cli/x.h", '#include "tools/apilb/a.h"', "may not include tools/apilb/a.h"),
    ("tools/apilb/x.h", '#include "tools/apilbctl/a.h"', "may not include tools/apilbctl/a.h"),
    ("tools/apilbctl/x.h", '#include "tools/apilb/a.h"', "may not include tools/apilb/a.h"),
    ("tools/apilb/x.h", '#include "tests/fake/a.h"', "may not include tests/fake/a.h"),
    ("control/base/x.h", '#include "bench/generator/a.h"', "may not include bench/generator/a.h"),
    ("examples/embed/x.cc", '#include "dataplane/base/a.h"', "not public"),
    ("control/x.cc", "", "only headers"),
    ("control/api/deeper/x.h", "", "not among the folders"),
    ("elsewhere/x.cc", "", "not among the folders"),
    ("bench/other/x.py", "", "not among the packages"),
    ("bench/cost/x.py", "from bench import failures", "may not import bench.failures"),
    ("bench/cost/x.py", "from ..report import a", "may not import bench.report.a"),
    ("bench/report/x.py", "def f():\n    import e2e.a", "may not import e2e.a"),
    ("tests/rig/x.py", "import bench.cost.a", "may not import bench.cost.a"),
    ("tests/control/other/x.cc", "", "no control/other"),
])
def test_a_violation_fails_and_is_named(lint, file, text, cause):
    result = lint(TIDY_TREE | {file: text})
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert line.startswith(f"{file}:") and cause in line


def test_a_folder_has_at_most_thirty_files(lint):
    assert lint(TIDY_TREE | {f"docs/{number}.md": "" for number in range(30)}).returncode == 0
    assert lint({"docs/one-more.md": ""}).stderr.startswith("docs: it has 31 files")
