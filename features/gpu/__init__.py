"""The GPU's backend: CUDA kernels that CuPy compiles and launches. Importing this package does not import CuPy.

- One launch serves all the work that is ready. Recurrences go last, since one takes as long as a thousand.
- One kernel interprets any formula. A shape gets fused code of its own only once its work repays compiling that.
- Bits are counted before values get room, so the size of a call does not depend on the worst case.
- The trade loop finds each candidate's bits and values by address, so one launch trades the answers of many calls.
- Each long kernel takes a range of bars and keeps its state in memory, so that it can be sliced for a watchdog.
"""
