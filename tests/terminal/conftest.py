import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import cli
from tests.support.bars import random_bars

_BARS = random_bars(1, 3000, price=1000).rename_axis("timestamp").to_csv()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command line in an empty folder that holds bars.csv, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    for name in ("GA_POPULATION_SIZE", "USE_SPECTRE_CUDA"):
        monkeypatch.delenv(name, raising=False)
    Path("bars.csv").write_text(_BARS, newline="")

    def invoke(line, status=0):
        result = CliRunner().invoke(cli.app, line, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def run_json(run):
    return lambda line: json.loads(run(f"{line} --json").stdout, parse_constant=pytest.fail)
