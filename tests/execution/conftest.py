import pytest

from backtest.execution import crew
from tests.execution.support import children, let_children_keep_bytecode


@pytest.fixture(autouse=True)
def _bytecode(monkeypatch, tmp_path_factory):
    let_children_keep_bytecode(monkeypatch, tmp_path_factory)


@pytest.fixture(params=["fork", "spawn"])
def start_method(request, monkeypatch):
    if request.param == "spawn":
        monkeypatch.setattr(crew, "can_fork", lambda: False)
    elif not crew.can_fork():
        pytest.skip("this system does not fork")
    return request.param


@pytest.fixture
def new_children():
    """Lists the processes started since the test began. None may outlast it."""
    before = children()
    yield lambda: children() - before
    assert children() - before == set()
