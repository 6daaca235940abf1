import pytest

from rig import needs
from upgrade.release import RELEASE


@pytest.fixture(scope="session", autouse=True)
def built_release():
    if not (RELEASE / "apilb").exists():
        needs.unavailable(f"the release is not built in {RELEASE}; run .ci/full upgrade")
