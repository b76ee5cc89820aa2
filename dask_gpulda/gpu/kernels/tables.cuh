// What the kernels of priors that differ between documents share. sampling/row_learning.py explains
// tables, exposure and gain. In each kernel a warp takes one item after another, in its own room.

#include "gibbs.cuh"

#pragma constants dask_gpulda.sampling.prior_rows: FRACTION_BITS

constexpr int WARPS = 4;

// The warps' rooms are in shared memory, unless they are too large and there is `scratch`.
struct Rooms {
  void *scratch;
  long long bytes_each;

  __device__ __forceinline__ void *mine() const {
    extern __shared__ __align__(16) char in_shared[];
    if (scratch) return (char *)scratch + row_of_warp() * bytes_each;
    return in_shared + threadIdx.x / 32 * bytes_each;
  }
};

// digamma(alpha + n) - digamma(alpha): its first terms, and an integral for the others.
__device__ __forceinline__ float digamma_rise(float alpha, int n) {
  constexpr int TERMS = 6;
  float sum = 0.f;
  for (int i = 0; i < min(n, TERMS); i++) sum += __fdividef(1.f, alpha + i);
  if (n <= TERMS) return sum;
  float from = alpha + (TERMS - 0.5f), to = from + (n - TERMS);
  return sum + log1pf((n - TERMS) / from) + (1.f / (to * to) - 1.f / (from * from)) / 24.f;
}

// What the prior `own` adds to the log-likelihood of `n` tokens, beside the prior `common`.
__device__ __forceinline__ float gain_of(float own, float common, int n) {
  return n ? lgammaf(own + n) - lgammaf(common + n) - (lgammaf(own) - lgammaf(common)) : 0.f;
}

// In fixed point, so that the order of the additions does not matter.
__device__ __forceinline__ void add_to_sum(long long *sum, float value) {
  long long whole = __float2ll_rn(value * (1 << FRACTION_BITS));
  atomicAdd((unsigned long long *)sum, (unsigned long long)whole);
}
