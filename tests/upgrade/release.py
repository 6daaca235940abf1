"""The two builds, and ways to compare what they say."""

import os
import re
from pathlib import Path
from typing import Any, Container, Mapping, NamedTuple, TypeVar

from rig.apilb import BUILD, ROOT, Apilb

Key = TypeVar("Key")

COMMIT = (ROOT / ".ci/released-commit").read_text().strip()
SOURCE = Path(os.environ.get("APILB_RELEASE_DIR") or ROOT / "build/released" / COMMIT).resolve()
RELEASE = SOURCE / "build"
TODAY = BUILD


class Series(NamedTuple):
    family: str
    type: str
    name: str
    labels: frozenset[tuple[str, str]]


def scrape(apilb: Apilb) -> dict[Series, float]:
    """Every metric. The version, which is meant to change, is blanked."""
    values, family, kind = {}, "", ""
    for line in apilb.request("GET", "/metrics").body.decode().splitlines():
        if line.startswith("# TYPE "):
            family, kind = line.split()[2:]
        elif line and not line.startswith("#"):
            labels = frozenset((label, "" if label == "version" else value)
                               for label, value in re.findall(r'(\w+)="([^"]*)"', line))
            name = re.split("[{ ]", line)[0]
            values[Series(family, kind, name, labels)] = float(line.rpartition(" ")[2])
    return values


def shape(value: Any, words: Container[str] = (), path: str = "$") -> dict[str, str]:
    """The type at each path of a JSON value, but the value itself for booleans and `words`."""
    is_word = isinstance(value, bool) or isinstance(value, str) and value in words
    found = {path: repr(value) if is_word else type(value).__name__}
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            found |= shape(item, words, f"{path}.{key}")
    return found


def assert_kept(released: Mapping[Key, object], today: Mapping[Key, object]) -> None:
    """Today may have more."""
    assert released, "the release gave nothing to compare with"
    lost = [f"{key}: was {value!r}, is {repr(today[key]) if key in today else 'gone'}"
            for key, value in released.items() if key not in today or today[key] != value]
    assert not lost, "\n".join(lost)
