"""The results as Markdown, and the marked places in the manual that hold them."""

import re
import statistics
from pathlib import Path
from typing import Iterable, Mapping, NamedTuple, Optional, Sequence

from bench.cost.relays import PEER_ROLES, TWIN_OF
from bench.cost.results import Results
from bench.cost.rows import TRAFFIC
from bench.report.targets import scores


class Column(NamedTuple):
    heading: str
    metric: str
    per_unit: float = 1


def figure(value: Optional[float]) -> str:
    """About three significant digits."""
    if value is None:
        return ""
    if abs(value) >= 100 or value == 0:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Leaves out empty columns, and is empty if they all are."""
    columns = [(heading, "---", *cells)
               for heading, cells in zip(headings, zip(*lines)) if any(cells)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in zip(*columns))


def _spread(values: Sequence[float]) -> str:
    return f"{figure(min(values))} to {figure(max(values))}" if len(values) > 1 else ""


def _targets(results: Results) -> str:
    def bounds(unit: str, *values: Optional[float]) -> list[str]:
        return ["" if value is None else f"{value:g} {unit}".strip() for value in values]
    return table(
        ["Work", "Relay", "Result", "Rounds", "Share of", "Must", "Aim", "Verdict"],
        ([score.target.label, score.contender,
          f"**{figure(score.value)}** {score.target.unit}".strip(),
          _spread(score.rounds), score.peer or "",
          *bounds(score.target.unit, score.target.must, score.target.aim), score.verdict]
         for score in scores(results)))


def _method_check(results: Results) -> str:
    lines = []
    for twin in results.named("twin"):
        for row in results.rows:
            ratios = [results.ratios(row, twin, TWIN_OF, metric)
                      for metric in ("cpu_us", "rate", "p50_us", "p99_us")]
            missed = results.median(row, twin, "softirq_thread_share")
            if any(ratios):
                lines.append([f"`{row}`", *(figure(statistics.median(each)) if each else ""
                                            for each in ratios),
                              "" if missed is None else f"{missed:.1%}"])
    body = table(["Row", "CPU", "Rate", "p50", "p99", "CPU left to `ksoftirqd`"], lines)
    return body and f"**{TWIN_OF} against a second copy of itself**\n\n{body}"


def _cells(results: Results, row: str, name: str, columns: Sequence[Column]) -> list[str]:
    medians = ((results.median(row, name, column.metric), column.per_unit) for column in columns)
    return [*(figure(median and median / per_unit) for median, per_unit in medians),
            str(results.failures(row, name)) if results.values(row, name, "failures") else ""]


def _cpu_share(results: Results, row: str, name: str) -> str:
    best = results.strongest(row, name, results.named(*PEER_ROLES), "cpu_us")
    ratios = results.ratios(row, name, best, "cpu_us") if best else []
    return figure(statistics.median(ratios)) if ratios else ""


def _by_relay(results: Results, row: str, title: str, *columns: Column) -> str:
    if row not in results.rows:
        return ""
    return f"**{title}** (`{row}`)\n\n" + table(
        ["Relay", "Share of best peer's CPU", *(column.heading for column in columns), "Failures"],
        ([name, _cpu_share(results, row, name), *_cells(results, row, name, columns)]
         for name in results.roles if name in results.rows[row]))


def _by_size(results: Results, row: str, title: str, sized: str, *columns: Column) -> str:
    names = dict.fromkeys(name for size in results.sizes(row)
                          for name in results.rows[f"{row}:{size}"])
    body = table(["Relay", sized, *(column.heading for column in columns), "Failures"],
                 ([name, f"{size:,}", *_cells(results, f"{row}:{size}", name, columns)]
                  for name in names for size in results.sizes(row)
                  if name in results.rows[f"{row}:{size}"]))
    return body and f"**{title}** (`{row}`)\n\n{body}"


P50, P99 = Column("p50, µs", "p50_us"), Column("p99, µs", "p99_us")
MEMORY = Column("Own memory, MB", "memory", 1e6)


def _comparison(results: Results) -> list[str]:
    return [
        *(_by_relay(results, row, kind.title, Column(f"CPU per {kind.unit}, µs", "cpu_us"),
                    Column("CPU when alone, µs", "cpu_alone_us"), Column("Per second", "rate"),
                    P50, P99, MEMORY) for row, kind in TRAFFIC.items()),
        _by_relay(results, "mixed", "Small requests beside 4 large replies",
                  Column("Per second", "rate"), P50, P99,
                  Column("Large replies, MiB/s", "other_rate"), MEMORY),
        _by_relay(results, "idle", "Bytes per idle connection",
                  Column("Connections", "connections"),
                  Column("Own", "bytes_each"), Column("Own, second half", "marginal_bytes"),
                  Column("Own, after a burst", "bytes_after_burst"),
                  Column("Kernel, with both far ends", "kernel_bytes")),
        _by_relay(results, "rest", "At rest with three backends", MEMORY,
                  Column("Share of a core, %", "core_percent")),
    ]


def _real(results: Results) -> list[str]:
    return [_by_relay(results, "real-lists", "Lists of 8 MiB", Column("CPU per MiB, µs", "cpu_us")),
            _by_relay(results, "real-watches", "Events to 200 watches",
                      Column("CPU per event, µs", "cpu_us"))]


def _scale(results: Results) -> list[str]:
    storm = (Column("Until all are answered, ms", "all_ms"), Column("p50, ms", "p50_us", 1e3),
             Column("p99, ms", "p99_us", 1e3), Column("CPU per client, µs", "cpu_us"))
    return [
        _by_size(results, "flat", "Cost as connections grow", "Connections",
                 Column("CPU per round trip, µs", "message_us"),
                 Column("CPU per new connection, µs", "connect_us")),
        _by_size(results, "evict", "Evicting a frozen backend's clients", "Evicted",
                 Column("Freeze to last reset, s", "freed_s"),
                 Column("First reset to last, ms", "span_ms"), Column("Each, µs", "each_us"),
                 Column("Others' p99, µs", "p99_us"), Column("Others' slowest, µs", "max_us"),
                 Column("Their slowest before, µs", "calm_max_us")),
        _by_size(results, "storm", "All clients connect at once", "Clients", *storm),
        _by_size(results, "crash", "A backend is killed and its clients reconnect", "Clients",
                 *storm),
        _by_size(results, "workers", "One worker against two", "Workers",
                 Column("Round trips a second", "rate"), Column("CPU per round trip, µs", "cpu_us"),
                 P99),
    ]


def performance_sections(results: Results) -> dict[str, str]:
    """By the name of their place in docs/performance.md. One without figures is empty."""
    def joined(tables: Iterable[str]) -> str:
        return "\n".join(filter(None, tables))
    return {
        "setting": f"Measured on {results.setting}.\n",
        "comparison": joined(_comparison(results)),
        "real": joined(_real(results)),
        "scale": joined(_scale(results)),
        "reload": _by_size(results, "reload", "Traffic pause of a reload", "Connections",
                           Column("Pause, ms", "pause_ms"),
                           Column("`apilbctl reload` takes, ms", "command_ms")),
        "check": _method_check(results),
        "targets": _targets(results),
    }


def rewrite(page: Path, sections: Mapping[str, str]) -> None:
    """Replaces what stands between <!-- bench:NAME --> and <!-- /bench -->, unless with nothing."""
    text = page.read_text()
    for name, section in sections.items():
        place = re.search(rf"<!-- bench:{name} -->\n(.*?)<!-- /bench -->", text, re.DOTALL)
        assert place, f"{page} has no place marked <!-- bench:{name} -->"
        if section:
            text = f"{text[:place.start(1)]}\n{section}\n{text[place.end(1):]}"
    page.write_text(text)
