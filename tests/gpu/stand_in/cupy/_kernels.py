"""RawKernel: the source is compiled by g++ behind card.h, and its threads run one after another."""

import ctypes
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from cupy import _driver
from cupy._memory import allocations, ndarray

_HEADER = Path(__file__).with_name("card.h").read_text()
_FLAGS = ["-std=c++17", "-shared", "-fPIC", "-nostdlib", "-pipe", "-fno-math-errno", "-fno-strict-aliasing"]
_TRAPS = [
    "-fsanitize=alignment,shift,signed-integer-overflow,float-cast-overflow",
    "-fsanitize-undefined-trap-on-error",
]
_POINTERS = range(2**24, 2**48)  # where a whole number is too large to be one of the tests' counts
_compiled = set()


class CompileException(Exception):
    pass


@cache
def _load(code, options, fault):
    # NVRTC fuses multiplying and adding unless it is told not to.
    fusing = ["-O0", "-ffp-contract=off"] if "--fmad=false" in options else ["-O2", "-march=native"]
    flags = [*_FLAGS, *_TRAPS, *fusing, *(["-DFAULTY_SQRT"] if fault == "sqrt" else [])]
    names = re.findall(r"^KERNEL (\w+)\(", code, flags=re.MULTILINE)
    source = "\n".join([_HEADER, code, *(f"LAUNCHER({name})" for name in names)])
    library = Path(os.environ["STAND_IN_FOLDER"], hashlib.sha256(f"{flags}{source}".encode()).hexdigest() + ".so")
    if not library.exists():
        draft = library.with_suffix(f".{os.getpid()}")
        done = subprocess.run(
            ["g++", *flags, "-x", "c++", "-", "-o", draft], input=source, text=True, capture_output=True
        )
        if done.returncode:
            raise CompileException(done.stderr)
        draft.replace(library)
    return ctypes.CDLL(str(library))


class RawKernel:
    def __init__(self, code, name, options=()):
        if not isinstance(options, tuple):
            raise TypeError("Argument 'options' has incorrect type (expected tuple)")
        self.code, self.name, self.options = code, name, options

    def __call__(self, grid, block, args):
        card, (blocks,), (threads,) = _driver.current_card(), grid, block
        if not (0 < blocks < 2**31 and 0 < threads <= 1024):
            raise _driver.CUDARuntimeError(9)
        if (fault := os.environ.get("STAND_IN_FAULT")) == "timeout":
            raise _driver.CUDARuntimeError(702)
        if self.code not in _compiled:
            _compiled.add(self.code)
            _driver.log("compile")
        _driver.log("launch", name=self.name, card=card, threads=blocks * threads)
        if _driver.only_counts():
            _pretend(self.name, args)
            return
        launch = getattr(_load(self.code, self.options, fault), f"launch_{self.name}")
        cells = b"".join(_cell(arg, card) for arg in args)
        status = launch(blocks, threads, cells, len(args))
        if status or not all(each.is_intact() for each in allocations):
            raise _driver.CUDARuntimeError(status or 700)


def _pretend(name, args):
    """How many bits are set is the only result that steers the host."""
    if name == "rank_lines":
        bits, _, totals, *_ = args
        totals._values[...] = round(64 * bits.shape[-1] * float(os.environ["STAND_IN_COUNTING"]))


def _cell(arg, card):
    """The eight bytes that a kernel gets for an argument."""
    if type(arg) in (np.int64, np.float64):
        return arg.tobytes()
    if not isinstance(arg, ndarray):
        raise TypeError(f"Unsupported type {type(arg)}")
    if arg._allocation.card != card:
        raise ValueError("The array is on another card than the current one.")
    if arg.dtype == np.int64:  # it may hold addresses, and each must be of live memory on this card
        spans = [each.span for each in allocations if each.card == card]
        for number in np.unique(arg._values).tolist():
            if number in _POINTERS and not any(number in span for span in spans):
                raise _driver.CUDARuntimeError(700)
    return np.int64(arg.data.ptr).tobytes()
