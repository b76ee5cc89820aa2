// What is gathered from a chain's counts between sweeps: the histograms from which the priors are
// learned (see sampling/histograms.py), and the sum of its samples (sampling/averaging.py).

#include "warp.cuh"

#pragma constants dask_gpulda.sampling.averaging: STRETCH

typedef long long int64;

// Counts each positive value below `n_direct` in `times`. The others are counted in
// times[n_direct], and listed as far as there is room. A thread owns one value at a time. The
// commonest values are the small ones, which are summed in shared memory.
extern "C" __global__ void __launch_bounds__(512)
tally(const void *values, int value_bytes, int64 n_values, int n_direct, unsigned long long *times,
      int64 *listed, int64 room) {
  constexpr int NEAR = 8192;
  __shared__ unsigned near[NEAR];
  for (int value = threadIdx.x; value < NEAR; value += blockDim.x) near[value] = 0;
  __syncthreads();
  int64 n_threads = (int64)gridDim.x * blockDim.x;
  for (int64 i = (int64)blockIdx.x * blockDim.x + threadIdx.x; i < n_values; i += n_threads) {
    int64 value = value_bytes == 4 ? ((const int *)values)[i] : ((const int64 *)values)[i];
    if (value <= 0) continue;
    if (value < NEAR) atomicAdd(near + value, 1);
    else if (value < n_direct) atomicAdd(times + value, 1);
    else if (int64 place = atomicAdd(times + n_direct, 1); place < room) listed[place] = value;
  }
  __syncthreads();
  for (int value = threadIdx.x; value < NEAR; value += blockDim.x)
    if (near[value]) atomicAdd(times + value, near[value]);
}

// A warp owns a row of doc_topic. It writes `count * n_topics + topic` for each of its entries, and
// the document's length.
extern "C" __global__ void __launch_bounds__(256)
describe_documents(const int *starts, const int *topics, const double *counts, int n_docs,
                   int n_topics, int64 *keys, int64 *lengths) {
  int64 doc = row_of_warp(), length = 0;
  if (doc >= n_docs) return;
  for (int entry = starts[doc] + threadIdx.x % 32; entry < starts[doc + 1]; entry += 32) {
    int64 count = counts[entry];
    keys[entry] = count ? count * n_topics + topics[entry] : 0;
    length += count;
  }
  length = group_sum<32>(length);
  if (threadIdx.x % 32 == 0) lengths[doc] = length;
}

// Adds `weight * counts` to a sum that is a sorted list of its nonzero entries. A warp owns a
// stretch of the counts, which it makes dense in shared memory. Without `starts` it only writes how
// many entries the stretch will have. With them it writes the entries.
extern "C" __global__ void __launch_bounds__(256)
add_sample(const int *counts, int n_counts, float weight, const int *old_where,
           const float *old_values, int n_old, int *sizes, const int *starts, int *where,
           float *values) {
  __shared__ float all_sums[256 / 32][STRETCH];
  float *sums = all_sums[threadIdx.x / 32];
  int stretch = row_of_warp(), lane = threadIdx.x % 32, first = stretch * STRETCH;
  if (first >= n_counts) return;
#pragma unroll 8
  for (int i = lane; i < STRETCH; i += 32)
    sums[i] = first + i < n_counts ? counts[first + i] * weight : 0.f;
  __syncwarp();

  int old = 0;
  for (int end = n_old; old < end;) {
    int middle = (old + end) / 2;
    if (old_where[middle] < first) old = middle + 1;
    else end = middle;
  }
  for (old += lane; old < n_old && old_where[old] < first + STRETCH; old += 32)
    sums[old_where[old] - first] += old_values[old];
  __syncwarp();

  int size = 0;
  for (int i = lane; i < STRETCH; i += 32) {
    unsigned found = __ballot_sync(ALL, sums[i] > 0.f);
    if (starts && sums[i] > 0.f) {
      int place = starts[stretch] + size + __popc(found & ((1u << lane) - 1));
      where[place] = first + i;
      values[place] = sums[i];
    }
    size += __popc(found);
  }
  if (lane == 0) sizes[stretch] = size;
}
