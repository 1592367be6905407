"""Every kernel compiles for real cards, to plain float64 arithmetic that spills no register."""

import re

import pytest

from backtest import Backtest
from backtest.diagnosis.benchmark import random_candidates
from backtest.simulation.gpu import portfolio_source, trade_source
from backtest.simulation.records import Position, Progress
from backtest.simulation.signals import Questions
from backtest.strategy.loading import builtin_names
from features.compiler.grouping import group
from features.compiler.programs import compile_program
from features.cpu.operators import OPERATORS
from features.gpu.codegen import REGISTERS, fused_source, interpreter_source, routine_of, scan_source
from features.gpu.parity import every_operator
from features.gpu.runtime import OPTIONS
from features.series import Bars
from tests.gpu.nvrtc import compile_cuda
from tests.support.bars import random_bars
from tests.support.internals import job_of
from tests.support.strategies import random_strategy

_ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")  # the first affects only float32
# A bracket's two sides and the targets are picked by number as the loop runs, so these records cannot be in registers.
_INDEXED_RECORDS = Progress.dtype.itemsize + Position.dtype.itemsize


def programs_of(name):
    if name == "operators":
        queries = [[(1.0, *every_operator(Bars(["open", "high", "low", "close", "volume"], None), 7).values())]]
    else:
        job = job_of(Backtest(random_strategy(2) if name == "random" else name, random_bars(0, 50)))
        candidates = [each | {"variant": 0} for each in random_candidates(job, 9, seed=0)]
        queries = Questions(job, candidates)
    return [compile_program(batch.shape, True, True) for batch in group(queries)]


def sources_of(name):
    if name == "fixed":
        return {scan_source(), interpreter_source(), trade_source()}

    def routines(program):
        wanted = [terms for query in program.queries for terms in (query.terms, *zip(query.values)) if terms]
        return tuple(routine_of(terms).terms for terms in wanted)

    return {fused_source(routines(program)) for program in programs_of(name)}


def faults_in(source, options, stack=0):
    """For a card's `compute_` type nothing is assembled, so there are no frames to check."""
    ptx, log = compile_cuda(source, (*options, *_ADDED_BY_CUPY))
    frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", log)
    kernels = len(re.findall(r"^KERNEL ", source, flags=re.MULTILINE))
    assert (ptx.count(".entry") if "-arch=compute_75" in options else len(frames)) >= kernels > 0
    found = {
        # Without an explicit rounding, the assembler may still fuse a multiplication with an addition.
        "fused": re.search(r"\b(fma|mad)\.\S*f64|\b(add|sub|mul)\.f64", ptx),
        "approximate": ".approx" in ptx,
        "float32": ".f32" in ptx,
        "spills": any(int(stores) or int(loads) for _, stores, loads in frames),
        "stack": any(int(size) > stack for size, _, _ in frames),
        "warnings": "warning" in log,
    }
    return [name for name, is_found in found.items() if is_found]


@pytest.mark.parametrize("card_type", ["sm_75", "sm_90"])
@pytest.mark.parametrize("name", ["fixed", "operators", "random", *builtin_names()])
def test_kernels_compile_without_fusing_float32_or_spills(name, card_type):
    sources = sources_of(name)
    assert sources
    for source in sources:
        stack = {trade_source(): _INDEXED_RECORDS, interpreter_source(): 8 * REGISTERS}.get(source, 0)
        assert faults_in(source, (*OPTIONS, f"-arch={card_type}"), stack) == []


def test_the_portfolio_loop_compiles_without_fusing_or_float32():
    """Its records lie in the card's memory anyway, and assembling it would double the time."""
    assert faults_in(portfolio_source(), (*OPTIONS, "-arch=compute_75")) == []


def test_those_faults_would_be_seen():
    narrowed = scan_source().replace("double total", "float total")
    assert faults_in(narrowed, ("-arch=sm_75", "--maxrregcount=24"))[:4] == ["fused", "float32", "spills", "stack"]


def test_the_parity_check_holds_every_operator_and_scan():
    (program,) = programs_of("operators")
    formulas = [*program.queries[0].values, *(each.formula for each in program.stored)]
    assert {line.op for formula in formulas for line in formula} == set(OPERATORS)
    assert {"formula", "smooth", "sums", "squares", "maxima", "minima"} <= {each.op for each in program.stored}
