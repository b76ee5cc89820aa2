// Reductions over a warp, or each aligned group of WIDTH lanes. Every lane must take part.

constexpr unsigned ALL = 0xffffffffu;

template <int WIDTH> __device__ __forceinline__ float group_sum(float value) {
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
template <int WIDTH> __device__ __forceinline__ float running_sum(float value) {
#pragma unroll
  for (int step = 1; step < WIDTH; step *= 2) {
    float before = __shfl_up_sync(ALL, value, step, WIDTH);
    if (threadIdx.x % WIDTH >= step) value += before;
  }
  return value;
}
