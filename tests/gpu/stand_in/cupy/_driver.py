"""Starting CUDA, and which card is which."""

import fcntl
import json
import os
import signal
import threading

_STATUSES = {
    3: "cudaErrorInitializationError: initialization error",
    9: "cudaErrorInvalidConfiguration: invalid configuration argument",
    35: "cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version",
    46: "cudaErrorDevicesUnavailable: CUDA-capable device(s) is/are busy or unavailable",
    100: "cudaErrorNoDevice: no CUDA-capable device is detected",
    101: "cudaErrorInvalidDevice: invalid device ordinal",
    700: "cudaErrorIllegalAddress: an illegal memory access was encountered",
    702: "cudaErrorLaunchTimeout: the launch timed out and was terminated",
    715: "cudaErrorIllegalInstruction: an illegal instruction was encountered",
}
_started_in, _cards = None, []
_contexts = set()
_thread = threading.local()


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(_STATUSES[status])
        self.status = status


def log(event, **facts):
    if path := os.environ.get("STAND_IN_LOG"):
        with open(path, "a") as file:
            line = {"event": event, "pid": os.getpid(), "visible": os.environ.get("CUDA_VISIBLE_DEVICES"), **facts}
            file.write(json.dumps(line) + "\n")


def only_counts():
    return bool(os.environ.get("STAND_IN_COUNTING"))


def attribute(number, device):
    """Only cudaDevAttrKernelExecTimeout."""
    card(device)
    return {17: int("STAND_IN_WATCHDOG" in os.environ)}[number]


def start():
    """The machine's numbers of the visible cards. As with CUDA, the first call settles them, and rules out forks."""
    global _started_in, _cards
    fault = os.environ.get("STAND_IN_FAULT")
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault in ("driver", "start"):
        raise CUDARuntimeError(35 if fault == "driver" else 3)
    if _started_in is None:
        _started_in, _cards = os.getpid(), _visible_cards()
        log("start")
    if _started_in != os.getpid():
        raise CUDARuntimeError(3)
    if not _cards:
        raise CUDARuntimeError(100)
    return _cards


def _visible_cards():
    """A card answers to its number and to a UUID. The list ends at the first entry that is neither."""
    present = range(int(os.environ.get("STAND_IN_CARDS", 2)))
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return list(present)
    names = {name: number for number in present for name in (str(number), f"GPU-{number:08x}")}
    cards = []
    for entry in os.environ["CUDA_VISIBLE_DEVICES"].split(","):
        if entry not in names:
            break
        cards.append(names[entry])
    return cards


def card(device):
    if not 0 <= device < len(start()):
        raise CUDARuntimeError(101)
    return _cards[device]


def current_device():
    start()
    return getattr(_thread, "device", 0)


def current_card():
    return _open_context(card(current_device()))


def set_device(device):
    """Since CUDA 12, this alone opens a context."""
    _open_context(card(device))
    _thread.device = device


def _open_context(number):
    if number not in _contexts:
        if os.environ.get("STAND_IN_BUSY") == str(number) or not _reserve(number):
            raise CUDARuntimeError(46)
        _contexts.add(number)
        log("context", card=number)
    return number


def _reserve(number):
    """The lock lasts as long as the process."""
    if os.environ.get("STAND_IN_EXCLUSIVE"):
        lock = os.open(f"{os.environ['STAND_IN_LOG']}.{number}", os.O_CREAT | os.O_RDWR)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return False
    return True


class Device:
    def __init__(self, device):
        self.id = device

    def use(self):
        set_device(self.id)

    def __enter__(self):
        self._before = current_device()
        self.use()
        return self

    def __exit__(self, *_):
        set_device(self._before)
