from tests.portfolio.conftest import unchecked_bars

__all__ = ["unchecked_bars"]
