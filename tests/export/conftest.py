import json
import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".pine/bin/python"


def rows(bars):
    return [[time.value // 10**6, *row] for time, row in zip(bars.index, bars.to_numpy().tolist(), strict=True)]


def longer(bars, length):
    how = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    return bars.resample(length).agg(how).dropna()


@pytest.fixture(scope="session")
def pine(tmp_path_factory):
    """Runs a script on bars, and returns its closed trades and its plots. One process serves all the tests."""
    if not PYTHON.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PyneCore is not installed: run `make pine`")
    command = [PYTHON, "-I", HERE / "pine_runtime.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(script, bars, *, period="60", markets=None, inputs=None, tick=1e-7, **terms):
            others = {
                name: {"ticker": "CHART", "period": name, "bars": rows(longer(bars, length))}
                for name, length in (("240", "4h"), ("1D", "1D"))
                if f'syminfo.tickerid, "{name}"' in script
            }
            others |= {name: {"ticker": name, "period": period, "bars": rows(x)} for name, x in (markets or {}).items()}
            asked = {"script": script, "bars": rows(bars), "period": period, "others": others, "inputs": inputs}
            folder = str(tmp_path_factory.mktemp("pine"))
            print(json.dumps({**asked, "folder": folder, "tick": tick, **terms}), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            if "error" in answer:
                raise RuntimeError(f"{answer['error']}\n{script}")
            return answer["trades"], pd.DataFrame(answer["plots"], index=bars.index, dtype=float)

        yield run
        process.kill()  # closing its stdin is not enough: a worker that was forked meanwhile holds that pipe open
