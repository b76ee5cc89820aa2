// What the sparse kernel reads of the counts. heads.cu makes it anew for each batch, and
// docs/kernels.md has a diagram.
//
// phi = (word_topic + beta) / (topic_total + V beta) is kept twice. The snapshot has all of it, in
// 16 bits. A word's head has only its topics of largest phi, and by how much each passes the word's
// bound, which no other topic passes.
//
// Most counts are 0, and the snapshot is far larger than the caches. So it has one more row, that
// of a word with no counts, and the marks, a bit for each count that is not 0, say which to read.
//
// Variants: HEAD=32,64,128,256,512

#include "gibbs.cuh"

// A head is HEAD numbers of 32 bits, in sections of a header and ENTRIES entries. READERS lanes
// read a head together, each one section at a time. A section is two quads that lie one cache line
// apart, so that each load of the readers takes one whole line. The second cache limits the number
// of requests sooner than their bytes.
constexpr int ENTRIES = 7, READERS = HEAD < 64 ? 4 : 8;
constexpr int SECTIONS = HEAD / (ENTRIES + 1), HEAD_ENTRIES = SECTIONS * ENTRIES;

struct Section {
  unsigned header, entries[ENTRIES];
};

// The index of a section's first quad among all the heads'. Its second is READERS further on.
__device__ __forceinline__ unsigned long long first_quad(unsigned word, unsigned section) {
  unsigned in_head = section / READERS * 2 * READERS + section % READERS;
  return (unsigned long long)word * (HEAD / 4) + in_head;
}

__device__ __forceinline__ Section load_section(const uint4 *heads, int word, int section) {
  const uint4 *quads = heads + first_quad(word, section);
  uint4 a = __ldg(quads), b = __ldg(quads + READERS);
  return {a.x, {a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
}

__device__ __forceinline__ void store_section(uint4 *heads, int word, int section, Section from) {
  uint4 *quads = heads + first_quad(word, section);
  quads[0] = {from.header, from.entries[0], from.entries[1], from.entries[2]};
  quads[READERS] = {from.entries[3], from.entries[4], from.entries[5], from.entries[6]};
}

// An entry is the float phi - bound, its excess, with twice its topic in the bits of `topic_mask`.
// That is the byte offset of a 16-bit count. Rounding allows for those bits, and is within 0.013%
// at 1,024 topics and 0.4% at 32,768. An unused entry is 0.
__device__ __forceinline__ unsigned make_entry(int topic, float excess, unsigned mask) {
  int rounded = max(__float_as_int(excess) + (int)mask / 2 - 2 * topic, 0);
  return rounded & ~(mask + 1) | 2 * topic;
}

__device__ __forceinline__ float excess_of(unsigned entry) { return __uint_as_float(entry); }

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

// The snapshot's floats have 7 bits of exponent, from 2^-95, and 9 of fraction: within 0.1%.
constexpr int LEAST_PHI = 32 << 23;

__device__ __forceinline__ unsigned short narrow_phi(float phi) {
  return min(max(__float_as_int(phi) + 0x2000 - LEAST_PHI, 0) >> 14, 0xffff);
}

__device__ __forceinline__ float widen_phi(unsigned bits) {
  return __uint_as_float(bits * 0x4000 + LEAST_PHI);
}
