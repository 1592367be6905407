"""Writes the strategies that a discovery kept into a folder. It replaces no file."""

from pathlib import Path

from backtest import InputError
from backtest.runs import StoredRun, Summary
from backtest.strategy import as_bytes
from ui.labels import names_text
from ui.terminal.files import check_output, write_file


def prepare_folder(folder: Path, *, is_new_run: bool) -> None:
    """Before the search. A resumed run may find its own files there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    if is_new_run and (earlier := sorted(folder.glob("strategy_*.py"))):
        raise InputError(f"{folder} already holds {earlier[0].name}. Name another folder with --out.")
    check_output(folder / "strategy_01.py", [])


def write_strategies(folder: Path, run: StoredRun, summary: Summary) -> Summary:
    """Returns the summary with each strategy's `file`. Modules that the template imports are copied too."""
    found = summary["strategies"]
    paths = [folder / f"strategy_{number:02}.py" if each["source"] else None for number, each in enumerate(found, 1)]
    texts = {path: each["source"] for path, each in zip(paths, found, strict=True) if path}
    contents = {path: as_bytes(text) for path, text in [*texts.items(), *run.strategy.placed_in(folder)[1:]]}
    for path, content in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise InputError(
                f"{path} exists, with other content. The run is stored: `discover --resume {run.id} --out FOLDER` "
                "writes its strategies elsewhere."
            )
    for path, content in contents.items() if texts else ():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, lambda draft, content=content: draft.write_bytes(content))  # type: ignore[misc]
    with_files = [each | {"file": path and str(path)} for path, each in zip(paths, found, strict=True)]
    return summary | {"strategies": with_files}


def whereabouts(summary: Summary, resume_command: str) -> str:
    files = [each["file"] for each in summary["strategies"] if each["file"]]
    return f"Wrote {names_text(files, 2)}." if files else f"To write them as files: {resume_command} --out FOLDER"
