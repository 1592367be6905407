"""Spawned workers, each with a card of its own."""

import os

import pytest

from backtest import DeviceError, Engine, InputError, WorkerError
from backtest.execution import gpu_allocation
from features.gpu.runtime import Card
from tests.execution.support import CANDIDATES, assert_same_bits, at_level, backtest_with, corrupt, die, on_cpu

GIB = 2**30


def test_each_worker_has_the_users_entry_for_its_card_before_any_import(stand_in, monkeypatch):
    stand_in.set(cards=4, busy=0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,0,GPU-00000002")
    test = backtest_with()
    with Engine(gpus="2, 0") as engine:
        assert str(engine) == "GPU workers (spawn), 2 workers on GPU 2 (Stand-in 2), GPU 0 (Stand-in 3)"
        imports = {event["pid"]: event["visible"] for event in stand_in.events("import")}
        assert os.getpid() not in imports
        stand_in.forget()
        assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))
    trading = [event for event in stand_in.events("launch") if event["name"] == "trade_all"]
    assert sorted((imports[event["pid"]], event["card"]) for event in trading) == [("3", 3), ("GPU-00000002", 2)]


def test_a_lost_worker_is_replaced_on_its_card_and_an_exception_names_its_candidate(card, tmp_path):
    test = backtest_with(at_level(17, die, once=tmp_path / "died"))
    with Engine(gpus=[0], workers_per_gpu=1) as engine:
        with pytest.warns(RuntimeWarning, match="died with signal 9"):
            assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))
        with pytest.raises(WorkerError, match=r"(?s)with level=28\.\nTraceback.*not a float"):
            backtest_with(at_level(28, corrupt)).run_many(CANDIDATES, engine=engine)


def test_listing_cards_opens_none_but_those_asked_for(stand_in):
    stand_in.set(busy=0)
    assert [card.name for card in gpu_allocation.list_cards([1])] == ["Stand-in 1"]
    assert [event["card"] for event in stand_in.events("context")] == [1]


def test_a_worker_that_lands_on_another_card_is_an_error(stand_in, monkeypatch):
    monkeypatch.setattr(gpu_allocation, "visible_name", lambda card: "0")
    with pytest.raises(DeviceError, match=r"The worker for GPU 1 .* opened another card"):
        Engine(gpus="1")


def test_a_worker_whose_card_computes_wrongly_is_an_error(stand_in):
    stand_in.set(fault="sqrt")
    with pytest.raises(DeviceError, match="does not compute the same numbers"):
        Engine(gpus="0")


@pytest.mark.parametrize(
    ("fault", "gpus", "message"), [("", "0,2", "no GPU 2: CUDA sees 2"), ("crash", "all", "Starting CUDA crashed")]
)
def test_a_card_that_cannot_be_had_is_an_error(stand_in, fault, gpus, message):
    stand_in.set(fault=fault)
    with pytest.raises(DeviceError, match=message):
        Engine(gpus=gpus)


def plan(monkeypatch, free, workers=None, workers_per_gpu=None):
    cards = [Card(index, "Card", "9.0", str(index), 80 * GIB, int(each * GIB)) for index, each in enumerate(free)]
    monkeypatch.setattr(gpu_allocation, "list_cards", lambda wanted: cards)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    planned = gpu_allocation.allocate_gpus("all", workers, workers_per_gpu)
    return [(allocation.visible, allocation.allowance / GIB) for allocation in planned]


def test_a_card_gets_one_worker_or_is_shared_equally(monkeypatch):
    assert plan(monkeypatch, [79, 3]) == [("0", 79), ("1", 3)]
    assert plan(monkeypatch, [79, 3], workers_per_gpu=2) == [("0", 39.25), ("1", 1.25)] * 2
    assert plan(monkeypatch, [7], workers_per_gpu=3) == [("0", 2)] * 3
    assert len(plan(monkeypatch, [7, 7], workers=6)) == 6
    with pytest.raises(DeviceError, match="too little for 8 workers"):
        plan(monkeypatch, [3], workers_per_gpu=8)
    for workers, each in [(1, None), (3, None), (4, 1)]:
        with pytest.raises(InputError, match="do not suit 2 GPUs"):
            plan(monkeypatch, [7, 7], workers, each)
