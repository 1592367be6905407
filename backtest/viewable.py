"""How results and runs show themselves in a notebook. It alone calls `ui`, and only once a view is asked for.

This is the one import against the grain. These views must be methods, and must show what the report shows. A registry
would need the user to import `ui` first, and a second set of charts would drift. A search never loads Plotly.
"""

import os
import sys
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def views() -> ModuleType:
    from ui import notebook

    return notebook


def in_notebook() -> bool:
    """Whether IPython runs this in a kernel, as it does for Jupyter, VS Code and Colab."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@dataclass(frozen=True, eq=False, repr=False)
class Viewable:
    origin: object = field(default=None, kw_only=True)
    """The backtester or the search that made it, which a report needs."""

    def plot(self) -> "Figure":
        """The equity against buy-and-hold, above its drawdown, as a Plotly figure."""
        return views().plot(self)

    def report(self, path: str | os.PathLike[str], *, tz: str | None = None) -> None:
        """Writes one HTML file that opens offline. `tz` is the zone in which times are shown."""
        views().write_report(self, path, tz)

    def _repr_html_(self) -> str:
        return str(views().html_of(self))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"origin": None}  # a strategy that was loaded from a file cannot be pickled
