import pytest

from backtest.execution import worker_group
from tests.support.processes import children


@pytest.fixture(params=["fork", "spawn"])
def start_method(request, monkeypatch):
    if request.param == "spawn":
        monkeypatch.setattr(worker_group, "can_fork", lambda: False)
    elif not worker_group.can_fork():
        pytest.skip("this system does not fork")
    return request.param


@pytest.fixture
def new_children():
    """Lists the processes started since the test began. None may outlast it."""
    before = children()
    yield lambda: children() - before
    assert children() - before == set()
