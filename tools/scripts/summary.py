"""Sums up the stages that run_stages in script.sh has run.

Exits 1 if any failed. With CI=true, a stage that skipped a test has failed.
"""

import collections
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

# Reasons for skipping a case of a parameterised test that no machine could run.
NOT_APPLICABLE = {"fake sockets have no copies"}


def cpu_seconds(times: Path) -> float:
    """Adds up the output of the shell's `times`."""
    parts = re.findall(r"(\d+)m(\d+)[.,](\d+)s", times.read_text())
    return sum(60 * int(minutes) + float(f"{whole}.{part}") for minutes, whole, part in parts)


def skip_reason(case: ElementTree.Element, skipped: ElementTree.Element) -> str:
    """pytest gives the reason as a message; CTest leaves it in GoogleTest's output."""
    said = re.search(r": Skipped\n(.+)", case.findtext("system-out", ""))
    return said[1] if said else skipped.get("message", "no reason given")


def read_report(report: Path) -> tuple[collections.Counter[str], collections.Counter[str]]:
    """Returns the number of tests by outcome, and of skipped tests by reason."""
    outcomes: collections.Counter[str] = collections.Counter()
    reasons: collections.Counter[str] = collections.Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        if (skipped := case.find("skipped")) is not None:
            outcomes["skipped"] += 1
            reasons[skip_reason(case, skipped)] += 1
        elif case.find("failure") is not None or case.find("error") is not None:
            outcomes["failed"] += 1
        else:
            outcomes["passed"] += 1
    return outcomes, reasons


def counts(outcomes: collections.Counter[str]) -> str:
    return ", ".join(f"{outcomes[name]} {name}" for name in ("passed", "failed", "skipped"))


def main(reports: Path) -> int:
    total: collections.Counter[str] = collections.Counter()
    failed = []
    print(f"\n{'stage':<12}{'result':<8}{'wall':>7}{'CPU':>7}  tests")
    for line in (reports / "stages").read_text().splitlines():
        stage, status, seconds = line.split()
        outcomes, reasons = read_report(reports / f"{stage}.xml")
        total += outcomes
        forbidden = reasons.keys() - NOT_APPLICABLE if os.environ.get("CI") == "true" else set()
        if status != "0" or forbidden:
            failed.append(stage)
        result = "FAILED" if stage in failed else "ok"
        cpu = cpu_seconds(reports / f"{stage}.times")
        tests = counts(outcomes) if outcomes else ""
        print(f"{stage:<12}{result:<8}{seconds:>5} s{cpu:>5.0f} s  {tests}".rstrip())
        for reason, count in reasons.items():
            print(f"  skipped {count}: {reason}")
        if forbidden:
            print("  nothing may be skipped when CI=true")
    if total:
        print(counts(total))
    if failed:
        print("Failed stages:", " ".join(failed))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
