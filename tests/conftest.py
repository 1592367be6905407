import gc
from functools import cache
from pathlib import Path

import typer.testing

_GPU_TESTS = Path(__file__).with_name("gpu")

# CliRunner would build every command and option again for each of the thousand command lines that it runs.
typer.testing._get_command = cache(typer.testing._get_command)


def pytest_collection_finish():
    """What has been imported stays to the end, so the garbage collector need not walk through it again and again."""
    gc.freeze()


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` runs on rented machines, which need not have what the other tests import."""
    if config.option.markexpr == "gpu" and not collection_path.is_relative_to(_GPU_TESTS):
        return True
    return None
