// Drops the zeros from an array of bytes, and puts them back. A warp owns a run of 1,024 bytes, and
// takes it in 32 steps, in each of which a lane owns one byte. There is no shared memory.
//
// `present` has 33 words for each run: for each step the lanes whose byte is not zero, and then
// where the run's bytes start in `kept`. Runs lie there in any order.

#include "warp.cuh"

#pragma constants dask_gpulda.gpu.squeezing: RUN, RUN_WORDS

__device__ __forceinline__ int own_run() {
  return blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
}

extern "C" __global__ void __launch_bounds__(256)
squeeze(const unsigned char *bytes, int n, unsigned *present, unsigned char *kept, int *n_kept) {
  int run = own_run(), lane = threadIdx.x % 32, n_here = 0;
  if ((long long)run * RUN >= n) return;
  unsigned own_step = 0;
  for (int step = 0; step < 32; step++) {
    int i = run * RUN + step * 32 + lane;
    unsigned lanes = __ballot_sync(ALL, i < n && bytes[i] != 0);
    n_here += __popc(lanes);
    if (step == lane) own_step = lanes;
  }
  int at = __shfl_sync(ALL, lane == 0 ? atomicAdd(n_kept, n_here) : 0, 0);
  present[run * RUN_WORDS + lane] = own_step;
  if (lane == 0) present[run * RUN_WORDS + 32] = at;
  for (int step = 0; step < 32; step++) {
    unsigned lanes = __shfl_sync(ALL, own_step, step);
    if (lanes >> lane & 1)
      kept[at + __popc(lanes & ((1u << lane) - 1))] = bytes[run * RUN + step * 32 + lane];
    at += __popc(lanes);
  }
}

extern "C" __global__ void __launch_bounds__(256)
restore(unsigned char *bytes, int n, const unsigned *present, const unsigned char *kept) {
  int run = own_run(), lane = threadIdx.x % 32;
  if ((long long)run * RUN >= n) return;
  int at = present[run * RUN_WORDS + 32];
  for (int step = 0; step < 32; step++) {
    unsigned lanes = present[run * RUN_WORDS + step];
    int i = run * RUN + step * 32 + lane;
    if (i < n) bytes[i] = lanes >> lane & 1 ? kept[at + __popc(lanes & ((1u << lane) - 1))] : 0;
    at += __popc(lanes);
  }
}
