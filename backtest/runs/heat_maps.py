"""Heat maps around the winner of a stored run."""

from backtest.backtester import Backtester
from backtest.errors import InputError
from backtest.runs.resuming import stored_backtester, stored_strategy
from backtest.simulation.metrics import same_metrics
from backtest.store.reading import StoredRun
from backtest.validation.heat_map import HeatMap, heat_map


def heat_map_axes(run: StoredRun) -> list[str]:
    """The parameters that one can show: first those that move the winner's score the most. It runs no code."""
    summary = run.summary()
    moves = summary["evidence"].get("sensitivity", {}) if summary else {}

    def spread(name: str) -> float:
        scores = [each["score"] for each in moves.get(name, []) if each["score"] is not None]
        return float(max(scores) - min(scores)) if scores else 0.0

    names = [column["name"] for column in run.columns if column["kind"] not in ("fixed", "condition")]
    return sorted(names, key=spread, reverse=True)


def stored_heat_map(run: StoredRun, x: str, y: str, tester: Backtester | None = None) -> HeatMap:
    """On its last training span. This runs its strategy: that of `tester`, which is the run's, or the stored one."""
    winner = run.winner()
    training = (tester or stored_backtester(run, stored_strategy(run)[0])).between(run.training_spans[-1])
    if not same_metrics(training.run(winner.params).metrics["final_equity"], winner.metrics["final_equity"]):
        raise InputError(
            f"The winner of run {run.id} no longer gives its stored result, so a heat map would not be this run's. "
            f"`backtest --run {run.id}` shows what differs."
        )
    return heat_map(training, run.request.search, winner.params, x, y)
