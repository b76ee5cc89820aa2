// Counts to narrow ones and a list of exceptions. A warp owns runs of 32 counts, and a lane one of
// each.
//
// Variants: COUNT=int32,int64 INDEX=int32,int64

#include "warp.cuh"

typedef int int32;
typedef long long int64;

__device__ __forceinline__ int64 first_run() {
  return (int64)blockIdx.x * blockDim.x + threadIdx.x / 32 * 32;
}

// Adds to `found` the counts that are not zero, and that do not fit a uint8, an int8 and an int16.
extern "C" __global__ void __launch_bounds__(256)
census(const COUNT *counts, int64 n, unsigned long long *found) {
  int lane = threadIdx.x % 32;
  unsigned long long nonzero = 0, not_unsigned = 0, not_signed = 0, not_short = 0;
  for (int64 run = first_run(); run < n; run += (int64)gridDim.x * blockDim.x) {
    COUNT count = run + lane < n ? counts[run + lane] : 0;
    nonzero += __popc(__ballot_sync(ALL, count != 0));
    not_unsigned += __popc(__ballot_sync(ALL, count < 0 || count > 255));
    not_signed += __popc(__ballot_sync(ALL, count < -128 || count > 127));
    not_short += __popc(__ballot_sync(ALL, count < -32768 || count > 32767));
  }
  if (lane > 0) return;
  atomicAdd(found + 0, nonzero);
  atomicAdd(found + 1, not_unsigned);
  atomicAdd(found + 2, not_signed);
  atomicAdd(found + 3, not_short);
}

// `low` has two bytes a count if `most` needs them, and else one.
extern "C" __global__ void __launch_bounds__(256)
split(const COUNT *counts, int64 n, int least, int most, void *low, int64 n_low,
      INDEX *where, COUNT *extra, unsigned long long *n_listed) {
  int lane = threadIdx.x % 32;
  for (int64 run = first_run(); run < n; run += (int64)gridDim.x * blockDim.x) {
    int64 i = run + lane;
    COUNT count = i < n ? counts[i] : 0;
    bool outside = count < least || count > most;
    if (i < n_low && most > 255) ((short *)low)[i] = outside ? 0 : (short)count;
    if (i < n_low && most <= 255) ((unsigned char *)low)[i] = outside ? 0 : (unsigned char)count;
    unsigned listed = __ballot_sync(ALL, outside);
    unsigned long long at = lane == 0 && listed ? atomicAdd(n_listed, __popc(listed)) : 0;
    at = __shfl_sync(ALL, at, 0) + __popc(listed & ((1u << lane) - 1));
    if (outside) where[at] = i, extra[at] = count;
  }
}
