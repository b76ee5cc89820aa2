// A word's head: its topics of largest phi, and by how much each passes the word's bound, which no
// other topic passes. Heads are found anew for each batch.
//
// Variants: HEAD=32,128

#include "gibbs.cuh"

// A head is searched in two steps: for a section, then within it.
constexpr int SECTIONS = 8, SECTION_QUADS = HEAD / SECTIONS / 4;

// An entry is a topic in its low half. Its high half is phi / bound, which is at least 1, as a
// float with 5 bits of exponent and 11 of fraction: within 0.025%.
constexpr unsigned ONE = 0x3f800000u;

__device__ __forceinline__ unsigned make_entry(int topic, float ratio) {
  return (__float_as_uint(fmaxf(ratio, 1.f)) - ONE + 0x800u) >> 12 << 16 | topic;
}

__device__ __forceinline__ float excess_of(unsigned entry) {
  return __uint_as_float((entry >> 16 << 12) + ONE) - 1.f;
}

struct alignas(16) Level {
  float bound;
  float prior[SECTIONS];  // each section's sum of alpha * excess
};

struct alignas(16) Head {
  unsigned entries[HEAD];

  // Calls `use(topic, phi / bound - 1)` for each entry of a section.
  template <typename Use> __device__ __forceinline__ void visit(int section, Use use) const {
#pragma unroll
    for (int quad = 0; quad < SECTION_QUADS; quad++) {
      uint4 four = __ldg((const uint4 *)entries + section * SECTION_QUADS + quad);
      use(four.x & 0xffff, excess_of(four.x)), use(four.y & 0xffff, excess_of(four.y));
      use(four.z & 0xffff, excess_of(four.z)), use(four.w & 0xffff, excess_of(four.w));
    }
  }
};

// A thread owns a topic.
extern "C" __global__ void freeze(const long long *topic_total, const float *alpha, float beta_sum,
                                  int n_topics, Terms *terms, float *scales) {
  int k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k >= n_topics) return;
  terms[k] = topic_terms(topic_total[k], alpha[k], beta_sum);
  scales[k] = terms[k].scale;
}

// Bins of phi, which is at most 1, from the largest down: eight to each power of two.
constexpr int BINS = 256;

__device__ __forceinline__ int bin_of(float phi) {
  return min(max((int)(ONE - __float_as_uint(phi)) >> 20, 0), BINS - 1);
}

// Calls `use(topic, count, phi)` for a row, 32 topics at a time; past the row, count and phi are 0.
template <typename Use>
__device__ __forceinline__ void scan_row(const int *row, const float *scales, int n_topics,
                                         float beta, Use use) {
  constexpr int AT_ONCE = 8;
  for (int first = 0; first < n_topics; first += 32 * AT_ONCE) {
    int counts[AT_ONCE], k = first + threadIdx.x % 32;
    float phis[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      bool inside = k + 32 * i < n_topics;
      counts[i] = inside ? __ldg(row + k + 32 * i) : 0;
      phis[i] = inside ? __ldg(scales + k + 32 * i) : 0.f;
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) use(k + 32 * i, counts[i], (counts[i] + beta) * phis[i]);
  }
}

// A warp owns a word. It bins the word's nonzero topics by phi in shared memory, and then collects
// as many of the top bins as the head has room for.
extern "C" __global__ void __launch_bounds__(128)
find_heads(const int *word_topic, int n_words, int n_topics, const float *scales,
           const float *alphas, float beta, Head *heads, Level *levels) {
  __shared__ int all_bins[4][BINS], all_topics[4][HEAD];
  __shared__ float all_phis[4][HEAD];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, word = blockIdx.x * 4 + warp;
  int *bins = all_bins[warp], *topics = all_topics[warp];
  float *phis = all_phis[warp];
  if (word >= n_words) return;
  const int *row = word_topic + (long long)word * n_topics;

  for (int bin = lane; bin < BINS; bin += 32) bins[bin] = 0;
  __syncwarp();
  scan_row(row, scales, n_topics, beta, [&](int, int count, float phi) {
    if (count) atomicAdd(bins + bin_of(phi), 1);
  });
  __syncwarp();
  int n_bins = 0;
  float before = 0.f;
  for (int bin = lane; bin < BINS; bin += 32) {
    float through = before + running_sum<32>(bins[bin]);
    n_bins += __popc(__ballot_sync(ALL, through <= HEAD));
    before = __shfl_sync(ALL, through, 31);
  }

  int n_entries = 0;
  float bound = 0.f;
  scan_row(row, scales, n_topics, beta, [&](int k, int count, float phi) {
    bool taken = count && bin_of(phi) < n_bins;
    unsigned found = __ballot_sync(ALL, taken);
    if (taken) {
      int place = n_entries + __popc(found & ((1u << lane) - 1));
      topics[place] = k, phis[place] = phi;
    }
    n_entries += __popc(found);
    // A higher bound is just as valid, and this one keeps every ratio within an entry's range.
    bound = fmaxf(bound, taken ? phi * 0x1p-31f : phi);
  });
#pragma unroll
  for (int step = 16; step; step /= 2) bound = fmaxf(bound, __shfl_xor_sync(ALL, bound, step));
  __syncwarp();

  float prior = 0.f;
  for (int place = lane * (HEAD / 32); place < (lane + 1) * (HEAD / 32); place++) {
    unsigned entry = place < n_entries ? make_entry(topics[place], phis[place] / bound) : 0;
    heads[word].entries[place] = entry;
    prior += __fmul_rn(alphas[entry & 0xffff], excess_of(entry));
  }
  prior = group_sum<32 / SECTIONS>(prior);
  if (lane % (32 / SECTIONS) == 0) levels[word].prior[lane / (32 / SECTIONS)] = prior;
  if (lane == 0) levels[word].bound = bound;
}
