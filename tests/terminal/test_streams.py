"""What reaches stdout and stderr, and what happens when they or an output file cannot be written."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cli
from backtest.runs import Store
from tests.support.processes import PATIENCE
from ui.terminal.streams import printable

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full, /proc and free file names")

RAW, SPELLED = "\x1b]0;x\x07\x9b2J", r"\x1b]0;x\x07\x9b2J"
SEARCH = "optimize --data bars.csv --population 4 --generations 2 --min-trades 1"
STRATEGY = """\
import features as f
from backtest import Choice, Int, Rules, Side, Strategy

class Own(Strategy):
    {text!r}
    hold = Int(1, 9)
    mood = Choice([{text!r}])

    def rules(self, bars):
        noise()
        return Rules(long=Side(bars.close > f.sma(bars.close, 10), max_hold=self.hold))

def noise():
    pass
"""
NOISE = """
import atexit, ctypes, os, sys

def noise():
    print("print")
    print("dunder", file=sys.__stdout__)
    os.write(1, b"descriptor\\n")
    ctypes.CDLL(None).puts(b"buffered in C")
    os.system("echo child")

noise()
atexit.register(noise)
"""


def shell(line, **options):
    """The command line in a process of its own, with the shell's redirections."""
    command = f"exec {shlex.join([sys.executable, cli.__file__])} {line}"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, shell=True, text=True, timeout=PATIENCE, **options)


def test_only_what_a_terminal_would_obey_is_spelled_out():
    assert printable("a\rb\x08\x7f\u202e\udc9b") == r"a\rb\x08\x7f\u202e\udc9b"
    assert printable("Börse\t日経 \\x\r\n") == "Börse\t日経 \\x\n"


@on_linux
def test_no_users_text_reaches_the_terminal_raw(run):
    Path("own.py").write_text(STRATEGY.format(text=RAW))
    shutil.copy("bars.csv", f"{RAW}.csv")
    own = f"--strategy own.py --data {RAW}.csv"
    lines = {
        "strategies --strategy own.py": 0,
        f"backtest {own} --data bars.csv --trades {RAW}.out.csv": 0,
        f"{SEARCH} {own} --workers 1": 0,
        "runs list": 0,
        "runs show last": 0,
        f"data {RAW}.csv": 0,
        f"new {RAW}.py": 0,
        f"backtest --data {RAW}.absent": 2,
        f"backtest --{RAW}": 2,
        f"backtest {RAW}": 2,
        RAW: 2,
    }
    for line, status in lines.items():
        result = run(line.split(), status)
        assert SPELLED in result.output, line
        assert not set(result.output) & set("\x1b\x07\x9b"), line


@on_linux
@pytest.mark.parametrize("stderr", ["", "2>&-", "2>/dev/full"])
def test_a_noisy_strategy_and_a_failing_stderr_leave_the_json_whole(run, stderr):
    Path("own.py").write_text(STRATEGY.format(text="calm") + NOISE)
    done = shell(f"{SEARCH} --strategy own.py --workers 2 --json {stderr}")
    assert (done.returncode, len(json.loads(done.stdout)["history"])) == (0, 2)
    if not stderr:
        assert all(word in done.stderr for word in ("print", "dunder", "descriptor", "buffered in C", "child"))


@on_linux
@pytest.mark.parametrize("line", ["--help", "strategies --json"])
def test_a_full_stdout_is_one_line(line):
    done = shell(f"{line} >/dev/full")
    assert (done.returncode, done.stderr) == (2, "Error: Cannot write the result to stdout: No space left on device.\n")


@on_linux
def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = shell("--version", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


@on_linux
def test_a_file_named_stdout_is_still_stdout(run):
    assert shell("backtest --data bars.csv --trades /dev/stdout").stdout.startswith("side,entry_time,")


@on_linux
@pytest.mark.parametrize(
    "file", ["/proc/out.csv", "/dev/full", "x" * 250 + ".csv", "x" * 300], ids=lambda name: name[:9]
)
def test_a_file_that_cannot_be_written_is_found_before_the_work(run, file):
    for line in (
        f"{SEARCH} --report",
        "backtest --data absent.csv --trades",
        "fetch A --exchange ? --timeframe ? --out",
    ):
        assert f"Error: Cannot write {file}: " in run(f"{line} {file}", 2).stderr
    assert not Store(".evoback/runs.db").runs()


def test_trying_a_file_leaves_it_as_it_was(run):
    Path("old.html").write_text("old")
    before = Path("old.html").stat().st_mtime_ns
    assert "absent.csv" in run("backtest --data absent.csv --report old.html --trades new.csv", 2).stderr
    assert (Path("old.html").read_text(), Path("old.html").stat().st_mtime_ns) == ("old", before)
    assert sorted(os.listdir()) == ["bars.csv", "old.html"]
