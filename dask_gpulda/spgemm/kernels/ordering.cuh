// For the accumulators that put a row in order: a sorting network, and the compaction of sorted
// products. Every function is called by a whole thread block and ends in a barrier.

#include "rows.cuh"

// A product's column above its position: keys are distinct, and values need not move.
typedef uint64 Key;

__device__ inline int column_of(Key key) { return key >> 32; }

__device__ inline void swap(Key*& x, Key*& y) {
  Key* const first = x;
  x = y;
  y = first;
}

template <class T>
__device__ inline T exchange(T key, int lanes, int upper_bit) {
  const T other = __shfl_xor_sync(WHOLE_WARP, key, lanes);
  return threadIdx.x & upper_bit ? max(key, other) : min(key, other);
}

// A bitonic network whose comparisons all ascend, so n need not be a power of two.
// Steps between items under 32 apart stay in registers.
template <class T>
__device__ inline void bitonic_sort(T* keys, int n) {
  for (int size = 32; size == 32 || size / 2 < n; size *= 2) {
    for (int step = size / 2; step >= 32; step /= 2) {
      for (int pair = threadIdx.x; 2 * pair - (pair & (step - 1)) < n; pair += blockDim.x) {
        const int low = 2 * pair - (pair & (step - 1));
        const int high = low ^ (step == size / 2 ? size - 1 : step);
        if (high >= n) continue;
        const T x = keys[low], y = keys[high];
        keys[low] = min(x, y);
        keys[high] = max(x, y);
      }
      __syncthreads();
    }
    for (int i = threadIdx.x; (i & ~31) < n; i += blockDim.x) {
      T key = i < n ? keys[i] : ~T(0);
      if (size == 32) {
#pragma unroll
        for (int run = 2; run <= 32; run *= 2) {
          key = exchange(key, run - 1, run / 2);
#pragma unroll
          for (int step = run / 4; step > 0; step /= 2) key = exchange(key, step, step);
        }
      } else {
#pragma unroll
        for (int step = 16; step > 0; step /= 2) key = exchange(key, step, step);
      }
      if (i < n) keys[i] = key;
    }
    __syncthreads();
  }
}

// Lists the row's products in the order of A's entries, and returns how many there are.
__device__ inline int list_products(const Product& p, int row, Key* keys, Sum* values) {
  return expand(p, row, [&](int position, int column, Sum value) {
    keys[position] = (Key)column << 32 | position;
    if (p.writing()) values[position] = value;
  });
}

// Counts or writes one entry for each run of equal columns.
__device__ inline void compress(const Product& p, int row, const Key* keys, const Sum* values,
                                int n) {
  int found = 0;
  for (int first = 0; first < n; first += blockDim.x) {
    const int i = first + threadIdx.x;
    const int column = i < n ? column_of(keys[i]) : NO_COLUMN;
    const bool leads = i < n && (i == 0 || column_of(keys[i - 1]) != column);
    int total;
    const int rank = found + sum_before(leads, total);
    found += total;
    if (leads && p.writing()) {
      Sum sum = 0;
      for (int j = i; j < n && column_of(keys[j]) == column; ++j) sum += values[(unsigned)keys[j]];
      p.write(p.c_begin[row] + rank, column, sum);
    }
  }
  if (threadIdx.x == 0 && !p.writing()) p.c_counts[row] = found;
  __syncthreads();
}
