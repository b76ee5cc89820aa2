// The passes around the Gibbs kernels under priors that follow from covariates.

#include "prior_rows.cuh"
#include "tables.cuh"

// Each topic's largest prior in any document. A thread owns a topic, and a thread block one
// document after another. Positive floats are in the order of their bits.
extern "C" __global__ void __launch_bounds__(256)
find_envelope(const RowPrior prior, int n_docs, int n_topics, float *envelope) {
  for (int k = threadIdx.x; k < n_topics; k += blockDim.x) {
    float most = 0.f;
    for (int doc = blockIdx.x; doc < n_docs; doc += gridDim.x)
      most = fmaxf(most, prior.alpha(prior.of(doc), k, n_topics));
    atomicMax((int *)envelope + k, __float_as_int(most));
  }
}

__device__ __forceinline__ int index_of(long long pair, const long long *pairs, int n_pairs) {
  int index = 0;
  for (int end = n_pairs; end - index > 1;) {
    int middle = (index + end) / 2;
    if (__ldg(pairs + middle) <= pair) index = middle;
    else end = middle;
  }
  return index;
}

// The gradient and the curvature of the regression (see sampling/covariates.py), and the gain. A
// warp owns a document, and a lane a topic at a time. The room holds the document's counts, which
// then give way to the residuals, and the means.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
table_sums(const RowPrior prior, float common_sum, int n_columns, const long long *pairs,
           int n_pairs, const int *doc_start, int n_docs, void *topics, int topic_bytes,
           int n_topics, const Rooms rooms, long long *sums) {
  int lane = threadIdx.x % 32, *counts = (int *)rooms.mine();
  float *means = (float *)counts + n_topics;
  for (int doc = row_of_warp(); doc < n_docs; doc += gridDim.x * WARPS) {
    Entries row = prior.of(doc);
    int start = doc_start[doc], end = doc_start[doc + 1];
    if (row.first == row.end || start == end) continue;
    float alpha_sum = 0.f, gain = 0.f;
    for (int k = lane; k < n_topics; k += 32) {
      counts[k] = 0;
      alpha_sum += means[k] = prior.alpha(row, k, n_topics);
    }
    __syncwarp();
#pragma unroll 4
    for (int token = start + lane; token < end; token += 32)
      atomicAdd(counts + Topics{topics, topic_bytes}[token], 1);
    __syncwarp();
    alpha_sum = group_sum<32>(alpha_sum);
    float exposure = digamma_rise(alpha_sum, end - start);
    for (int k = lane; k < n_topics; k += 32) {
      float alpha = means[k];
      gain += gain_of(alpha, prior.common[k], counts[k]);
      means[k] = alpha * exposure;
      counts[k] = __float_as_int(alpha * (digamma_rise(alpha, counts[k]) - exposure));
    }
    gain = group_sum<32>(gain) - gain_of(alpha_sum, common_sum, end - start);
    if (lane == 0) add_to_sum(sums + (long long)(n_columns + n_pairs) * n_topics, gain);

    for (long long entry = row.first; entry < row.end; entry++) {
      long long column = prior.columns[entry];
      float value = prior.values[entry];
      for (int k = lane; k < n_topics; k += 32)
        add_to_sum(sums + column * n_topics + k, value * __int_as_float(counts[k]));
      for (long long other = entry; other < row.end; other++) {
        long long pair = index_of(column * n_columns + prior.columns[other], pairs, n_pairs);
        float product = value * prior.values[other];
        for (int k = lane; k < n_topics; k += 32)
          add_to_sum(sums + (n_columns + pair) * n_topics + k, product * means[k]);
      }
    }
  }
}
