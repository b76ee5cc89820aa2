// What all accumulators share: their argument, the expansion of a row into its intermediate
// products, and the writing of its entries. A kernel runs twice: to count each row's entries, and,
// once the result is allocated, to write them.
// Shared memory starts with THREAD_BYTES a thread for the expansion; the accumulator has the rest.
// Variants: SUM=int32,int64,float64

#include "common.cuh"

#pragma constants dask_gpulda.spgemm.limits: THREAD_BYTES

typedef SUM Sum;

// C = A B for some rows of A.
struct Product {
  const int *a_begin, *a_end;
  const void* a_columns;
  const Sum* a_values;   // null: all ones
  const int* b_indptr;   // null: B is the identity, and A's entries are the products
  const int* b_columns;  // ascending in each row
  const Sum* b_values;   // null: all ones
  const int* rows;       // the n_rows rows to compute
  int64* c_counts;
  const int* c_begin;    // null in the counting pass
  int* c_columns;
  void* c_values;
  char* scratch;         // scratch_bytes of global memory for each thread block, or null
  int64 scratch_bytes;
  int n_rows, n_columns, a_column_bytes;
  int buckets;             // the size of the accumulator's array, table or heap
  int rows_per_block;
  int c_is_float64;      // else C holds Sums

  // Rows are listed by size. Starting with the largest leaves no long one to finish alone.
  __device__ int row(unsigned task) const { return rows[n_rows - 1 - task]; }
  __device__ bool writing() const { return c_begin != nullptr; }
  __device__ int a_column(int64 i) const { return load_column(a_columns, a_column_bytes, i); }
  __device__ Sum a_value(int64 i) const { return a_values ? __ldg(a_values + i) : Sum(1); }
  __device__ Sum b_value(int i) const { return b_values ? __ldg(b_values + i) : Sum(1); }

  __device__ void write(int at, int column, Sum sum) const {
    c_columns[at] = column;
    if (c_is_float64) ((double*)c_values)[at] = sum;
    else ((Sum*)c_values)[at] = sum;
  }
};

extern __shared__ __align__(16) char shared_memory[];

__device__ inline char* shared_space() { return shared_memory + THREAD_BYTES * blockDim.x; }

// The thread block's own memory: shared where the row fits there, else global.
__device__ inline char* workspace(const Product& p) {
  return p.scratch ? p.scratch + blockIdx.x * p.scratch_bytes : shared_space();
}

__device__ inline void add(int32* to, int32 value) { atomicAdd(to, value); }
__device__ inline void add(int64* to, int64 value) { atomicAdd((uint64*)to, (uint64)value); }
__device__ inline void add(float64* to, float64 value) { atomicAdd(to, value); }

__device__ inline int warp_running_sum(int value) {
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    const int other = __shfl_up_sync(WHOLE_WARP, value, step);
    if (threadIdx.x % 32 >= step) value += other;
  }
  return value;
}

// The sum of `value` over the thread block's earlier threads; `total` gets the sum over all.
__device__ inline int sum_before(int value, int& total) {
  __shared__ int warp_totals[32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int running = warp_running_sum(value);
  if (blockDim.x == 32) {
    total = __shfl_sync(WHOLE_WARP, running, 31);
    return running - value;
  }
  __syncthreads();
  if (lane == 31) warp_totals[warp] = running;
  __syncthreads();
  const int own = lane < blockDim.x / 32 ? warp_totals[lane] : 0;
  const int warps = warp_running_sum(own);
  total = __shfl_sync(WHOLE_WARP, warps, 31);
  return __shfl_sync(WHOLE_WARP, warps - own, warp) + running - value;
}

// The columns [low, high) that a pass over a row keeps, and the least that a thread met beyond.
struct Window {
  int low, high, next;
};

// Calls visit(position, column, value) on the row's products within the window, which the thread
// block's threads share evenly however B's rows differ in length. Returns the number of positions.
// Ends in a barrier.
template <class Visit>
__device__ inline int expand(const Product& p, int row, Window& window, Visit visit) {
  const int begin = p.a_begin[row], n_entries = p.a_end[row] - begin;
  if (!p.b_indptr) {
#pragma unroll 4
    for (int i = threadIdx.x; i < n_entries; i += blockDim.x) {
      const int column = p.a_column(begin + i);
      if (column >= window.high) window.next = min(window.next, column);
      else if (column >= window.low) visit(i, column, p.a_value(begin + i));
    }
    __syncthreads();
    return n_entries;
  }
  int* ends = (int*)shared_memory;  // of each entry's products, within this lot of entries
  int* shifts = ends + blockDim.x;  // from a product's position to its place in B
  Sum* factors = (Sum*)(shifts + blockDim.x);
  int done = 0;
  for (int first = 0; first < n_entries; first += blockDim.x) {
    const int lot = min((int)blockDim.x, n_entries - first);
    int from = 0, to = 0, total;
    if (threadIdx.x < lot) {
      const int entry = begin + first + threadIdx.x, b_row = p.a_column(entry);
      from = __ldg(p.b_indptr + b_row);
      to = __ldg(p.b_indptr + b_row + 1);
      factors[threadIdx.x] = p.a_value(entry);
      if (window.low > 0) from += count_below(p.b_columns + from, to - from, window.low);
      if (window.high < p.n_columns) {
        const int cut = from + count_below(p.b_columns + from, to - from, window.high);
        if (cut < to) window.next = min(window.next, p.b_columns[cut]);
        to = cut;
      }
    }
    const int before = sum_before(to - from, total);
    ends[threadIdx.x] = before + to - from;
    shifts[threadIdx.x] = from - before;
    __syncthreads();
    for (int i = threadIdx.x; i < total; i += blockDim.x) {
      const int owner = count_below(ends, lot - 1, i + 1), at = i + shifts[owner];
      visit(done + i, __ldg(p.b_columns + at), factors[owner] * p.b_value(at));
    }
    done += total;
    __syncthreads();
  }
  return done;
}

template <class Visit>
__device__ inline int expand(const Product& p, int row, Visit visit) {
  Window all = {0, p.n_columns, NO_COLUMN};
  return expand(p, row, all, visit);
}
