// The passes before and after infer.cu. A warp owns a row, and there is no shared memory.

#include "warp.cuh"

// Turns each row of a CSR matrix of counts into dense probabilities, padded with zeros to `stride`.
extern "C" __global__ void __launch_bounds__(256)
word_probs(const long long *starts, const int *topics, const float *counts, const float *totals,
           float beta, int n_words, int n_topics, int stride, float *probs) {
  long long word = row_of_warp();
  if (word >= n_words) return;
  int lane = threadIdx.x % 32;
  float *row = probs + word * stride;
  for (int k = lane; k < stride; k += 32) row[k] = k < n_topics ? beta / totals[k] : 0.f;
  __syncwarp();
  for (long long entry = starts[word] + lane; entry < starts[word + 1]; entry += 32)
    row[topics[entry]] = (counts[entry] + beta) / totals[topics[entry]];
}

// Takes one pass over a document's shares for each rank, which is less than a step of inference.
// A share's bits and then its topic's, inverted, make one key that orders shares and breaks ties.
extern "C" __global__ void __launch_bounds__(256)
largest(const float *all_shares, int n_docs, int n_topics, int top, float *values, int *topics) {
  long long doc = row_of_warp();
  if (doc >= n_docs) return;
  const float *shares = all_shares + doc * n_topics;
  unsigned long long last = ~0ull;
  for (int rank = 0; rank < top; rank++) {
    unsigned long long best = 0;
    for (unsigned k = threadIdx.x % 32; k < n_topics; k += 32) {
      unsigned long long key = (unsigned long long)__float_as_uint(shares[k]) << 32 | ~k;
      if (key < last) best = max(best, key);
    }
    last = warp_max(best);
    if (threadIdx.x % 32 == 0) {
      values[doc * top + rank] = __uint_as_float(last >> 32);
      topics[doc * top + rank] = ~(unsigned)last;
    }
  }
}
