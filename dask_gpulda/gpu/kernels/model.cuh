// What a draw of the sparse kernel reads: the model as it was frozen, and its document's topics.

#include "heads.cuh"

#pragma constants dask_gpulda.sampling.aliases: ALIAS_MASK

// A lane's random numbers: a linear congruential sequence that starts from a key.
struct Stream {
  Key state;
  __device__ __forceinline__ unsigned next() { return (state = state * 0xf9b25d65u + 1) >> 32; }
  __device__ __forceinline__ float up_to(float limit) { return next() * (0x1p-32f * limit); }
};

// What is fixed for a batch. heads.cuh explains the snapshot, the marks and the heads.
struct Model {
  const unsigned short *snapshot;
  const unsigned *marks;
  const uint4 *heads;
  const float *most_unseen;  // the largest phi of a count of 0
  const Factors *factors;
  const float *alpha;
  const unsigned *aliases;  // see aliases.py
  float alpha_sum, beta;
  unsigned n_words, n_topics, topic_mask;

  // Lanes that have no use for a load all make it from one address, which costs less than a branch.
  __device__ __forceinline__ int draw_from_prior(unsigned bits, bool wanted) const {
    unsigned k = __umulhi(bits, n_topics), alias = __ldg(aliases + (wanted ? k : 0));
    return bits * n_topics < (alias & ~ALIAS_MASK) ? k : alias & ALIAS_MASK;
  }

  __device__ __forceinline__ bool marked(unsigned word, unsigned k, bool wanted) const {
    unsigned index = word * ((n_topics + 31) / 32) + k / 32;
    return __ldg(marks + (wanted ? index : 0)) >> k % 32 & wanted;
  }

  __device__ __forceinline__ float phi(unsigned word, unsigned k) const {
    return widen_phi(__ldg(snapshot + ((Key)word * n_topics + k)));
  }

  // Phi without one of its own tokens. Rounding gives back the word's count exactly wherever one
  // token could matter.
  __device__ __forceinline__ float without_one(float phi, const Factors &topic) const {
    float others = fmaxf(rintf(fmaf(phi, topic.total, -beta)) - 1.f, 0.f);
    return (others + beta) * topic.scale_without;
  }
};

// Where a seat's document and its piece lie among the chunk's tokens.
struct alignas(16) Seat {
  int doc_start, doc_length, piece_start, piece_length;
};

// The documents of a thread block. A *place* names a seat and a topic at once: it has twice the
// topic in the bits of `topic_mask`, and the seat above them. That is the offset of a 16-bit count.
struct Documents {
  COUNT *counts;
  const Seat *seats;
  const TOPIC *before;  // all topics, as the batch found them
  TOPIC *drawn;         // the pieces' topics, as they are

  __device__ __forceinline__ float count(unsigned place) const {
    int count = *(const COUNT *)((const char *)counts + place * (sizeof(COUNT) / 2));
    asm("" : "+r"(count));  // or it is converted from 16 bits, on a slower unit
    return count;
  }

  // A 16-bit count is changed through the 32 bits around it. None goes below 0, so none borrows.
  __device__ __forceinline__ void add(unsigned place, int change) const {
    if (sizeof(COUNT) == 4) atomicAdd((unsigned *)counts + place / 2, change);
    else atomicAdd((unsigned *)counts + place / 4, (unsigned)change << place % 4 * 8);
  }

  // The topic of one of the document's tokens other than `token`, or its own if it is alone.
  __device__ __forceinline__ int draw_other(const Seat &seat, int token, unsigned bits) const {
    int other = seat.doc_start + __umulhi(bits, seat.doc_length - 1);
    other += other >= token && seat.doc_length > 1;
    bool in_piece = (unsigned)(other - seat.piece_start) < seat.piece_length;
    return (in_piece ? drawn : before)[other];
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
