"""The command that starts a fresh interpreter on this very code."""

import sys
from pathlib import Path

_ROOT = str(Path(__file__).resolve().parents[1])


def python_command(module: str) -> list[str]:
    """Runs a module's `main` in a fresh interpreter that finds these very packages, and leaves Ctrl-C to its parent."""
    prologue = "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN)"
    if Path(_ROOT).name not in ("site-packages", "dist-packages"):  # those must stay behind the standard library
        prologue += f"; sys.path.insert(0, {_ROOT!r})"
    return [sys.executable, "-P", "-c", f"{prologue}; from {module} import main; main()"]
