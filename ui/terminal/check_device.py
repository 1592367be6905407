"""The `check-device` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from ui.sections.model import Table
from ui.terminal.options import Json

if TYPE_CHECKING:
    from backtest.diagnosis import Diagnosis


def check_device(
    as_json: Json = False,
    benchmark: Annotated[bool, Option("--benchmark", help="Also time each mode on three kinds of work.")] = False,
    require_gpu: Annotated[bool, Option("--require-gpu", help="Exit with status 3 if there is no GPU.")] = False,
) -> None:
    """Check that the GPU works and gives the CPU's numbers, or say what is missing."""
    from backtest import DeviceError
    from backtest.diagnosis import diagnose
    from ui.terminal import printing

    found = diagnose(benchmark=benchmark)
    if as_json:
        printing.print_json(found.as_dict())
    else:
        _print(found)
    if found.problem and (found.cards or require_gpu):  # a card that fails a check is a failure either way
        raise DeviceError(found.problem)


def _print(found: "Diagnosis") -> None:
    from ui.terminal.printing import print_table, say

    say(f"System: {found.system}")
    say(f"NVIDIA driver: {f'supports CUDA {found.driver}' if found.driver else 'none found'}")
    say(f"CuPy: {f'{found.cupy}, for CUDA {found.cuda_runtime}' if found.cupy else 'not available'}")
    for card in found.cards:
        memory = f"{card.free_bytes / 2**30:.1f} of {card.total_bytes / 2**30:.1f} GiB free"
        say(f"{card}: compute capability {card.capability}, {memory}")
    for check in found.checks:
        say(f"{'ok    ' if check.passed else 'FAILED'} {check.name}: {check.detail}", None if check.passed else "red")
    if found.timings:
        rows = [
            [each.workload, each.engine, f"{each.candidate_bars_per_second / 1e6:,.0f}", f"{each.gain:.2f}x"]
            for each in found.timings
        ]
        print_table(Table(("Work", "Mode", "Million candidate-bars a second", "Gain"), rows, left=2))
    if found.problem is None:
        say("\nThe GPU works.", "bold green")
    elif not found.cards:
        say(f"\nNo GPU can be used, so everything runs on the CPU. {found.problem}")
        if found.install:
            say(f"To install it: {found.install}")
