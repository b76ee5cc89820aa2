// What a draw of the sparse kernel reads: the model as it was frozen, and its document's topics.

#include "heads.cuh"

#pragma constants dask_gpulda.sampling.aliases: ALIAS_MASK

// A lane's random numbers: a multiplicative congruential sequence of 64 bits that starts from a key.
struct Stream {
  unsigned high, low;

  __device__ __forceinline__ Stream(Key key) : high(key >> 32), low(key | 1) {}

  __device__ __forceinline__ void advance() {
    constexpr unsigned MULTIPLIER = 0xf9b25d65;
    asm("{.reg .b64 wide; .reg .b32 carry; mul.wide.u32 wide, %1, %2; mov.b64 {%1, carry}, wide;"
        "mad.lo.u32 %0, %0, %2, carry;}" : "+r"(high), "+r"(low) : "n"(MULTIPLIER));
  }

  // A third number beside the two halves. The three lie on a lattice of 2^62 points.
  __device__ __forceinline__ unsigned mixed() const { return high * 0x915f77f5 + low; }

  __device__ __forceinline__ float up_to(float limit) {
    advance();
    return high * (0x1p-32f * limit);
  }
};

// What is fixed for a batch. heads.cuh explains the snapshot, the marks and the heads.
struct Model {
  const unsigned short *snapshot;
  const unsigned *marks;  // may be null
  const uint4 *heads;
  const float *most_unseen;  // the largest phi of a count of 0
  const OwnTopic *own_topics;
  const float *alpha;
  const unsigned *aliases;  // see aliases.py; null if all the alphas are equal
  float alpha_sum, first_alpha, beta;
  unsigned n_words, n_topics, topic_mask, mark_words, row_bytes;

  // Lanes that have no use for a load all make it from one address, which costs less than a branch.
  __device__ __forceinline__ int draw_from_prior(unsigned bits, bool wanted) const {
    unsigned k = __umulhi(bits, n_topics);
    if (!aliases) return k;
    unsigned alias = __ldg(aliases + (wanted ? k : 0));
    return bits * n_topics < (alias & ~ALIAS_MASK) ? k : alias & ALIAS_MASK;
  }

  __device__ __forceinline__ bool marked(unsigned word, unsigned k, bool wanted) const {
    if (!marks) return wanted;
    return __ldg(marks + (wanted ? word * mark_words + k / 32 : 0)) >> k % 32 & wanted;
  }

  __device__ __forceinline__ float phi(unsigned word, unsigned k) const {
    return widen_phi(__ldg((const uint16 *)((const char *)snapshot + (Key)word * row_bytes) + k));
  }

  // Phi without one of its own tokens. Rounding gives back the word's count exactly wherever one
  // token could matter.
  __device__ __forceinline__ float without_one(float phi, float others) const {
    return __fdividef(rintf(fmaf(phi, others + 1.f, -beta)) - 1.f + beta, others);
  }
};

// Where a seat's document and its piece lie: among the chunk's tokens, or else, if `piece_length`
// is 0, among the copies in shared memory.
struct alignas(16) Seat {
  unsigned doc_start, n_others, piece_start, piece_length;
};

// The documents of a thread block. A *place* names a seat and a topic at once: it has twice the
// topic in the bits of `topic_mask`, and the seat above them. That is the offset of a 16-bit count.
struct Documents {
  COUNT *counts;
  const Seat *seats;
  const TOPIC *before;  // all topics, as the batch found them
  TOPIC *drawn;         // the pieces' topics, as they are
  TOPIC *copies;        // in shared memory, the topics of the documents that fit there

  __device__ __forceinline__ unsigned count(unsigned place) const {
    unsigned count = *(const COUNT *)((const char *)counts + place * (sizeof(COUNT) / 2));
    asm("" : "+r"(count));  // or it is converted from 16 bits, on a slower unit
    return count;
  }

  // `sum` plus a count times an entry, in units of PRODUCT_UNIT. A 16-bit count needs no
  // conversion: as it stands it is a subnormal float, which CuPy's own arithmetic would flush to 0.
  static constexpr float PRODUCT_UNIT = sizeof(COUNT) == 2 ? 0x1p29f : 0x1p6f;

  __device__ __forceinline__ float add_product(float sum, unsigned place, unsigned entry) const {
    float tiny = sizeof(COUNT) == 2 ? __uint_as_float(count(place)) : count(place) * 0x1p-126f;
    asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(sum) : "f"(tiny), "f"(__uint_as_float(entry)));
    return sum;
  }

  // A 16-bit count is changed through the 32 bits around it. None goes below 0, so none borrows.
  __device__ __forceinline__ void add(unsigned place, int change) const {
    if (sizeof(COUNT) == 4) atomicAdd((unsigned *)counts + place / 2, change);
    else atomicAdd((unsigned *)counts + place / 4, (unsigned)change << place % 4 * 8);
  }

  // The topic of one of the document's tokens other than `token`, or any value if not `wanted`.
  __device__ __forceinline__ int draw_other(const Seat &seat, int token, unsigned bits,
                                            bool wanted) const {
    unsigned other = seat.doc_start + __umulhi(bits, seat.n_others);
    other += other >= token;
    const TOPIC *topics = other - seat.piece_start < seat.piece_length ? drawn : before;
    return (wanted && seat.piece_length ? topics : copies)[wanted ? other : 0];
  }
};

struct Token {
  int index, word;
  unsigned place;  // of its seat and its old topic

  __device__ __forceinline__ int old(const Model &model) const {
    return (place & model.topic_mask) / 2;
  }

  __device__ __forceinline__ int seat(const Model &model) const {
    return place >> (32 - __clz(model.topic_mask));
  }

  // The place in its seat of a topic that is given twice over, with any other bits around it.
  __device__ __forceinline__ unsigned place_of(const Model &model, unsigned twice_topic) const {
    return twice_topic & model.topic_mask | place & ~model.topic_mask;
  }

  __device__ __forceinline__ Token of_lane(int lane) const {
    return {__shfl_sync(ALL, index, lane), __shfl_sync(ALL, word, lane),
            __shfl_sync(ALL, place, lane)};
  }
};
