"""Rules that hang in the caller's own process."""

import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from typer.testing import CliRunner

import features as f
from backtest import Backtest, Engine, Int, Rules, Side, Strategy, WorkerError
from cli import app
from tests.execution.support import CANDIDATES, assert_same_bits, at_level, backtest_with, hang, needs_proc, on_cpu
from tests.support.bars import random_bars

pytestmark = needs_proc
NAMED = r"(?s)hangs on the candidate with level=23\..*timeout of 0.3 s"


def spin(_):
    while True:
        pass


def swallow(side):
    with suppress(BaseException):
        spin(side)


def run(action):
    with Engine(workers=1, device="cpu", timeout=0.3) as engine:
        with pytest.raises(WorkerError, match=NAMED):
            backtest_with(at_level(23, action), in_parent=True).run_many(CANDIDATES, engine=engine)
        assert_same_bits(backtest_with().run_many(CANDIDATES, engine=engine), on_cpu(backtest_with()))


@pytest.mark.parametrize("action", [hang, spin, swallow, lambda _: re.match("(a+)+b", "a" * 99)])
def test_the_candidate_is_named_and_no_child_or_alarm_is_left(action, new_children):
    run(action)
    assert (signal.getsignal(signal.SIGALRM), signal.getitimer(signal.ITIMER_REAL)) == (signal.SIG_DFL, (0, 0))


def test_in_another_thread():
    before = threading.active_count()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(run, spin).result()
    assert threading.active_count() == before


def test_the_callers_own_alarm_is_left_alone():
    signal.alarm(1_000)
    try:
        run(spin)
    finally:
        assert signal.alarm(0) > 0


def test_an_indicator_that_hangs_is_named_with_its_numbers():
    @f.indicator
    def stuck(close, level):
        return hang(None) if level == 23 else close

    class Own(Strategy):
        level = Int(1, 99, default=50)

        def rules(self, bars):
            return Rules(long=Side(stuck(bars.close, self.level) > 0))

    with pytest.raises(WorkerError, match=r"(?s)indicator stuck, given 300 bars, 23, hangs.*timeout of 0.3 s"):
        Backtest(Own, random_bars(0, 300)).run_many(CANDIDATES, engine=Engine(workers=1, device="cpu", timeout=0.3))


def test_only_one_candidates_time_counts():
    test = backtest_with(lambda *_: time.sleep(0.02), in_parent=True)
    with Engine(workers=1, device="cpu", timeout=0.5) as engine:
        assert len(test.run_many(CANDIDATES, engine=engine)) == len(CANDIDATES)


def test_the_command_ends_with_status_3(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stuck.py").write_text("""
import time
from backtest import Int, Strategy

class Stuck(Strategy):
    level = Int(23, 24, default=23)

    def rules(self, bars):
        time.sleep(3600)
""")
    result = CliRunner().invoke(app, "optimize --strategy stuck.py --workers 1 --device cpu --timeout 0.3")
    assert result.exit_code == 3, result.output
    assert re.search(r"hangs on the candidate with level=2[34]\.", result.stderr)
