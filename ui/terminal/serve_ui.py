"""The `ui` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ui.terminal.command import warn
from ui.terminal.options import DEFAULT_STORE, StoreFile
from ui.terminal.streams import tell


def ui(
    host: Annotated[str, Option(metavar="ADDRESS", help="Listen here. There is no login.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="NUMBER", help="0 takes any free port.")] = 8501,
    strategies: Annotated[Path | None, Option(metavar="DIR", help="Offer the strategy files in this folder.")] = None,
    store: StoreFile = DEFAULT_STORE,
) -> None:
    """Open the workbench, to use in a browser."""
    from backtest import InputError
    from backtest.runs import Store
    from ui.terminal.environment import default_device, default_population
    from ui.web import server
    from ui.web.loading import Defaults
    from ui.web.paths import Paths

    folder = strategies and strategies.expanduser()
    if folder and not folder.is_dir():
        raise InputError(f"--strategies must name a folder, and {folder} is not one.")
    if not host.strip():
        raise InputError("--host needs an address, such as 127.0.0.1.")
    Store(store).runs()  # one that cannot be read is refused now
    defaults = Defaults(default_population(), default_device())
    port = server.free_port(host, port)
    if host not in server.LOOPBACK:
        warn(f"anyone who can reach {host} can read the data files here, upload more, and run searches.")
    tell(f"The workbench is at http://{f'[{host}]' if ':' in host else host}:{port} (Ctrl-C ends it)")
    server.serve(host, port, Paths(Store(store).path, folder), defaults)
