from pathlib import Path

import pytest

from backtest import InputError
from backtest.strategy.loading import builtin_names
from tests.web.samples import ODD_FILE
from ui.terminal.data_options import DataOptions
from ui.terminal.options import as_flags
from ui.web.places import UPLOADS, Places, data_file, data_files, save_upload
from ui.web.recipe import Market
from ui.web.state import decode, encode


@pytest.fixture
def places(folder):
    return Places(folder / "runs.db", Path("strategies"))


def test_only_files_inside_the_working_folder_are_offered_or_read(folder):
    outside = folder.parent / "secret.csv"
    outside.write_text("x")
    (folder / "link.csv").symlink_to(outside)
    (folder / "door").symlink_to(folder.parent)
    assert data_files() == [ODD_FILE, "bars.csv", "notes.csv"]
    assert data_file("bars.csv") == Path("bars.csv")
    for name in ("../secret.csv", str(outside), "link.csv", "door/secret.csv", "../*.csv", "strategies", "a\0b"):
        with pytest.raises(InputError, match="inside the working folder"):
            data_file(name)


@pytest.mark.parametrize("name", ["../../up.csv", "..\\up.csv", "/abs/up.csv", "é" * 300 + ".csv", "a\n*.CSV"])
def test_an_upload_lands_among_the_uploads_whatever_its_name(folder, name):
    saved = save_upload(name, b"one")
    assert Path(saved).parent.parent == UPLOADS
    assert save_upload(name, b"two") != saved
    assert data_file(saved).read_bytes() == b"one"
    assert saved in data_files()


def test_code_cannot_be_uploaded(folder):
    with pytest.raises(InputError, match="not a data file"):
        save_upload("strategy.py", b"print()")
    assert not UPLOADS.exists()


def test_strategies_are_listed_without_running_them(places, folder):
    two = "raise SystemExit\nclass A(backtest.Strategy): pass\nclass B(A): pass\nclass Helper: pass\n"
    (folder / "strategies" / "two.py").write_text(two)
    (folder / "outside.py").write_text(two)
    (folder / "strategies" / "link.py").symlink_to(folder / "outside.py")
    own = ["broken.py", "failing.py", "odd.py", "stuck.py", "two.py:A", "two.py:B"]
    assert places.strategy_names() == [*builtin_names(), *own]
    assert places.strategy("two.py:B") == str(Path("strategies", "two.py:B"))


@pytest.mark.parametrize("name", ["../cli.py", "features.py", "/tmp/x.py", "strategies/odd.py"])
def test_no_other_strategy_can_be_named(places, name):
    with pytest.raises(InputError, match="Unknown strategy"):
        places.strategy(name)


def test_settings_survive_an_address_and_damage_is_noticed():
    settings = {"file": "é </script>.csv", "value": 0.1 + 0.2, "none": None}
    text = encode(settings)
    assert decode(text) == settings
    for damaged in (text[:-3], "x" + text, "é", ""):
        with pytest.raises(InputError, match="damaged"):
            decode(damaged)


def test_a_market_is_read_and_stored_as_the_command_line_would(folder):
    options = {"timeframe": "1h", "date_format": "%Y-%m-%d %H:%M:%S%z"}
    ours, theirs = Market("bars.csv", options), DataOptions(data=Path("bars.csv"), **options)
    assert ours.read().bars.equals(theirs.load())
    assert (ours.label, ours.flags) == (theirs.label, as_flags(theirs))
    assert (Market(None).label, Market(None, {"adjust": True}).flags) == (DataOptions().label, {"--adjust": ""})
