"""Where kernels are kept, and what damage there does. A file stands in place of a folder, since that stops root too."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

SCRIPT = """
from features.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), "read" if double.stats.cache_hits else "compiled")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "__pycache__").touch()
    settings = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    settings |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, tmp_path / "script.py"]
    return lambda: subprocess.run(command, env=settings, capture_output=True, text=True, check=True)


def test_kernels_are_kept_in_the_home_folder(run, tmp_path):
    (tmp_path / "home").mkdir()
    assert [(done.stdout, done.stderr) for done in (run(), run())] == [("42 compiled\n", ""), ("42 read\n", "")]


def test_without_any_writable_folder_kernels_run_and_the_user_is_told(run, tmp_path):
    (tmp_path / "home").touch()
    done = run()
    assert done.stdout == "42 compiled\n"
    assert "Set NUMBA_CACHE_DIR" in done.stderr


KERNELS = """
from features.jit import call_at, kernel, routine

@routine
def triple(x):
    return 3 * x

@kernel
def apply(address, x):
    return call_at(address, (x,)) + 1

@kernel
def double(x):
    return 2 * x
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels.py").write_text(KERNELS)
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: vars(importlib.reload(importlib.import_module("kernels")))
    del sys.modules["kernels"]


def use(kernels):
    """The results, and how many of the three signatures were read from disk."""
    apply, double = kernels["apply"], kernels["double"]
    results = apply(kernels["triple"](), 5), double(4), double(0.25)
    return results, apply.stats.cache_hits.total() + double.stats.cache_hits.total()


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:600] + bytes(300) + own[900:],
        lambda own, other: other,
    ],
    ids=["empty", "cut short", "zeros in the machine code", "another kernel's"],
)
def test_damaged_files_are_compiled_again_and_replaced(load, tmp_path, damage):
    assert use(load()) == ((16, 8, 0.5), 0)
    files = sorted((tmp_path / "cache").glob("*/*"))
    contents = [file.read_bytes() for file in files]
    assert len(files) == 4
    for at, file in enumerate(files):
        file.write_bytes(damage(contents[at], contents[at - 1]))
    assert [use(load()), use(load())] == [((16, 8, 0.5), 0), ((16, 8, 0.5), 3)]


def test_a_folder_that_fails_on_writing_is_named_once(load, tmp_path):
    kernels = load()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR") as warned:
        assert use(kernels) == ((16, 8, 0.5), 0)
    assert [str(tmp_path / "cache") in str(each.message) for each in warned] == [True]
