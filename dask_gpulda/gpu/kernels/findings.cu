// The passes over cells that statistics need beside inference. A warp owns a document and a lane
// one of its cells at a time. There is no shared memory, and every sum is of integers.

#include "random.cuh"
#include "warp.cuh"

#pragma constants dask_gpulda.sampling.attribution: DEALT, UNITS_IN_A_TOKEN

// Deals each token to the hidden half or not, by a hash of its document's content.
extern "C" __global__ void __launch_bounds__(256)
hidden_counts(const long long *starts, const int *words, const float *counts, int n_docs,
              float *hidden) {
  long long doc = row_of_warp();
  if (doc >= n_docs) return;
  long long first = starts[doc] + threadIdx.x % 32, end = starts[doc + 1];
  Key content = 0;
  for (long long cell = first; cell < end; cell += 32)
    if (counts[cell] > 0) content += subkey(__double_as_longlong(counts[cell]), words[cell]);
  // The subkey of -1 is the key itself, mixed.
  Key doc_key = subkey(group_sum<32>(content), -1);
  for (long long cell = first; cell < end; cell += 32) {
    Key key = subkey(doc_key, words[cell]);
    float dealt = fminf(counts[cell], DEALT), half = (counts[cell] - dealt) / 2;
    for (int repeat = 0; repeat < dealt; repeat++)
      if (subkey(key, repeat) >> 63) half += fminf(1.f, dealt - repeat);
    hidden[cell] = half;
  }
}

// Adds each document's expected tokens of each candidate pair of a word and a topic to its group's.
extern "C" __global__ void __launch_bounds__(256)
attribute(const long long *starts, const int *words, const float *counts, const float *cell_probs,
          const float *shares, int n_topics, const int *pair_starts, const int *pair_topics,
          const float *pair_probs, long long n_pairs, const long long *rows,
          const long long *groups, long long n_members, long long *units) {
  long long member = row_of_warp();
  if (member >= n_members) return;
  long long doc = rows[member];
  shares += doc * n_topics;
  units += groups[member] * n_pairs;
  for (long long cell = starts[doc] + threadIdx.x % 32; cell < starts[doc + 1]; cell += 32) {
    int word = words[cell];
    float ratio = counts[cell] / cell_probs[cell] * UNITS_IN_A_TOKEN;
    for (int pair = pair_starts[word]; pair < pair_starts[word + 1]; pair++) {
      unsigned long long gain = shares[pair_topics[pair]] * pair_probs[pair] * ratio + 0.5f;
      if (gain) atomicAdd((unsigned long long *)units + pair, gain);
    }
  }
}
