"""The GPU's backend: CUDA kernels that CuPy compiles and launches. Importing this package does not import CuPy."""
