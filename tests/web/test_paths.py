from pathlib import Path

import pytest

from backtest import InputError
from backtest.strategy.loading import builtin_names
from tests.web.samples import ODD_FILE
from ui.terminal.data_options import DataOptions
from ui.terminal.options import BacktestOptions
from ui.web import controls, state
from ui.web.messages import in_page_words
from ui.web.pages.found import rule_words
from ui.web.paths import (
    UPLOADS,
    Paths,
    data_file,
    data_files,
    data_folders,
    files_behind,
    instrument_file,
    save_upload,
    save_uploads,
)
from ui.web.state import decode, encode


@pytest.fixture
def paths(folder):
    return Paths(folder / "runs.db", Path("strategies"))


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


def test_strategies_are_listed_without_running_them(paths, folder):
    two = "raise SystemExit\nclass A(backtest.Strategy): pass\nclass B(A): pass\nclass Helper: pass\n"
    (folder / "strategies" / "two.py").write_text(two)
    (folder / "outside.py").write_text(two)
    (folder / "strategies" / "link.py").symlink_to(folder / "outside.py")
    own = ["broken.py", "failing.py", "odd.py", "picky.py", "plain.py", "stuck.py", "two.py:A", "two.py:B"]
    assert paths.strategy_names() == [*builtin_names(), "discover", *own]
    assert paths.strategy("two.py:B") == str(Path("strategies", "two.py:B"))


@pytest.mark.parametrize("name", ["../cli.py", "features.py", "/tmp/x.py", "strategies/odd.py"])
def test_no_other_strategy_can_be_named(paths, name):
    with pytest.raises(InputError, match="Unknown strategy"):
        paths.strategy(name)


def test_settings_survive_an_address_and_damage_is_noticed():
    settings = {"file": "é </script>.csv", "value": 0.1 + 0.2, "none": None}
    text = encode(settings)
    assert decode(text) == settings
    for damaged in (text[:-3], "x" + text, "é", ""):
        with pytest.raises(InputError, match="damaged"):
            decode(damaged)


def test_the_forms_ask_for_what_the_command_line_would(folder, paths, monkeypatch):
    options = {"timeframe": "1h", "date_format": "%Y-%m-%d %H:%M:%S%z", "adjust": True}
    options |= {"stamps": "end", "symbol": "AAA"}
    typed = {"file": "bars.csv", "timeframe": "1h", "from": "2024-02", "fee_bps": 1.0, "funding": "0.001"}
    monkeypatch.setattr(
        state, "settings", lambda: typed | {f"read/bars.csv/{name}": each for name, each in options.items()}
    )
    flags = BacktestOptions(start="2024-02", fee_bps=1.0, funding="0.001")
    assert controls.backtest_request(paths) == flags.request(DataOptions(data=[Path("bars.csv")], **options))
    monkeypatch.setattr(state, "settings", dict)
    assert controls.backtest_request(paths) == BacktestOptions().request(DataOptions())


@pytest.mark.parametrize(
    ("typed", "flags"),
    [
        ({"file": "demo", "read/demo/max_positions": "3"}, {"universe": [Path("demo")], "max_positions": 3}),
        ({"file": "many/"}, {"universe": [Path("many")]}),
        ({"file": "many/", "read/many//universe": False}, {"data": [Path("many")]}),
        ({"file": "a.zip", "read/a.zip/universe": True, "read/a.zip/more": ["b.csv"]}, {"universe": [Path("a.zip")]}),
        ({"file": "a.csv", "read/a.csv/more": ["b.csv"]}, {"data": [Path("a.csv"), Path("b.csv")]}),
        (
            {"references": ["SPY.csv.gz", "all.csv"], "reference/all.csv": "A, B"},
            {"reference": ["SPY=SPY.csv.gz", "A=all.csv", "B=all.csv"]},
        ),
    ],
)
def test_the_forms_name_markets_as_the_command_line_would(paths, monkeypatch, typed, flags):
    monkeypatch.setattr(state, "settings", lambda: typed)
    assert controls.backtest_request(paths) == BacktestOptions().request(DataOptions(**flags))


def test_a_folder_or_an_instrument_is_read_only_inside_the_working_folder(folder):
    uploaded = save_uploads([("B.csv", b"b"), ("A.csv.gz", b"a")])
    assert data_folders(data_files()) == [uploaded]
    assert [each.read_bytes() for each in files_behind(uploaded)] == [b"a", b"b"]
    with pytest.raises(InputError, match="same name"):
        save_uploads([("x/A.csv", b"a"), ("y/A.csv", b"b")])
    (folder.parent / "secret.toml").write_text("tick = 1")
    Path(uploaded, "link.csv").symlink_to(folder.parent / "secret.toml")
    for read, name in ((files_behind, uploaded), (files_behind, "../"), (instrument_file, "../secret.toml")):
        with pytest.raises(InputError, match="inside the working folder"):
            read(name)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give --stamps end, or --symbol.", "Give end in “Time stamps”, or “Symbol”."),
        ("Say it with --columns volume=NAME.", "Say it with volume=NAME in “Columns”."),
        ("Pay it, as with --slippage-bps 7.5.", "Pay it, as with 7.5 in “Slippage, bps”."),
        ("Name it with --calendar (calendar= in Python).", "Name it with “Calendar”."),
        ("slippage_ticks needs a tick.", "“Slippage, ticks” needs a tick."),
        ("Try `optimize --resume 1 --generations 2` on a--tz.csv or --store.", None),
    ],
)
def test_a_message_names_the_box_for_each_flag(message, expected):
    assert in_page_words(message) == (expected or message)


def test_a_discovered_rule_is_put_into_words():
    params = {"entry": "gap > 1", "exit": "false", "side": "short", "hold": 1}
    params |= {"stop_atr": 1.5, "target_atr": None, "trail_atr": None}
    assert rule_words(params) == "Sell short when gap > 1. Exit after 1 bar, or at a stop of 1.5 ATR."
    assert "when gap < 0 (a short on its mirror image)" in rule_words(params | {"side": "both", "exit": "gap < 0"})
