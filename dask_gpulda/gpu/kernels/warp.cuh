// Reductions over a warp, or each aligned group of WIDTH lanes. Every lane must take part.

constexpr unsigned ALL = 0xffffffffu;

// For a kernel in which each warp owns one row.
__device__ __forceinline__ long long row_of_warp() {
  return (long long)blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
}

template <int WIDTH, class T> __device__ __forceinline__ T group_sum(T value) {
#pragma unroll
  for (int step = WIDTH / 2; step; step /= 2) value += __shfl_xor_sync(ALL, value, step);
  return value;
}

template <class T> __device__ __forceinline__ T warp_max(T value) {
#pragma unroll
  for (int step = 16; step; step /= 2) value = max(value, __shfl_xor_sync(ALL, value, step));
  return value;
}

// The sum over this lane and those before it.
template <int WIDTH, class T> __device__ __forceinline__ T running_sum(T value) {
#pragma unroll
  for (int step = 1; step < WIDTH; step *= 2) {
    T before = __shfl_up_sync(ALL, value, step, WIDTH);
    if (threadIdx.x % WIDTH >= step) value += before;
  }
  return value;
}
