"""Compares apilb with HAProxy and nginx, and measures how it scales.

Prints Markdown and saves every sample as JSON. docs/performance.md has the method. The exit status
is 1 if a client of apilb failed; a missed target is only reported.
"""

import argparse
import re
import shlex
import shutil
import sys
import time
from functools import partial
from pathlib import Path
from typing import Callable, Sequence

from bench.cost import machine, real, rows, scale
from bench.cost.load import APILB_LOAD
from bench.cost.relays import APILB_ROLES, Contender, apilb_contender, usual_contenders
from bench.cost.results import Results
from bench.cost.trial import Plan
from bench.report import tables
from bench.report.chart import chart
from bench.report.sizing import sizing_sections
from rig import cluster
from rig.apilb import APILB, BUILD, ROOT
from rig.namespace import gain_privilege
from rig.process import run

Row = Callable[[Plan, Results], None]
COMPARISON: dict[str, Row] = {**{row: partial(rows.traffic, row) for row in rows.TRAFFIC},
                              "mixed": rows.mixed, "idle": rows.idle, "rest": rows.rest}
SCALE: dict[str, Row] = {"flat": scale.flat, "evict": scale.evict, "storm": scale.storm,
                         "crash": scale.crash, "workers": scale.workers}
ROWS: dict[str, Row] = {**COMPARISON, **SCALE, "reload": scale.reload, "real": real.real}
ROW_SETS = {"comparison": list(COMPARISON), "scale": list(SCALE), "all": list(ROWS)}


def positive(kind: Callable[[str], float], most: int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) <= most:
            raise argparse.ArgumentTypeError(f"must be above 0 and at most {most}")
        return kind(text)
    return number


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW",
        help=f"comparison ({', '.join(COMPARISON)}), scale ({', '.join(SCALE)}), reload, real, "
             "or all, which is the default")
    add("--relays", metavar="A,B", type=lambda text: text.split(","),
        help=f"some of {', '.join(each.name for each in usual_contenders([]))}")
    add("--rounds", type=positive(int, 100), default=5, help="default 5")
    add("--seconds", type=positive(float, 600), default=2.0,
        help="of a round side by side, which other durations follow; default 2")
    add("--only", choices=["cpu", "turns"], help="only side by side, or only in turns")
    add("--rate", type=positive(int, 10**7), default=0,
        help="offer each relay this many units a second, in place of a closed loop")
    add("--shrink", type=positive(int, 1000), default=1, metavar="N",
        help="divide the numbers of connections by N, to try the command out")
    add("--flags", type=shlex.split, default=[], help="more for every apilb: --flags='--check=tcp'")
    add("--apilb", type=shlex.split, action="append", default=[], metavar="'NAME BINARY [FLAG...]'",
        help="one more apilb to compare; may be repeated")
    add("--perf", type=shlex.split, default=[], metavar="'ARGUMENT...'",
        help="attach perf to the first relay while it is measured: --only=cpu --perf='record -g'")
    add("--json", type=Path, default=BUILD / "bench.json", metavar="FILE",
        help="where the samples go; default bench.json in the build directory")
    add("--from", dest="saved", type=Path, action="append", default=[], metavar="FILE",
        help="start from saved samples, and measure only the rows named; may be repeated")
    add("--update-docs", nargs="?", type=Path, const=ROOT / "docs", metavar="DIRECTORY",
        help="rewrite the tables and the chart in docs/")
    return parser


def choose_rows(names: Sequence[str]) -> list[str]:
    chosen = [row for name in names for row in ROW_SETS.get(name, [name])]
    for row in chosen:
        if row not in ROWS:
            raise ValueError(f"there is no row {row!r}; see --help")
    return list(dict.fromkeys(chosen))


def choose_contenders(arguments: argparse.Namespace) -> list[Contender]:
    known = {each.name: each for each in usual_contenders(arguments.flags)}
    names = arguments.relays or list(known)
    for words in arguments.apilb:
        if len(words) < 2 or words[0] in known or not shutil.which(words[1]):
            raise ValueError(f"--apilb needs a new name and a program, not {shlex.join(words)!r}")
        name, binary, *flags = words
        known[name] = apilb_contender(name, [*flags, *arguments.flags], Path(binary))
        names.append(name)
    for name in names:
        if name not in known:
            raise ValueError(f"there is no relay {name!r}; choose from {', '.join(known)}")
    return [known[name] for name in dict.fromkeys(names)]


def describe_programs(contenders: Sequence[Contender], chosen_rows: Sequence[str]) -> str:
    """Their versions. Raises ValueError if one that is needed is missing."""
    commands = [command for name, command in (("apilb", [str(APILB), "--version"]),
                                              ("haproxy", ["haproxy", "-v"]),
                                              ("nginx", ["nginx", "-v"]))
                if any(each.name.partition("-")[0] == name for each in contenders)]
    needed = [str(APILB_LOAD), "ip", *(command[0] for command in commands),
              *(cluster.TOOLS if "real" in chosen_rows else ())]
    if missing := [program for program in needed if not shutil.which(program)]:
        raise ValueError(f"cannot find {', '.join(missing)}; bench/run installs and builds them")
    outputs = [run(*command) for command in commands]
    versions = [re.findall(r"\d+\.\d+\.\d+", each.stdout + each.stderr)[0] for each in outputs]
    return "".join(f", {Path(command[0]).name} {version}"
                   for command, version in zip(commands, versions))


def describe_departures(arguments: argparse.Namespace) -> str:
    """Whatever makes the figures mean something else than their headings say."""
    cache = BUILD / "CMakeCache.txt"
    debug = cache.exists() and re.search(r"^CMAKE_BUILD_TYPE:\w+=Debug$", cache.read_text(), re.M)
    departures = {"a debug build of apilb": debug,
                  f"connections divided by {arguments.shrink}": arguments.shrink > 1,
                  f"{arguments.rate:,} units offered a second": arguments.rate,
                  shlex.join(arguments.flags): arguments.flags}
    return "".join(f", **with {text}**" for text, holds in departures.items() if holds)


def measure(arguments: argparse.Namespace, chosen_rows: Sequence[str], results: Results) -> None:
    contenders = choose_contenders(arguments)
    gain_privilege()
    machine.raise_descriptor_limit()
    results.setting = (machine.describe() + describe_programs(contenders, chosen_rows)
                       + describe_departures(arguments))
    results.roles.update({each.name: each.role for each in contenders})
    plan = Plan(contenders, arguments.rounds, arguments.seconds, arguments.shrink, arguments.rate,
                arguments.only, arguments.perf)
    with machine.pinned(machine.LOAD_CORE):
        for row in chosen_rows:
            began, measured = time.monotonic(), Results()
            ROWS[row](plan, measured)
            results.rows.update(measured.rows)
            results.save(arguments.json)
            print(f"{row}: {time.monotonic() - began:.0f} s", file=sys.stderr)


def update_docs(docs: Path, results: Results) -> None:
    sections = tables.performance_sections(results)
    if drawing := chart(results):
        (docs / "performance.svg").write_text(drawing)
        sections["chart"] = "![What each relay spends on each kind of work](performance.svg)\n"
    tables.rewrite(docs / "performance.md", sections)
    tables.rewrite(docs / "sizing.md", sizing_sections(results))


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    results = Results()
    try:
        for path in arguments.saved:
            results.load(path)
        if chosen_rows := choose_rows(arguments.rows or ([] if arguments.saved else ["all"])):
            measure(arguments, chosen_rows, results)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    sections = tables.performance_sections(results)
    print("\n".join(filter(None, sections.values())), end="")
    if arguments.update_docs:
        update_docs(arguments.update_docs, results)
    return any(results.failures(row, name) for row in results.rows
               for name in results.named(*APILB_ROLES))


if __name__ == "__main__":
    sys.exit(main())
