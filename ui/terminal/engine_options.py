"""The options that say where the work is done."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from backtest import Engine


def _option(help: str, default: str | bool = True, metavar: str | None = None) -> Any:
    return Option(help=help, show_default=default, metavar=metavar, rich_help_panel="Machine")


Device = Annotated[str | None, _option("auto, cpu or cuda.", "auto, or USE_SPECTRE_CUDA", "NAME")]


@dataclass(frozen=True)
class EngineOptions:
    workers: Annotated[int | None, _option("Processes that simulate; 1 starts none.", "one for each core")] = None
    device: Device = None
    gpus: Annotated[str | None, _option("Run whole backtests on these GPUs: 0,1 or all.", metavar="LIST")] = None
    workers_per_gpu: Annotated[int | None, _option("With --gpus.", "1")] = None
    cluster: Annotated[str | None, _option("A Dask scheduler: tcp://host:8786.", metavar="ADDRESS")] = None
    timeout: Annotated[float | None, _option("Give up on a silent worker or strategy.", "300", "SECONDS")] = None

    def start(self) -> "Engine":
        from backtest import Engine
        from ui.terminal.environment import default_device

        device = self.device or ("auto" if self.gpus else default_device())
        return Engine(
            workers=self.workers,
            device=device,
            gpus=self.gpus,
            workers_per_gpu=self.workers_per_gpu,
            cluster=self.cluster,
            timeout=self.timeout,
        )


def brief_mode(engine: "Engine") -> str:
    """Without why it is the CPU, which a search says once, as it starts."""
    return str(engine).partition(". ")[0]
