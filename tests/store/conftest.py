import json
import sys

import pytest
from typer.testing import CliRunner

import cli
from backtest import Engine
from tests.store.common import write_inputs


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own, which holds bars.csv, weekdays.csv and mine.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delenv("GA_POPULATION_SIZE", raising=False)
    monkeypatch.setenv("USE_SPECTRE_CUDA", "false")
    write_inputs()


@pytest.fixture
def engine():
    with Engine(workers=1, device="cpu") as engine:
        yield engine


@pytest.fixture
def run():
    """Runs a command line, by default without child processes, and checks its exit status."""

    def invoke(line, status=0):
        if line.startswith(("optimize", "walk-forward")) and "--workers" not in line:
            line += " --workers 1"
        result = CliRunner().invoke(cli.app, line, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def run_json(run):
    return lambda line: json.loads(run(f"{line} --json").stdout, parse_constant=pytest.fail)
