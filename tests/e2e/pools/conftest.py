"""An apilb with a config that a test may change, and backends that say their names."""

import pytest

from e2e.pooling import Greeter
from rig.address import ReservedPort
from rig.installation import Installation


@pytest.fixture
def state_file(tmp_path):
    return tmp_path / "state.json"


@pytest.fixture
def installed(tmp_path, state_file):
    # A limit that fits any machine, so that there is no warning about it.
    return Installation(tmp_path, check="none", state_file=str(state_file), max_connections=100)


@pytest.fixture
def default(own):
    return own(Greeter("default"))


@pytest.fixture
def a(own):
    return own(Greeter("a"))


@pytest.fixture
def b(own):
    return own(Greeter("b"))


@pytest.fixture
def refusing(own):
    return own(ReservedPort()).address


@pytest.fixture
def start(start_apilb, installed, default):
    """start(*flags, **settings) changes the config, and starts an apilb from it."""
    def start(*flags, **settings):
        installed.configure(**settings)
        return start_apilb(installed.flag, *flags, backends=[default], binary=installed.binary)
    return start
