// The dense accumulator. A thread block owns a row, and a thread a share of its products, then of
// its entries. Shared memory holds a window of `buckets` columns: a bit each, and, when writing, a
// sum each and the number of bits before every 32. A wider row takes a pass for each window it
// touches.

#include "rows.cuh"

__device__ inline int nth_set_bit(unsigned word, int n) {
  int bit = 0;
#pragma unroll
  for (int step = 16; step > 0; step /= 2) {
    if (__popc(word & ((1u << (bit + step)) - 1)) <= n) bit += step;
  }
  return bit;
}

__device__ inline int block_min(int value) {
  __shared__ int least;
  if (threadIdx.x == 0) least = NO_COLUMN;
  __syncthreads();
  if (value != NO_COLUMN) atomicMin(&least, value);
  __syncthreads();
  return least;
}

extern "C" __global__ void __launch_bounds__(1024) accumulate(const Product p) {
  const int n_words = p.buckets / 32, n_sums = p.writing() ? p.buckets : 0;
  Sum* sums = (Sum*)shared_space();
  unsigned* seen = (unsigned*)(sums + n_sums);
  int* ranks = (int*)(seen + n_words);
  // Each thread counts the bits of a run of words; an odd length avoids bank conflicts.
  const int run = (n_words + blockDim.x - 1) / blockDim.x | 1;
  const int first_word = threadIdx.x * run, last_word = min(first_word + run, n_words);
  for (int i = threadIdx.x; i < n_sums; i += blockDim.x) sums[i] = 0;

  for (unsigned task = blockIdx.x; task < p.n_rows; task += gridDim.x) {
    const int row = p.row(task);
    int found = 0;
    for (int low = 0; low != NO_COLUMN;) {
      for (int w = threadIdx.x; w < n_words; w += blockDim.x) seen[w] = 0;
      __syncthreads();
      Window window = {low, low + min(p.buckets, p.n_columns - low), NO_COLUMN};
      expand(p, row, window, [&](int, int column, Sum value) {
        const unsigned bucket = column - low;
        atomicOr(seen + bucket / 32, 1u << bucket % 32);
        if (p.writing()) add(sums + bucket, value);
      });

      int own = 0, total;
      for (int w = first_word; w < last_word; ++w) own += __popc(seen[w]);
      int rank = sum_before(own, total);
      if (p.writing()) {
        for (int w = first_word; w < last_word; rank += __popc(seen[w++])) ranks[w] = rank;
        __syncthreads();
        for (int i = threadIdx.x; i < total; i += blockDim.x) {
          const int w = count_below(ranks + 1, n_words - 1, i + 1);
          const int bucket = 32 * w + nth_set_bit(seen[w], i - ranks[w]);
          p.write(p.c_begin[row] + found + i, low + bucket, sums[bucket]);
          sums[bucket] = 0;
        }
      }
      __syncthreads();
      found += total;
      low = window.high < p.n_columns ? block_min(window.next) : NO_COLUMN;
    }
    if (threadIdx.x == 0 && !p.writing()) p.c_counts[row] = found;
  }
}
