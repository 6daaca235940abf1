import pytest

from e2e.virtual_ip.group import Group
from rig import needs


def variant(version, engine, **options):
    return pytest.param((version, engine), id=f"ipv{version}-{engine}", **options)


@pytest.fixture
def make_group(namespace, start_apilb, own):
    """make_group(4 or 6, ENGINE) gives a Group with no machines yet."""
    def make(version=4, engine="epoll"):
        if engine == "io_uring":
            needs.require_io_uring()
        return own(Group(namespace, start_apilb, version, engine))
    return make


# The quick run has each family and each engine once.
@pytest.fixture(params=[variant(4, "io_uring"), variant(6, "epoll"),
                        variant(4, "epoll", marks=pytest.mark.slow),
                        variant(6, "io_uring", marks=pytest.mark.slow)])
def group(request, make_group):
    """A Group of each family and engine. Two of its machines must never have the address at once.

    A test that makes them clears `shared` afterwards.
    """
    made = make_group(*request.param)
    yield made
    assert not made.shared, "two machines had the address at once"
