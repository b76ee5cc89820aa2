// What the sparse kernel reads of the counts, made anew for each batch: a 16-bit snapshot of
// phi = (word_topic + beta) / (topic_total + V beta), and each word's head. That is its topics of
// largest phi, and by how much each passes the word's bound, which no other topic passes.
//
// Variants: HEAD=64,128,256,512

#include "gibbs.cuh"

// The lanes of a team share a head, which they read in quads, a quad of four entries to a lane in
// turn. TEAM of one lane's quads make a section, so that the team can search a section in one load.
constexpr int TEAM = HEAD <= 128 ? 4 : 8;
constexpr int QUADS = HEAD / 4, SECTIONS = QUADS / TEAM, LANE_SECTIONS = SECTIONS / TEAM;

__device__ __forceinline__ unsigned quad_of(unsigned member, unsigned section, unsigned i) {
  return (section * TEAM + i) * TEAM + member;
}

// An entry is the float phi - bound, with twice its topic in the bits of `topic_mask`: the offset
// of the topic's count. Rounding allows for them. It is within 0.013% at 1,024 topics, and 0.4% at
// 32,768.
__device__ __forceinline__ unsigned make_entry(int topic, float excess, unsigned topic_mask) {
  int rounded = max(__float_as_int(excess) + (int)topic_mask / 2 - 2 * topic, 0);
  return rounded & ~(topic_mask + 1) | 2 * topic;
}

struct alignas(16) Level {
  float prior[TEAM][LANE_SECTIONS];  // each section's sum of alpha * (phi - bound)
  float bound;
};

// The snapshot's floats have 7 bits of exponent, from 2^-95, and 9 of fraction: within 0.1%.
constexpr int LEAST_PHI = 32 << 23;

__device__ __forceinline__ unsigned short narrow_phi(float phi) {
  return min(max(__float_as_int(phi) + 0x2000 - LEAST_PHI, 0) >> 14, 0xffff);
}

__device__ __forceinline__ float widen_phi(unsigned bits) {
  return __uint_as_float(bits * 0x4000 + LEAST_PHI);
}

// A thread owns a topic.
extern "C" __global__ void __launch_bounds__(256)
freeze(const long long *topic_total, const float *alpha, float beta_sum, int n_topics, Terms *terms,
       float *scales) {
  int k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k >= n_topics) return;
  terms[k] = topic_terms(topic_total[k], alpha[k], beta_sum);
  scales[k] = terms[k].scale;
}

constexpr int AT_ONCE = 4;  // loads of a lane
constexpr int ROOM = 2 * HEAD + 32 * AT_ONCE;

// The topics that a warp has met so far whose phi passes `bound`, in the order of the topics.
struct Candidates {
  float *phis;
  unsigned short *topics;
  int size;
  float bound;

  __device__ __forceinline__ void offer(int topic, float phi) {
    unsigned taken = __ballot_sync(ALL, phi > bound);
    int place = size + __popc(taken & ((1u << threadIdx.x % 32) - 1));
    if (phi > bound) topics[place] = topic, phis[place] = phi;
    size += __popc(taken);
  }

  // Raises the bound until HEAD candidates at most are left, by bisection on phi's leading bits.
  __device__ __forceinline__ void prune() {
    constexpr unsigned LAST_BIT = 1 << 19;
    float my_phis[ROOM / 32];
    int my_topics[ROOM / 32];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < ROOM / 32; i++) {
      int place = 32 * i + threadIdx.x % 32;
      my_phis[i] = place < size ? phis[place] : 0.f;
      my_topics[i] = place < size ? topics[place] : 0;
    }
    __syncwarp();
    unsigned too_low = 0;
    for (unsigned bit = 1 << 30; bit >= LAST_BIT; bit /= 2) {
      int n_left = 0;
#pragma unroll
      for (float phi : my_phis)
        n_left += __popc(__ballot_sync(ALL, phi >= __uint_as_float(too_low + bit)));
      if (n_left > HEAD) too_low += bit;
    }
#pragma unroll
    for (float phi : my_phis)
      if (phi < __uint_as_float(too_low + LAST_BIT)) bound = fmaxf(bound, phi);
    bound = warp_max(bound), size = 0;
#pragma unroll
    for (int i = 0; i < ROOM / 32; i++) offer(my_topics[i], my_phis[i]);
  }
};

// A warp owns a word, whose row it reads once. Shared memory holds its candidates.
extern "C" __global__ void __launch_bounds__(128)
find_heads(const int *word_topic, int n_words, int n_topics, unsigned topic_mask,
           const float *scales, const float *alphas, float beta, unsigned short *rows, uint4 *heads,
           Level *levels) {
  __shared__ float all_phis[4][ROOM];
  __shared__ unsigned short all_topics[4][ROOM];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  long long word = blockIdx.x * 4 + warp, row = word * n_topics;
  if (word >= n_words) return;
  Candidates found = {all_phis[warp], all_topics[warp], 0, 0.f};

  auto load = [&](int k) { return k < n_topics ? __ldg(word_topic + row + k) : 0; };
  int counts[AT_ONCE];
#pragma unroll
  for (int i = 0; i < AT_ONCE; i++) counts[i] = load(32 * i + lane);
  for (int first = 0; first < n_topics; first += 32 * AT_ONCE) {
    float phis[AT_ONCE], most = 0.f;
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) {
      int k = first + 32 * i + lane;
      phis[i] = (counts[i] + beta) * (k < n_topics ? __ldg(scales + k) : 0.f);
      if (k < n_topics) rows[row + k] = narrow_phi(phis[i]);
      most = fmaxf(most, phis[i]);
      counts[i] = load(k + 32 * AT_ONCE);
    }
    if (__any_sync(ALL, most > found.bound))
#pragma unroll
      for (int i = 0; i < AT_ONCE; i++) found.offer(first + 32 * i + lane, phis[i]);
    if (found.size > (first + 32 * AT_ONCE < n_topics ? 2 * HEAD : HEAD)) found.prune();
  }
  __syncwarp();

  // A draw takes its own topic out of a section's prior, which must not drown the rest in rounding.
  // A higher bound is just as valid, and leaves such small topics to the trials.
  float bound = found.bound;
  for (int i = lane; i < found.size; i += 32) bound = fmaxf(bound, found.phis[i] * 0x1p-18f);
  bound = warp_max(bound);

  // TEAM lanes write a section.
  for (int first = 0; first < QUADS; first += 32) {
    int index = first + lane, member = index / TEAM / LANE_SECTIONS;
    int section = index / TEAM % LANE_SECTIONS, quad = quad_of(member, section, index % TEAM);
    unsigned four[4] = {};
    float prior = 0.f;
#pragma unroll
    for (int i = 0, place = 4 * quad; i < 4; i++, place++)
      if (index < QUADS && place < found.size && found.phis[place] > bound) {
        four[i] = make_entry(found.topics[place], found.phis[place] - bound, topic_mask);
        prior += __fmul_rn(alphas[found.topics[place]], __uint_as_float(four[i]));
      }
    prior = group_sum<TEAM>(prior);
    if (index >= QUADS) break;
    heads[word * QUADS + quad] = {four[0], four[1], four[2], four[3]};
    if (index % TEAM == 0) levels[word].prior[member][section] = prior;
  }
  if (lane == 0) levels[word].bound = bound;
}
