"""NVIDIA's own compiler, which needs no card."""

import ctypes
from functools import cache
from importlib import metadata

from tests.gpu.support import lack


@cache
def _library():
    try:
        files = metadata.files("nvidia-cuda-nvrtc")
    except metadata.PackageNotFoundError:
        files = []
    # The built-ins go first: NVRTC opens them by name, and they are not on the library path.
    paths = sorted(
        str(file.locate()) for file in files if file.name.startswith(("libnvrtc-builtins.so", "libnvrtc.so"))
    )
    return [ctypes.CDLL(path) for path in paths][-1] if paths else lack("the package nvidia-cuda-nvrtc")


def compile_cuda(source, options):
    """The PTX, and the log, which has ptxas's account of each kernel."""
    nvrtc, program = _library(), ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None) == 0

    def read(what):
        size = ctypes.c_size_t()
        assert getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size)) == 0
        text = ctypes.create_string_buffer(size.value)
        assert getattr(nvrtc, f"nvrtcGet{what}")(program, text) == 0
        return text.value.decode()

    try:
        flags = [each.encode() for each in (*options, "--ptxas-options=-v")]
        status = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
        assert status == 0, read("ProgramLog")
        return read("PTX"), read("ProgramLog")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
