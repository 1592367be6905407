"""Builds the wheel, installs it as a user would, and uses it from a folder whose files have our packages' names.

After `make install`: PYTHONPATH=. .venv/bin/python .ci/check_wheel.py
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from tests.support.processes import until
from tests.web import driver
from ui.web.server import free_port
from ui.web.state import encode

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("backtest", "features", "ui")


def build(folder: Path) -> Path:
    subprocess.run([ROOT / ".poetry/bin/poetry", "build", "--output", folder], cwd=ROOT, check=True)
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    files = [file.relative_to(ROOT) for name in PACKAGES for file in (ROOT / name).rglob("*") if file.is_file()]
    sources = {"cli.py", *(file.as_posix() for file in files if not re.search(r"/(\.|__pycache__)", file.as_posix()))}
    with zipfile.ZipFile(wheel) as archive:
        odd = sources ^ {name for name in archive.namelist() if ".dist-info/" not in name}
    assert not odd, f"Missing from the wheel, or not meant for it: {sorted(odd)}"
    with tarfile.open(sdist) as archive:
        odd = sources ^ {name.partition("/")[2] for name in archive.getnames()}
    odd ^= {"LICENSE", "PKG-INFO", "README.md", "pyproject.toml"}
    assert not odd, f"Missing from the sdist, or not meant for it: {sorted(odd)}"
    return wheel


def install(wheel: Path, folder: Path) -> str:
    """Returns the command. Dependencies come from the wheel's own list, not from the lock file."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "--no-compile", wheel], check=True)
    return str(folder / "bin/evoback")


def lay_out(folder: Path) -> None:
    """A user's working folder: a strategy with an indicator of its own, among files that must never be imported."""
    folder.mkdir()
    shutil.copy(ROOT / "docs/examples/kama_trend.py", folder)
    for name in (*PACKAGES, "cli"):
        (folder / f"{name}.py").write_text(f"import os\nprint('The decoy {name}.py ran', flush=True)\nos._exit(1)\n")


def use_the_terminal(evoback: str, folder: Path) -> None:
    search = "optimize --strategy kama_trend.py --workers 2 --population 16 --generations 2 --seed 1 --json"
    result = json.loads(subprocess.check_output([evoback, *search.split()], cwd=folder))
    assert result["evaluations"] > 16, result
    assert result["best"]["metrics"]["trades"] > 0, result
    subprocess.run([evoback, "report", "last", "--out", "report.html"], cwd=folder, check=True)
    report = (folder / "report.html").read_text(encoding="utf-8")
    for part in (result["run"], (ROOT / "ui/report/page.js").read_text().strip()):
        assert part in report, f"The report lacks {part}"


def use_the_workbench(evoback: str, folder: Path) -> None:
    """Its search runs in a fresh interpreter, which must find the installed packages too."""
    port = free_port("127.0.0.1", 0)
    with subprocess.Popen([evoback, "ui", "--port", str(port)], cwd=folder) as server:
        try:
            until(lambda: server.poll() is not None or listens(port))
            assert server.poll() is None, "The server ended."
            take_a_step(f"http://127.0.0.1:{port}")
        finally:
            server.terminate()


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def take_a_step(url: str) -> None:
    with driver.chromium() as browser:
        tab = driver.Tab(browser.new_page(), url)
        tab.page.goto(f"{url}/optimize?s={encode({'population': 8, 'workers': 2})}")
        tab.press("Initialize Population")
        tab.sees("Drawn at random, and not scored yet")
        tab.press("Step")
        tab.sees(re.compile(r"Generation 1 of \d+ · Waiting"))
    assert (tab.strays, tab.faults) == ([], []), (tab.strays, tab.faults)


def main() -> None:
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):  # the one shows the checkout, the other slows every start
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        evoback = install(build(folder / "dist"), folder / "venv")
        lay_out(folder / "work")
        use_the_terminal(evoback, folder / "work")
        use_the_workbench(evoback, folder / "work")
    print("The wheel works.")


if __name__ == "__main__":
    main()
