"""A stand-in for the few parts of CuPy that evoback uses. It runs CUDA C through g++, and is as strict as a card.

The environment sets it up, so that spawned processes follow:

- STAND_IN_CARDS: how many cards the machine has; STAND_IN_MEMORY: the bytes of each.
- STAND_IN_TAKEN: bytes of those that another program takes just after any look at the free memory.
- STAND_IN_FAULT: "driver" (there is none), "start" (CUDA's error 3), "sqrt" (rounded to float32), "crash"
  (starting kills the process) or "timeout" (a watchdog ends every launch).
- STAND_IN_WATCHDOG: if set, the cards drive a display.
- STAND_IN_COUNTING: if set, kernels are logged but not run. It is the share of the bits that then count as set.
- STAND_IN_BUSY: a card that refuses every context. STAND_IN_EXCLUSIVE: if set, each card serves one process at a time.
- STAND_IN_FOLDER: for compiled kernels. STAND_IN_LOG: a file that gets a JSON line for each event.
"""

from types import SimpleNamespace

from cupy import _driver
from cupy._kernels import CompileException, RawKernel
from cupy._memory import OutOfMemoryError, empty, get_default_memory_pool, memory_info, ndarray

__all__ = ["RawKernel", "cuda", "empty", "get_default_memory_pool", "ndarray"]
__version__ = "14.2.0+stand.in"

cuda = SimpleNamespace(
    Device=_driver.Device,
    compiler=SimpleNamespace(CompileException=CompileException),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=SimpleNamespace(
        CUDARuntimeError=_driver.CUDARuntimeError,
        deviceGetPCIBusId=lambda device: f"0000:{_driver.card(device):02X}:00.0",
        deviceGetAttribute=_driver.attribute,
        deviceSynchronize=lambda: _driver.log("wait"),
        getDevice=_driver.current_device,
        getDeviceCount=lambda: len(_driver.start()),
        getDeviceProperties=lambda device: {"name": b"Stand-in %d" % _driver.card(device), "major": 7, "minor": 5},
        memGetInfo=memory_info,
        runtimeGetVersion=lambda: 13_000,
        setDevice=_driver.set_device,
    ),
)
_driver.log("import")
