"""Which device computes the features."""

from features.errors import DeviceError, unknown

DEVICES = ("auto", "cpu", "cuda")


def choose_device(device: str) -> str:
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)
    if device == "cuda":
        raise DeviceError("This version computes on the CPU only. Use the device 'cpu' or 'auto'.")
    return "cpu"
