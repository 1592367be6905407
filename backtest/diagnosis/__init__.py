"""Finds out what this machine has, whether its GPUs work, and what they gain. It prints nothing."""

from backtest.diagnosis.checks import Diagnosis, diagnose
from backtest.execution.engine import MAX_WORKERS, usable_cores

__all__ = ["MAX_WORKERS", "Diagnosis", "diagnose", "usable_cores"]
