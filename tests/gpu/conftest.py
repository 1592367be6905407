from contextlib import nullcontext
from functools import cache

import pytest

from backtest import DeviceError
from features.gpu.cards import list_cards
from tests.gpu.support import using_stand_in

_CARDS = ["stand-in", pytest.param("real", marks=pytest.mark.gpu)]


@cache
def _why_no_card():
    try:
        list_cards()
    except DeviceError as error:
        return str(error)
    return None


def _using(kind, tmp_path_factory):
    if kind == "stand-in":
        return using_stand_in(tmp_path_factory)
    if reason := _why_no_card():
        pytest.skip(f"needs a real card: {reason}")
    return nullcontext()


@pytest.fixture
def stand_in(tmp_path_factory):
    """For tests that set up faults, or read the log."""
    with using_stand_in(tmp_path_factory) as machine:
        yield machine


@pytest.fixture(params=_CARDS)
def card(request, tmp_path_factory):
    """Runs a test on the stand-in, and again on a real card."""
    with _using(request.param, tmp_path_factory):
        yield


@pytest.fixture(params=_CARDS, scope="module")
def lasting_card(request, tmp_path_factory):
    """`card` for a whole module, whose tests share workers. Such a module uses neither of the other two."""
    with _using(request.param, tmp_path_factory):
        yield
