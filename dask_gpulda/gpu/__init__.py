"""CUDA kernels and their CuPy wrappers. Only a process with a GPU imports these files."""
