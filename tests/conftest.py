from pathlib import Path

_GPU_TESTS = Path(__file__).with_name("gpu")


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` runs on rented machines, which need not have what the other tests import."""
    if config.option.markexpr == "gpu" and not collection_path.is_relative_to(_GPU_TESTS):
        return True
    return None
