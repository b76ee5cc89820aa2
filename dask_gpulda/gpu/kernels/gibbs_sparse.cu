// Collapsed Gibbs sampling for many topics. rejection.cuh makes the draws.
//
// A block owns a piece, and each of its teams a stretch of that. In a step every team draws one
// token, for an eighth of the document at most, and then the document's counts are updated. Shared
// memory holds the piece's topics and, where it fits, doc_topic. Draws read a snapshot, which
// leaves word_topic free to take the changes at once, by integer atomics; `apply` makes the rest.
//
// Variants: COUNTS_IN_SHARED=0,1

#include "rejection.cuh"

// More topics take more shared memory, and so a longer head goes with more warps to share it.
constexpr int THREADS = HEAD / 2;
constexpr int IN_FLIGHT = 8;  // at most one token in this many of a document is drawn at once

__device__ __forceinline__ void sync() {
  if (THREADS > 32) __syncthreads();
  else __syncwarp();
}

template <typename Doc>
__device__ __forceinline__ void sample_piece(const Model &model, const Doc &doc, const int *words,
                                             int first_word, int *word_topic, Stream random) {
  int n_teams = min(max((doc.n_others + 1) / IN_FLIGHT, 1), THREADS / TEAM);
  int n_steps = (doc.piece_length + n_teams - 1) / n_teams, member = threadIdx.x % TEAM;
  int token = threadIdx.x / TEAM * n_steps, last = min(token + n_steps, doc.piece_length) - 1;

  // A token's word is fetched two steps ahead, and its own cell, which is rarely cached, one. A
  // team past its last token goes on weighing that one, to no effect.
  int word = __ldg(words + min(token, last)) - first_word, old = doc.live[min(token, last)];
  int word_ahead = __ldg(words + min(token + 1, last));
  unsigned own_cell = __ldg(model.cell(word, old));
#pragma unroll 1
  for (int step = 0; step < n_steps; step++, token++) {
    int next_word = word_ahead - first_word, next_old = doc.live[min(token + 1, last)];
    unsigned next_cell = __ldg(model.cell(next_word, next_old));
    word_ahead = __ldg(words + min(token + 2, last));

    bool busy = token <= last;
    int topic = draw_topic(model, doc, token, word, old, widen_phi(own_cell), busy, random);
    sync();
    if (busy && topic != old && member < 2) {  // one lane takes the token out, and one puts it in
      unsigned k = member ? topic : old;
      doc.add(k, 2 * member - 1);
      atomicAdd(word_topic + ((Key)(unsigned)word * model.n_topics + k), 2 * member - 1);
      if (member) doc.live[token] = topic;
    }
    sync();
    word = next_word, old = next_old, own_cell = next_cell;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1024 / THREADS)
sample(const Piece *pieces, int first_piece, int end_piece, const int *all_words,
       const int *doc_start, const Topic *topics, Topic *drawn, int *word_topic,
       const unsigned short *rows, const uint4 *heads, const Level *levels,
       const Terms *__restrict__ terms, const float *alphas, const unsigned *aliases,
       float alpha_sum, float beta, unsigned n_topics, unsigned topic_mask, const int *long_counts,
       unsigned short *scratch, int first_word, Key key, long long first_row) {
  __shared__ Topic live[LONGEST_PIECE];
  int n_eights = (n_topics + 7) / 8;
#if COUNTS_IN_SHARED
  extern __shared__ __align__(16) unsigned short own[];
#else
  unsigned short *own = scratch + (long long)blockIdx.x * 8 * n_eights;
#endif
  Model model = {rows,    heads,     levels, terms,    alphas,
                 aliases, alpha_sum, beta,   n_topics, topic_mask};

  for (int index = first_piece + blockIdx.x; index < end_piece; index += gridDim.x) {
    Piece piece = pieces[index];
    int first = doc_start[piece.doc], n_tokens = doc_start[piece.doc + 1] - first;
    const int *frozen = piece.long_row < 0 ? 0 : long_counts + (long long)piece.long_row * n_topics;
    const int *words = all_words + piece.start;
    Document<false> doc = {own, frozen, topics + first, live, n_tokens - 1, piece.start - first,
                           piece.end - piece.start};
    Document<true> wide_doc = {own, frozen, doc.topics, live, doc.n_others, doc.piece_start,
                               doc.piece_length};
    bool wide = frozen && n_tokens > 0xffff;
    unsigned blank = wide ? LONGEST_PIECE * 0x10001u : 0;
    for (int i = threadIdx.x; i < n_eights; i += THREADS)
      ((uint4 *)own)[i] = {blank, blank, blank, blank};
    for (int i = threadIdx.x; i < doc.piece_length; i += THREADS) live[i] = topics[piece.start + i];
    sync();
    if (!frozen)
      for (int i = threadIdx.x; i < n_tokens; i += THREADS) doc.add(topics[first + i], 1);
    else if (!wide)
#pragma unroll 16
      for (int k = threadIdx.x; k < n_topics; k += THREADS) own[k] = __ldg(frozen + k);
    sync();

    Key piece_key = subkey(subkey(key, first_row + piece.doc), doc.piece_start);
    Stream random = {subkey(piece_key, threadIdx.x)};
    if (wide) sample_piece(model, wide_doc, words, first_word, word_topic, random);
    else sample_piece(model, doc, words, first_word, word_topic, random);
    for (int i = threadIdx.x; i < doc.piece_length; i += THREADS) drawn[piece.start + i] = live[i];
    if (COUNTS_IN_SHARED) break;  // every piece has a block
  }
}

// Takes a batch's draws into what it read as frozen. A warp owns a piece, and a lane one token at a
// time. Changes to the first topics' totals are summed in shared memory, since with few topics
// every thread would queue for the same addresses.
extern "C" __global__ void __launch_bounds__(512)
apply(const Piece *pieces, int first_piece, int end_piece, Topic *topics, const Topic *drawn,
      long long *topic_total, int *long_counts, int n_topics) {
  constexpr int NEAR = 10240;
  __shared__ int near[NEAR];
  int n_near = min(n_topics, NEAR), n_warps = blockDim.x / 32;
  for (int k = threadIdx.x; k < n_near; k += blockDim.x) near[k] = 0;
  __syncthreads();
  for (int index = first_piece + blockIdx.x * n_warps + threadIdx.x / 32; index < end_piece;
       index += gridDim.x * n_warps) {
    Piece piece = pieces[index];
    for (int token = piece.start + threadIdx.x % 32; token < piece.end; token += 32) {
      int old = topics[token], topic = drawn[token];
      if (topic == old) continue;
      topics[token] = topic;
      auto move = [&](int k, int change) {
        if (k < NEAR) atomicAdd(near + k, change);
        else add_to_total(topic_total + k, change);
        if (piece.long_row >= 0)
          atomicAdd(long_counts + (long long)piece.long_row * n_topics + k, change);
      };
      move(old, -1), move(topic, 1);
    }
  }
  __syncthreads();
  for (int k = threadIdx.x; k < n_near; k += blockDim.x) add_to_total(topic_total + k, near[k]);
}
