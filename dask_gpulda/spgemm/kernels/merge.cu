// The merging accumulator. A thread block owns a row, whose products are B's sorted rows end to
// end. Neighbouring runs merge level by level: a thread moves a product to its rank in its own run
// plus its rank in the other. The workspace holds two buffers of `buckets` keys, the products'
// values and the starts of the runs.

#include "ordering.cuh"

// Rows of B that happen to continue each other in order count as one run.
__device__ inline int find_runs(const Key* keys, int n, int* starts) {
  int n_runs = 0;
  for (int first = 0; first < n; first += blockDim.x) {
    const int i = first + threadIdx.x;
    const bool leads = i < n && (i == 0 || keys[i] < keys[i - 1]);
    int total;
    const int run = n_runs + sum_before(leads, total);
    if (leads) starts[run] = i;
    n_runs += total;
  }
  __syncthreads();
  return n_runs;
}

extern "C" __global__ void __launch_bounds__(1024) accumulate(const Product p) {
  Key* keys = (Key*)workspace(p);
  Key* spare = keys + p.buckets;
  int* starts = (int*)(spare + p.buckets);
  Sum* values = (Sum*)(starts + p.buckets);

  for (unsigned task = blockIdx.x; task < p.n_rows; task += gridDim.x) {
    const int row = p.row(task), n = list_products(p, row, keys, values);
    const int n_runs = find_runs(keys, n, starts);
    const auto start_of = [&](int run) { return run < n_runs ? starts[run] : n; };

    for (int width = 1; width < n_runs; width *= 2) {
      for (int i = threadIdx.x; i < n; i += blockDim.x) {
        const int left = (count_below(starts, n_runs, i + 1) - 1) & -(2 * width);
        const int low = starts[left], middle = start_of(left + width);
        const int other = i < middle ? middle : low;
        const int other_end = i < middle ? start_of(left + 2 * width) : middle;
        const int passed = count_below(keys + other, other_end - other, keys[i]);
        spare[(i < middle ? i : low + i - middle) + passed] = keys[i];
      }
      __syncthreads();
      swap(keys, spare);
    }
    compress(p, row, keys, values, n);
  }
}
