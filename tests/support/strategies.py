"""Seeded random expressions and strategies, each of which can be built for the product or for the references.

A *kit* holds the indicators, and what rules are made of. `PRODUCT` is the real thing. `STEPWISE` is the references,
except that an indicator which rounds is the product's, computed alone on a plain column: the two kits then agree to the
last bit, ties included. Those indicators have their own tests against the plain ones.
"""

import operator
import random
from types import SimpleNamespace

import pandas as pd

import backtest
import features
from backtest import Float, Int, Strategy
from tests.support import reference_features, reference_simulator

_INDICATORS = [name for name in features.__all__ if hasattr(reference_features, name)]
_RULES = [name for name in backtest.__all__ if hasattr(reference_simulator, name)]


def _alone(name):
    def indicator(source, window):
        columns = vars(source) if name == "atr" else {"close": source}
        frame = pd.DataFrame({label: series.values for label, series in columns.items()})
        values = compute(frame, lambda f, b: getattr(f, name)(b if name == "atr" else b.close, window))
        return reference_features.Series(values)

    return indicator


PRODUCT = SimpleNamespace(
    **{name: getattr(features, name) for name in _INDICATORS},
    **{name: getattr(backtest, name) for name in _RULES},
    session=lambda bars, hours, tz: bars.session(hours, tz=tz),
)
STEPWISE = SimpleNamespace(
    **{name: getattr(reference_features, name) for name in _INDICATORS}
    | {name: _alone(name) for name in ("sma", "std", "zscore", "ema", "rsi", "atr")}
    | {name: getattr(reference_simulator, name) for name in reference_simulator.__all__},
    session=lambda bars, hours, tz: reference_simulator.Session(hours, tz),
)


def compute(frame, expression):
    """The product's values of `expression(f, bars)`."""
    return features.build_features(frame, lambda b: {"x": expression(features, b)}, device="cpu")["x"].to_numpy()


def strategy_of(define, **parameters):
    """A strategy whose rules are `define(kit, bars, **values of the parameters)`."""

    def rules(self, bars):
        return define(PRODUCT, bars, **{name: getattr(self, name) for name in parameters})

    return type("Sample", (Strategy,), {**parameters, "rules": rules})


class RandomExpressions:
    """Draws expressions that often reuse earlier parts. The seed decides their shape, whatever the numbers."""

    def __init__(self, seed, f, bars, *, windows=(1, 2, 3, 7, 8, 20, 65), numbers=(0.0, 0.5, 1.0, 2.0)):
        self.random, self.f, self.bars = random.Random(seed), f, bars
        self.windows, self.numbers = windows, numbers
        self.made = [bars.open, bars.high, bars.low, bars.close, bars.volume]

    def window(self):
        return self.random.choice(self.windows)

    def constant(self):
        return self.random.choice(self.numbers)

    def series(self, depth):
        f, pick = self.f, self.random.choice
        if depth == 0:
            return pick(self.made)
        x = self.series(depth - 1)
        arithmetic = [operator.add, operator.sub, operator.mul, operator.truediv, f.minimum, f.maximum]
        rolling = [f.shift, f.sma, f.ema, f.std, f.zscore, f.rsi, f.highest, f.lowest]
        ways = [
            lambda: pick(arithmetic)(x, self.series(depth - 1)),
            lambda: pick(arithmetic)(*self.random.sample([x, self.constant()], 2)),
            lambda: pick(rolling)(x, self.window()),
            lambda: pick(rolling)(x, self.window()) - pick(rolling)(x, self.window()),
            lambda: pick([f.abs, operator.neg])(x) + f.atr(self.bars, self.window()),
            lambda: f.where(self.condition(depth - 1), x, pick([self.constant(), pick(self.made)])),
        ]
        self.made.append(pick(ways)())
        return self.made[-1]

    def comparison(self, depth):
        f, pick, x = self.f, self.random.choice, self.series(depth)
        compare = pick([operator.lt, operator.le, operator.gt, operator.ge, operator.ne, f.cross_above, f.cross_below])
        return compare(x, pick([f.shift, f.sma, f.ema])(x, self.window() + 1) + pick([0.0, self.constant()]))

    def condition(self, depth):
        if depth == 0:
            return self.comparison(0)
        ways = [
            lambda: self.condition(depth - 1) & self.comparison(depth - 1),
            lambda: self.condition(depth - 1) | self.condition(depth - 1),
            lambda: ~self.condition(depth - 1),
            lambda: self.f.shift(self.condition(depth - 1), self.window()),
            lambda: self.comparison(depth),
        ]
        return self.random.choice(ways)()


def random_rules(seed, orders=False):
    """A function `(kit, bars, **parameters) -> Rules` for prices that move about 1 a bar, with any kind of level.

    With `orders`, sides also draw limits, triggers, risk, leverage, cooldowns and break-even levels.
    """

    def define(kit, bars, *, short_window=3, long_window=20, amount=2.0, variant=0):
        draw = RandomExpressions(
            f"{seed} {variant}", kit, bars, windows=(short_window, long_window, 2, 4), numbers=(amount, 0.0, 1.0, 2.0)
        )
        pick = draw.random.choice

        def level(kinds, direction):
            kind = pick(kinds)
            if kind is None:
                return None
            top, bottom, mean = draw.window(), draw.window(), draw.window()
            slow = (lambda: kit.highest(bars.high, top) - kit.lowest(bars.low, bottom), lambda: kit.atr(bars, mean))
            size = pick([amount, 1.0, 4.0, *slow, bars.volume / 16 - 0.5])
            size = size() if callable(size) else size  # the reference computes a series as soon as it is named
            value = {"price": bars.close + direction * size, "fraction": size / 64}.get(kind, size)
            return getattr(kit.Level, kind)(value)

        def options(sign, stop):
            chosen = {
                "risk": pick([None, 0.01, 0.2]) if stop else None,
                "leverage": pick([None, None, 1, 3.0, 3.0, 40.0]),
                "cooldown": pick([None, None, 0, 1, short_window, long_window]),
                "break_even": level([None, "price", "distance", "fraction", "risk" if stop else None], sign),
            }
            if order := pick([None, "limit", "limit", "trigger", "trigger"]):
                chosen[order] = level(["price", "distance", "fraction"], -sign if order == "limit" else sign)
                chosen["expires"] = pick([None, 2, short_window, long_window])
            return {name: value for name, value in chosen.items() if value is not None}

        def side(sign):
            stop = level([None, "price", "distance", "fraction"], -sign)
            entry = draw.condition(pick([0, 1, 2])) & (bars.volume < pick([4, 30, 100]))
            return kit.Side(
                entry | (sign * (bars.volume - 50) > 35) if orders else entry,  # many orders never fill
                exit=draw.condition(1) & (bars.volume > pick([10, 80])) if pick([True, False]) else None,
                stop=stop,
                target=level([None, "price", "distance", "fraction", "risk" if stop else None], sign),
                trail=level([None, None, "distance", "fraction"], -sign),
                max_hold=pick([None, None, 1, short_window, long_window]),
                size=pick([1.0, 1.0, 0.5, 0.1]),
                **(options(sign, stop) if orders else {}),
            )

        signs = pick([{"long": 1}, {"short": -1}, {"long": 1, "short": -1}, {"long": 1, "short": -1}])
        return kit.Rules(**{name: side(sign) for name, sign in signs.items()})

    return define


def random_strategy(seed, orders=False):
    """`random_rules` as a strategy. Another `variant` gives rules of another shape."""
    return strategy_of(
        random_rules(seed, orders),
        short_window=Int(1, 8, default=3),
        long_window=Int(2, 70, default=20),
        amount=Float(0.5, 4.0, default=2.0),
        variant=Int(0, 2, default=0),
    )
