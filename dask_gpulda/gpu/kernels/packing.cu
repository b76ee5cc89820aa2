// Counts to bytes and a list of exceptions. A warp owns runs of 32 counts, and a lane one of each.
//
// Variants: COUNT=int32,int64 INDEX=int32,int64

#include "warp.cuh"

typedef int int32;
typedef long long int64;

__device__ __forceinline__ int64 first_run() {
  return (int64)blockIdx.x * blockDim.x + threadIdx.x / 32 * 32;
}

// Adds to `found` the counts that are not zero, that do not fit a uint8, and that do not fit an
// int8.
extern "C" __global__ void __launch_bounds__(256)
census(const COUNT *counts, int64 n, unsigned long long *found) {
  int lane = threadIdx.x % 32;
  unsigned long long nonzero = 0, not_unsigned = 0, not_signed = 0;
  for (int64 run = first_run(); run < n; run += (int64)gridDim.x * blockDim.x) {
    COUNT count = run + lane < n ? counts[run + lane] : 0;
    nonzero += __popc(__ballot_sync(ALL, count != 0));
    not_unsigned += __popc(__ballot_sync(ALL, count < 0 || count > 255));
    not_signed += __popc(__ballot_sync(ALL, count < -128 || count > 127));
  }
  if (lane < 3)
    atomicAdd(found + lane, lane == 0 ? nonzero : lane == 1 ? not_unsigned : not_signed);
}

extern "C" __global__ void __launch_bounds__(256)
split(const COUNT *counts, int64 n, int least, int most, void *low, int64 n_low,
      INDEX *where, COUNT *extra, unsigned long long *n_listed) {
  int lane = threadIdx.x % 32;
  for (int64 run = first_run(); run < n; run += (int64)gridDim.x * blockDim.x) {
    int64 i = run + lane;
    COUNT count = i < n ? counts[i] : 0;
    bool outside = count < least || count > most;
    if (i < n_low) ((unsigned char *)low)[i] = outside ? 0 : (unsigned char)count;
    unsigned listed = __ballot_sync(ALL, outside);
    unsigned long long at = lane == 0 && listed ? atomicAdd(n_listed, __popc(listed)) : 0;
    at = __shfl_sync(ALL, at, 0) + __popc(listed & ((1u << lane) - 1));
    if (outside) where[at] = i, extra[at] = count;
  }
}
