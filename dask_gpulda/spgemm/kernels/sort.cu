// The sorting accumulator: expand, sort, compress. A thread block owns a row; in a radix pass a
// warp owns a stretch of its products, and a lane every 32nd of those. The workspace holds two
// buffers of `buckets` keys and the products' values; each warp counts digits in the expansion's
// shared memory.

#include "ordering.cuh"

constexpr int LONGEST_BITONIC = 256;
constexpr int DIGIT_BITS = 7, DIGITS = 1 << DIGIT_BITS;  // four counters a thread

// Moves n keys to `sorted`, in stable order of one digit of their columns.
__device__ inline void radix_pass(const Key* keys, Key* sorted, int n, int shift) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, n_warps = blockDim.x / 32;
  const int stretch = (n + n_warps - 1) / n_warps;
  const int begin = warp * stretch, end = min(n, begin + stretch);
  int* counters = (int*)shared_memory;
  int* places = counters + warp * DIGITS;
  const auto digit_at = [&](int i) { return column_of(keys[i]) >> shift & (DIGITS - 1); };

  for (int digit = lane; digit < DIGITS; digit += 32) places[digit] = 0;
  __syncwarp();
  for (int i = begin + lane; i < end; i += 32) atomicAdd(places + digit_at(i), 1);
  __syncthreads();

  // Counts become places, in the order of digit and then warp.
  const auto counter = [&](int k) -> int& {
    const int order = 4 * threadIdx.x + k;
    return counters[order % n_warps * DIGITS + order / n_warps];
  };
  int total, place = sum_before(counter(0) + counter(1) + counter(2) + counter(3), total);
  for (int k = 0; k < 4; ++k) {
    const int count = counter(k);
    counter(k) = place;
    place += count;
  }
  __syncthreads();

  for (int i = begin + lane; i - lane < end; i += 32) {
    const int digit = i < end ? digit_at(i) : DIGITS;
    const unsigned peers = __match_any_sync(WHOLE_WARP, digit);
    const int rank = __popc(peers & ((1u << lane) - 1));
    if (i < end) sorted[places[digit] + rank] = keys[i];
    __syncwarp();
    if (i < end && rank == 0) places[digit] += __popc(peers);
    __syncwarp();
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(1024) accumulate(const Product p) {
  Key* keys = (Key*)workspace(p);
  Key* spare = keys + p.buckets;
  Sum* values = (Sum*)(spare + p.buckets);
  const int column_bits = 32 - __clz(p.n_columns - 1);

  for (unsigned task = blockIdx.x; task < p.n_rows; task += gridDim.x) {
    const int row = p.row(task), n = list_products(p, row, keys, values);
    if (n <= LONGEST_BITONIC) {
      bitonic_sort(keys, n);
    } else {
      for (int shift = 0; shift < column_bits; shift += DIGIT_BITS) {
        radix_pass(keys, spare, n, shift);
        swap(keys, spare);
      }
    }
    compress(p, row, keys, values, n);
  }
}
