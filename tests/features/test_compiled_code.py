"""Where a read-only install keeps its kernels. A file stands in place of each folder, since that stops root too."""

import os
import subprocess
import sys
from pathlib import Path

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
