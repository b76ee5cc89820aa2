// The twin of sampling/random.py: every random number is a hash of its place in the fit.

typedef unsigned long long Key;

#pragma constants dask_gpulda.sampling.protocol: GOLDEN

__device__ __forceinline__ Key subkey(Key key, long long index) {
  Key bits = key + GOLDEN * (Key)(index + 1);
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ull;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBull;
  return bits ^ (bits >> 31);
}

// In [0, 1).
__device__ __forceinline__ float uniform(Key key) { return (int)(key >> 40) * 0x1p-24f; }

// In [0, n).
__device__ __forceinline__ int below(Key key, int n) { return ((key >> 32) * (Key)n) >> 32; }
