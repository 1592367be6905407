"""Why there is no usable GPU, and what to do about it. Nothing here starts CUDA."""

import ctypes
import os
import platform
import sys
from importlib.util import find_spec

FORKED = (
    "CUDA cannot be used in a process that was forked after CUDA had started. "
    "Use the GPU in the main process, or start this one with 'spawn'."
)
CPU_WORKER = (
    "The workers of the pool run on the CPU only, since CUDA does not survive a fork. Write the strategy with the "
    "operators of `features`, which run on the GPU by themselves, or give each worker a card with --gpus."
)
_NOT_STARTED, _OLD_DRIVER, _BUSY, _NO_CARD, _TIMED_OUT, _MISMATCH = 3, 35, 46, 100, 702, 803  # CUDA's error numbers
_OLDEST_CARD_FOR_13 = "Cards older than the T4 and RTX 20 series need cuda12."
_IMPORTED_IN = os.getpid()


def can_have_cuda() -> bool:
    return platform.system() != "Darwin"


def has_cupy() -> bool:
    return can_have_cuda() and find_spec("cupy") is not None


def why_no_cupy() -> str:
    if can_have_cuda():
        return "CuPy is not installed. For an NVIDIA card, install the extra cuda12 or cuda13."
    if platform.machine() == "arm64":
        return "Apple's Metal has no float64, which exact results need, so a Mac computes on the CPU."
    return "CUDA does not run on macOS, so a Mac computes on the CPU."


def driver_version() -> int | None:
    """The newest CUDA that the installed driver supports, such as 12040 for 12.4. None if there is no driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    return None if driver.cuDriverGetVersion(ctypes.byref(version)) else version.value


def version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def extra_to_install() -> str:
    """cuda12 runs on newer drivers too, so it is the answer unless the driver is known to be one."""
    return "cuda13" if (driver_version() or 0) >= 13_000 else "cuda12"


def install_command() -> str:
    return f"poetry install --extras {extra_to_install()}"


def cuda_status(error: BaseException) -> int | None:
    """CUDA's error number, if CuPy raised this because a call to CUDA failed."""
    return getattr(error, "status", None) if type(error).__name__ in ("CUDARuntimeError", "CUDADriverError") else None


def explain(error: Exception) -> str:
    """The cause and the remedy of an error that CuPy raised."""
    said = f"{type(error).__name__}: {' '.join(str(error).split()):.600}"
    status = cuda_status(error)
    reinstall = f"Uninstall every CuPy package, then run `{install_command()}`."
    if status == _NOT_STARTED:
        return _explain_no_start()
    if status == _OLD_DRIVER:
        return _explain_driver(reinstall)
    if status == _NO_CARD and "CUDA_VISIBLE_DEVICES" in os.environ:
        visible = os.environ["CUDA_VISIBLE_DEVICES"]
        return f"CUDA finds no card, and CUDA_VISIBLE_DEVICES is {visible!r}. Unset it, or name a card that exists."
    if status == _NO_CARD:
        return "The NVIDIA driver finds no card. See what `nvidia-smi` lists; a container needs `--gpus all`."
    if status == _BUSY:
        return "The card is busy, or reserved for one process. End the other process, and use one worker for each GPU."
    if status == _TIMED_OUT:
        return (
            "The card drives a display, whose watchdog ended a launch that took too long. Use a smaller population or "
            "a card without a display, raise the limit (TdrDelay on Windows), or use --device cpu."
        )
    if status == _MISMATCH:
        return "The NVIDIA driver's libraries do not match its kernel module. Restart the machine."
    if status is not None:
        return f"The GPU failed ({said}). Run `evoback check-device`, or use --device cpu."
    if isinstance(error, ImportError):
        return f"CuPy is installed but cannot be imported ({said}). {reinstall}"
    if isinstance(error, PermissionError):
        return f"CuPy cannot keep compiled kernels ({said}). Set CUPY_CACHE_DIR to a folder that it may write to."
    return f"CuPy cannot compile or run kernels ({said}). {reinstall} {_OLDEST_CARD_FOR_13}"


def _explain_no_start() -> str:
    """A fork is only one cause of this error, and shows here only if it came after this module's import."""
    driver = "See if `nvidia-smi` works; if the driver was updated or the machine has slept, restart the machine."
    if os.getpid() != _IMPORTED_IN:
        return f"CUDA could not start, and this process is a fork. {FORKED} If it fails there too: {driver}"
    return f"CUDA could not start (error 3). {driver} If this process is a fork, start it with 'spawn' instead."


def _explain_driver(reinstall: str) -> str:
    version = driver_version()
    if version is None:
        return "No NVIDIA driver is installed. Install one; in Colab, choose a runtime with a GPU."
    remedy = f"Update the driver, or change CuPy. {reinstall}" if version >= 12_000 else "Update the driver."
    return f"The NVIDIA driver supports CUDA up to {version_text(version)}, too old for this CuPy. {remedy}"
