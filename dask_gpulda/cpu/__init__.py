"""The CPU twin of `gpu/`: the same files and results of the same quality, in Numba."""
