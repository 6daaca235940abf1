"""Writes libraries.md and licences.txt, which go wherever the static programs do.

Usage: notices.py TABLE FOLDER, where FOLDER has what sysroot.sh recorded about each library.
"""

import re
import sys
from pathlib import Path

COMMON_LICENCES = Path("/usr/share/common-licenses")
INTRODUCTION = """\
# Libraries in apilb and apilbctl

Both programs are linked statically with these, from Debian 12, or for libmnl from Debian 13.
licences.txt has their copyright notices and licences.

| Library | Debian's source package | Version | Licence |
|---|---|---|---|
"""
ABOUT_LGPL = """
The libraries under the LGPL may be replaced. Each release has their source, in
apilb-VERSION-lgpl-sources.tar, and the objects to link them with, in
apilb-VERSION-relink-ARCHITECTURE.tar.gz.
"""


def section(title: str, text: str) -> str:
    return f"{'=' * 80}\n{title}\n{'=' * 80}\n\n{text}\n"


def main(table: Path, about: Path) -> None:
    rows, notices = "", ""
    for line in table.read_text().splitlines():
        if not line.startswith("#"):
            library, _, _, licence = line.split(maxsplit=3)
            source, version = (about / f"{library}.version").read_text().split()
            rows += f"| {library} | {source} | {version} | {licence} |\n"
            notices += section(library, (about / f"{library}.copyright").read_text())
    # Debian's notices only point to the longer licences.
    for name in sorted(set(re.findall(r"common-licenses/([\w.-]*\w)", notices))):
        if (COMMON_LICENCES / name).exists():
            notices += section(str(COMMON_LICENCES / name), (COMMON_LICENCES / name).read_text())
    (about / "libraries.md").write_text(INTRODUCTION + rows + ABOUT_LGPL)
    (about / "licences.txt").write_text(notices)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
