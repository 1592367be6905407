"""Which device computes the features."""

import warnings

from features.errors import DeviceError, unknown
from features.gpu import troubleshooting
from features.gpu.parity import checked_gpu
from features.gpu.runtime import Gpu, is_forbidden

DEVICES = ("auto", "cpu", "cuda")


def check_device_name(device: str) -> None:
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)


def rule_out_gpu(device: str) -> str | None:
    """Why the CPU is used, where that is known without importing CuPy. For "cuda" such a reason is an error."""
    check_device_name(device)
    if device == "cpu":
        return "The device is set to 'cpu'."
    if troubleshooting.has_cupy() and not is_forbidden():
        return None
    reason = troubleshooting.CPU_WORKER if is_forbidden() else troubleshooting.why_no_cupy()
    if device == "cuda":
        raise DeviceError(reason)
    return reason


def choose_gpu(device: str) -> Gpu | str:
    """A card that agrees with the CPU, or the reason to use the CPU. This may start CUDA."""
    if reason := rule_out_gpu(device):
        return reason
    try:
        return checked_gpu()
    except DeviceError as error:
        return give_up_gpu(device, error)


def give_up_gpu(device: str, error: DeviceError) -> str:
    """Raises for "cuda". For "auto" it warns, since whoever installed CuPy expects the GPU, and returns the reason."""
    if device == "cuda":
        raise error
    warnings.warn(f"Computing on the CPU. {error}", RuntimeWarning, stacklevel=2)
    return str(error)
