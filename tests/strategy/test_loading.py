"""`load_strategy` on a user's own file."""

import sys
from pathlib import Path

import pytest

from backtest import Backtest, InputError, load_strategy
from tests.support.bars import random_bars

BARS = random_bars(1, 50)
HEADER = "import features as f\nfrom backtest import Int, Rules, Side, Strategy\n"


def source(name="Mine", hold=2):
    """Four lines. After HEADER, the body of `rules` is line 6."""
    return (
        f"class {name}(Strategy):\n"
        "    n = Int(0, 9, default=3)\n"
        "    def rules(self, bars):\n"
        f"        return Rules(long=Side(True, max_hold={hold}))\n"
    )


def held(strategy):
    return Backtest(strategy, BARS).run().trades.bars[0]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def write(text, name="mine.py"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(HEADER + text)
        return path

    return write


def test_a_file_by_path_text_or_relative_name(write, monkeypatch):
    path = write(source())
    monkeypatch.chdir(path.parent)
    assert [held(load_strategy(name)) for name in (path, str(path), "mine.py", "mine.py:Mine")] == [2] * 4


def test_a_file_with_several_strategies_needs_the_class(write):
    path = write(source("First", 1) + source("Second", 4))
    assert held(load_strategy(f"{path}:Second")) == 4
    with pytest.raises(InputError, match="several strategies: First, Second"):
        load_strategy(path)
    with pytest.raises(InputError, match="Did you mean 'Second'"):
        load_strategy(f"{path}:Secnod")


def test_imported_and_abstract_classes_are_passed_over(write):
    others = "from backtest import load_strategy\nCross = load_strategy('ema_cross')\nclass Base(Strategy): pass\n"
    assert load_strategy(write(others + source())).__name__ == "Mine"


def test_an_edited_file_is_read_afresh_and_the_old_class_keeps_its_code(write):
    old, new = (load_strategy(write(source(hold=hold))) for hold in (2, 3))
    assert (held(old), held(new)) == (2, 3)


def test_a_file_or_its_neighbour_may_have_the_name_of_one_of_our_packages(write):
    write("raise RuntimeError('not this one')", "features.py")
    path = write(source(), "backtest.py")
    assert held(load_strategy(path)) == 2
    assert sys.path[-1] == str(path.parent.resolve())


def test_a_file_may_import_its_neighbour(write):
    write("HOLD = 6", "my_settings.py")
    try:
        assert held(load_strategy(write("import my_settings\n" + source(hold="my_settings.HOLD")))) == 6
    finally:
        sys.modules.pop("my_settings", None)


def test_files_in_two_folders_each_get_their_own_neighbour(write):
    try:
        for folder, hold in (("first", 2), ("second", 5)):
            write(f"HOLD = {hold}", f"{folder}/my_settings.py")
            path = write("import my_settings\n" + source(hold="my_settings.HOLD"), f"{folder}/mine.py")
            assert held(load_strategy(path)) == hold
    finally:
        sys.modules.pop("my_settings", None)


def test_a_main_guard_does_not_run(write):
    assert held(load_strategy(write(source() + "if __name__ == '__main__':\n    raise RuntimeError\n"))) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "defines no strategy"),
        ("class Mine(Strategy):\n    def rule(self, bars): pass\n", "needs a method rules"),
        ("x = (\n", r"mine\.py, line 3.*SyntaxError"),
        ("\nimport no_such_module\n", r"mine\.py, line 4.*import no_such_module.*ModuleNotFoundError"),
        ("class Mine(Strategy):\n    n = Int(9, 1)\n", r"mine\.py, line 4.*low bound is above"),
        ("raise SystemExit(0)\n", r"mine\.py, line 3.*SystemExit"),
    ],
)
def test_a_file_that_cannot_be_loaded_says_why(write, text, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        load_strategy(write(text))


@pytest.mark.parametrize(
    ("hold", "message"),
    [
        ("6 // self.n", r"line 6:.*6 // self\.n.*ZeroDivisionError"),
        ("self.m", r"line 6:.*AttributeError"),
        ("f.shift(bars.close, -1)", r"line 6:.*future"),
        ("helper()", r"line 8:.*KeyError"),
    ],
)
def test_an_exception_in_rules_names_the_users_own_line_and_the_parameters(write, hold, message):
    test = Backtest(load_strategy(write(source(hold=hold) + "def helper():\n    return {}['key']\n")), BARS)
    for call in (lambda: test.run({"n": 0}), lambda: test.run_many([{"n": 0}])):
        with pytest.raises(InputError, match=rf"(?s)mine\.py, {message}.*n=0"):
            call()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("seller_exaustion", "Did you mean 'seller_exhaustion'"),
        ("ema-cross", "Did you mean 'ema_cross'"),
        ("", "Choose from: .*rsi_reversion"),
        ("absent/mine.py", r"Cannot read the strategy file absent.mine\.py"),
    ],
)
def test_an_unknown_name(name, message):
    with pytest.raises(InputError, match=message):
        load_strategy(name)


@pytest.mark.parametrize(
    ("body", "below"),
    [
        ("return {}['key']", r"in \S*other\.py, line 3:\n    return {}\['key'\]\nKeyError"),
        ("return json.loads('x')", r"in \S*other\.py, line 3:\n.*\nin \S*json\S*, line \d+:(?s:.*)JSONDecodeError"),
        ("return f.shift(bars.close, -1)", r"in \S*other\.py, line 3:\n.*\nA negative shift"),
        ("return helper(bars)", r"(in .*\n.*\n){3}\.\.\. [\d,]+ more calls \.\.\.\n(in .*\n.*\n){3}RecursionError"),
    ],
)
def test_the_calls_below_the_users_line_are_shown_unless_they_are_ours(write, body, below):
    path = Path(write(source(hold="other.helper(bars)") + "import other\n"))
    path.with_name("other.py").write_text(f"import json, features as f\ndef helper(bars):\n    {body}\n")
    with pytest.raises(InputError, match=rf"mine\.py, line 6:\n.*\n{below}"):
        Backtest(load_strategy(path), BARS).run()


def test_a_neighbour_s_syntax_error_is_placed_in_its_own_file(write):
    path = Path(write("import other\n"))
    path.with_name("other.py").write_text("\nx = (\n")
    with pytest.raises(InputError, match=r"mine\.py, line 3:\n    import other\nin \S*other\.py, line 2:\n    x = \("):
        load_strategy(path)


def test_a_missing_column_is_one_line_for_a_built_in_and_names_the_line_of_a_users_own(write):
    bars = BARS.drop(columns="volume")
    with pytest.raises(InputError, match=r"\AThe strategy SellerExhaustion needs volume[^\n]*\Z"):
        Backtest("seller_exhaustion", bars).run()
    with pytest.raises(InputError, match=r"mine\.py, line 6:\n.*f\.obv\(bars\).*\nThe bars have no 'volume' column"):
        Backtest(write(source(hold="f.obv(bars)")), bars).run()


REQUIRING = """class Mine(Strategy):
    n = Int(1, 3)
    def rules(self, bars):
        if self.n == 1:
            return Rules(require=False)
        return Rules(
            long=Side(True),
            require=self.n > 5,
        )
"""


@pytest.mark.parametrize(
    ("n", "line"), [(1, r"7:\n    return Rules\(require=False"), (2, r"10:\n    require=self.n > 5")]
)
def test_a_false_require_names_its_line(write, n, line):
    tester = Backtest(write(REQUIRING), BARS)
    with pytest.raises(InputError, match=rf"mine\.py, line {line}"):
        tester.run({"n": n})
