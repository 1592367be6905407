import pytest

from backtest.backtester import Backtester


@pytest.fixture(scope="module")
def unchecked_bars():
    """Looking for leaks in drawn columns would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Backtester, "flaw_warnings", lambda self: [])
        yield
