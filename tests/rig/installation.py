"""An apilb whose binary and config a test may replace, as a package upgrade would."""

import json
import os
from pathlib import Path
from typing import Any

from rig.apilb import APILB
from rig.process import run


class Installation:
    """Start it with `binary=installation.binary` and `installation.flag`."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        self.binary = folder / "apilb"
        self.binary.symlink_to(APILB)
        self.config = folder / "apilb.yaml"
        self.flag = f"--config={self.config}"
        self._settings: dict[str, Any] = {}
        self.configure(**settings)

    def configure(self, **settings: Any) -> None:
        """Changes these keys, and keeps the others."""
        self._settings |= {key.replace("_", "-"): value for key, value in settings.items()}
        self.config.write_text(json.dumps(self._settings))

    def install(self, content: bytes) -> None:
        staged = self.binary.with_suffix(".new")
        staged.write_bytes(content)
        staged.chmod(0o755)
        os.replace(staged, self.binary)

    def install_next_release(self) -> str:
        """Installs a binary that calls itself by another version, and returns that."""
        version = run(APILB, "--version").stdout.split()[1]
        other = "9" + version[1:]
        self.install(APILB.read_bytes().replace(f"{version}\0".encode(), f"{other}\0".encode()))
        return other

    def install_script(self, rehearse: str = "", adopt: str = "") -> None:
        """Installs a wrapper that runs one of these commands at that step, and then apilb."""
        self.install(f"""#!/bin/sh
case $APILB_HANDOVER in
  rehearse*) {rehearse};;
  adopt*) {adopt};;
esac
exec '{APILB}' "$@"
""".encode())
