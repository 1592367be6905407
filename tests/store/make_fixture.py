"""Writes the fixture for a new format, once: python -m tests.store.make_fixture"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from typer.testing import CliRunner

import cli
from backtest import Engine, load_bars
from backtest.store.database import FORMAT
from tests.store.common import BARS, SEARCH, STORE, WEEKDAYS, new_runner, write_inputs

COMMANDS = {
    "optimize": "optimize --generations 4",
    "walk-forward": "walk-forward --generations 2 --train 300 --test 150",
    "markets": "optimize --generations 2 --data weekdays.csv --combine worst",
}


def main():
    target = Path(__file__).resolve().parent / "fixtures" / f"format_{FORMAT}.db"
    if target.exists():
        sys.exit(f"{target} exists. A fixture is never made again: it stands for the stores that users already have.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), Engine(workers=1, device="cpu") as engine:
        write_inputs()
        BARS[:600].rename_axis("timestamp").to_csv("bars.csv")
        WEEKDAYS[: BARS.index[599]].assign(funding=0.0001).rename_axis("timestamp").to_csv("weekdays.csv")
        printed = {
            name: json.loads(CliRunner().invoke(cli.app, f"{line} {SEARCH} --device cpu --json").stdout)
            for name, line in COMMANDS.items()
        }
        with new_runner(load_bars("bars.csv")).store_in(STORE) as runner:
            runner.step(engine)
            runner.step(engine)
        shutil.copyfile(STORE, target)
    target.with_suffix(".json").write_text(json.dumps(printed) + "\n")


if __name__ == "__main__":
    main()
