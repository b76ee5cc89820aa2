// What operands.cu and analysis.cu share. A thread owns one entry or row at a time, and the grid
// strides over all.

#include "common.cuh"

#define FIRST_ITEM (blockIdx.x * (int64)blockDim.x + threadIdx.x)
#define ALL_THREADS (gridDim.x * (int64)blockDim.x)

#pragma constants dask_gpulda.spgemm.limits: N_BINS, Flag

__device__ inline void store_column(void* columns, int bytes, int64 i, int column) {
  if (bytes == 1) ((unsigned char*)columns)[i] = column;
  else if (bytes == 2) ((unsigned short*)columns)[i] = column;
  else ((int*)columns)[i] = column;
}

template <class T, class Combine>
__device__ inline T warp_reduce(T value, Combine combine) {
  for (int step = 16; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, step));
  }
  return value;
}
