// What the sparse kernel reads of the counts. heads.cu makes it anew for each batch, and
// docs/kernels.md has a diagram.
//
// phi = (word_topic + beta) / (topic_total + V beta) is kept twice. The snapshot has all of it, in
// 16 bits. A word's head has only its topics of largest phi, and by how much each passes the word's
// bound, which no other topic passes.
//
// Most counts are 0, and the snapshot can be far larger than the caches. So it has one more row,
// that of a word with no counts, and the marks, a bit for each count that is not 0, say which to
// read. A small snapshot has no marks.
//
// Variants: HEAD=32,64,128,256,512

#include "gibbs.cuh"

// A head is HEAD numbers of 32 bits, in sections of a header and ENTRIES entries. As many lanes
// as it has sections read it together. It holds the sections' first quads, then their second ones
// and so on, so that each load takes whole cache lines. The second cache limits the number of
// requests sooner than their bytes.
constexpr int QUADS = HEAD < 512 ? 2 : 4, ENTRIES = 4 * QUADS - 1;
constexpr int SECTIONS = HEAD / (ENTRIES + 1), HEAD_ENTRIES = SECTIONS * ENTRIES;

union Section {
  struct {
    unsigned header, entries[ENTRIES];
  };
  uint4 quads[QUADS];
};

// `first` is the section's first quad in the first word's head.
__device__ __forceinline__ Section load_section(const uint4 *first, unsigned word) {
  const uint4 *quads = (const uint4 *)((const char *)first + (Key)word * (4 * HEAD));
  Section section;
#pragma unroll
  for (int i = 0; i < QUADS; i++) section.quads[i] = __ldg(quads + i * SECTIONS);
  return section;
}

// An entry is the float phi - bound, its excess, times ENTRY_SCALE, with twice its topic in the
// bits of `topic_mask`. That is the byte offset of a 16-bit count. Rounding allows for those bits,
// and is within 0.013% at 1,024 topics and 0.4% at 32,768. An unused entry is 0.
constexpr float ENTRY_SCALE = 0x1p120f;

__device__ __forceinline__ unsigned make_entry(int topic, float excess, unsigned mask) {
  int rounded = max(__float_as_int(excess * ENTRY_SCALE) + (int)mask / 2 - 2 * topic, 0);
  return rounded & ~(mask + 1) | 2 * topic;
}

__device__ __forceinline__ float excess_of(unsigned entry) {
  return __uint_as_float(entry) * (1.f / ENTRY_SCALE);
}

// A header is the float sum of alpha * excess over its section, rounded up, with the word's bound
// in its last bits. Any bound is valid, so one with three bits of fraction is chosen, which fits.
constexpr int BOUND_SHIFT = 20;
constexpr unsigned BOUND_MASK = (1u << (31 - BOUND_SHIFT)) - 1;

__device__ __forceinline__ float round_bound_up(float bound) {
  return __uint_as_float((__float_as_uint(bound) + (1 << BOUND_SHIFT) - 1) & ~0u << BOUND_SHIFT);
}

__device__ __forceinline__ unsigned make_header(float prior_sum, float bound) {
  unsigned code = __float_as_uint(bound) >> BOUND_SHIFT;
  return (__float_as_uint(prior_sum) + BOUND_MASK - code) & ~BOUND_MASK | code;
}

__device__ __forceinline__ float prior_sum_of(unsigned header) { return __uint_as_float(header); }

__device__ __forceinline__ float bound_of(unsigned header) {
  return __uint_as_float((header & BOUND_MASK) << BOUND_SHIFT);
}

// What a draw needs of its token's own topic. `others` is topic_total + V beta, without the token.
struct alignas(8) OwnTopic {
  float alpha, others;
};

// The snapshot's floats have 7 bits of exponent, from 2^-95, and 9 of fraction: within 0.1%.
constexpr int LEAST_PHI = 32 << 23;

__device__ __forceinline__ unsigned short narrow_phi(float phi) {
  return min(max(__float_as_int(phi) + 0x2000 - LEAST_PHI, 0) >> 14, 0xffff);
}

__device__ __forceinline__ float widen_phi(unsigned bits) {
  return __uint_as_float(bits * 0x4000 + LEAST_PHI);
}
