// Collapsed Gibbs sampling for many topics. rejection.cuh makes the draws.
//
// A thread block shares its threads out evenly among a few pieces, its seats. In a step up to 32 of
// its lanes draw a token each, and then the documents' counts are updated. Shared memory holds those
// counts, unless they are in `scratch`, the topics of the documents that fit, and the weights of
// each token's head.
//
// Draws read a snapshot, which leaves word_topic free to take the changes at once, by integer
// atomics. New topics go to `drawn`, since other pieces of a document may still read the old ones,
// and `apply` in heads.cu makes the remaining changes.
//
// Counts take 16 bits, unless a document could pass that or they do not fit in shared memory.
// With ROWS, each document has a prior of its own, which the model's does not fall short of.
// Variants: COUNT=uint16,uint32 TOPIC=uint8,uint16 ROWS=0,1

#include "rejection.cuh"

constexpr int WARPS = 32 / WARP_TOKENS, THREADS = 32 * WARPS;

// At most one token in this many of a document is drawn in one step.
constexpr int IN_FLIGHT = 4;

// A barrier for the thread block, which also tells if any thread's `condition` holds.
__device__ __forceinline__ bool barrier(bool condition = false) {
  if (THREADS > 32) return __syncthreads_or(condition);
  __syncwarp();
  return __any_sync(ALL, condition);
}

// Counts a document's `length` topics into `counts`, which are 0. `copy` may be null.
__device__ __forceinline__ void count_topics(const PieceThreads &threads, const TOPIC *topics,
                                             int length, TOPIC *copy, COUNT *counts) {
  unsigned address = __cvta_generic_to_shared(counts);
  asm("" : "+r"(address));  // or it is worked out anew for each token
  threads.each_topic(topics, length, copy, [&](unsigned topic) {
    unsigned odd = topic % 2, even = topic & ~1;
    asm("" : "+r"(even));
    if (sizeof(COUNT) == 4) atomicAdd((unsigned *)counts + topic, 1);
    else atomicAdd((unsigned *)__cvta_shared_to_generic(address + 2 * even), odd * 0xffff + 1);
  });
}

// A thread block takes `2 ^ seat_bits` pieces. Dynamic shared memory holds their counts, in
// `count_quads` times 16 bytes, then their seats, and then `copy_quads`, at least one, for each
// document's topics. If there are several warps, a seat is one or more whole warps.
extern "C" __global__ void __launch_bounds__(THREADS, 28 / WARPS)
sample(const Piece *pieces, int n_pieces, int seat_bits, const int *__restrict__ words,
       const int *doc_start, const TOPIC *topics, TOPIC *drawn, const int *long_counts,
       int *word_topic, int first_word, const Model model, uint4 *scratch, int count_quads,
       int copy_quads, Key key, long long first_row, const RowPrior prior) {
  constexpr int IN_QUAD = 16 / sizeof(TOPIC);
  __shared__ Weighed weighed[WARPS][WARP_TOKENS];
  extern __shared__ __align__(16) uint4 in_shared[];
  uint4 *room = in_shared;
  Seat *seats = (Seat *)(in_shared + count_quads);
  if (sizeof(COUNT) == 4 && scratch) {
    room = scratch + (long long)blockIdx.x * count_quads;
    seats = (Seat *)in_shared;
  }
  Documents docs = {(COUNT *)room, seats, topics, drawn, (TOPIC *)(seats + (1 << seat_bits))};

  unsigned seat_index = (threadIdx.x << seat_bits) / THREADS;
  int seat_threads = THREADS >> seat_bits;
  PieceThreads threads = {int(threadIdx.x - seat_index * seat_threads), seat_threads};
  unsigned first_place = seat_index * (model.topic_mask + 2);
  COUNT *counts = docs.counts + first_place / 2;
  int index = (blockIdx.x << seat_bits) + seat_index;
  Piece piece = pieces[min(index, n_pieces - 1)];
  if (index >= n_pieces) piece.start = piece.end;
  int first = doc_start[piece.doc], length = doc_start[piece.doc + 1] - first;
  int piece_length = piece.end - piece.start;

  // A token's topic is at `current[token + shift]`.
  int skew = (Key)(topics + first) % 16 / sizeof(TOPIC);
  bool copied = skew + length <= copy_quads * IN_QUAD && piece.long_row < 0;
  int shift = copied ? seat_index * copy_quads * IN_QUAD + skew - first : 0;
  TOPIC *current = copied ? docs.copies : drawn;
  Seat seat = {unsigned(first + shift), length - 1u, (unsigned)piece.start, (unsigned)piece_length};
  if (copied) seat.piece_length = 0;
  if (threads.rank == 0) seats[seat_index] = seat;
#pragma unroll 4
  for (int quad = threadIdx.x; quad < count_quads; quad += THREADS) room[quad] = {};
  barrier();
  TOPIC *copy = copied ? docs.copies + (first + shift) : nullptr;
  if (piece.long_row >= 0)
    threads.copy(long_counts + (Key)piece.long_row * model.n_topics, counts, model.n_topics);
  else if (piece_length)
    count_topics(threads, topics + first, length, copy, counts);
  if (!copied) threads.copy(topics + piece.start, drawn + piece.start, piece_length);

  Stream random(subkey(subkey(key, first_row), (Key)piece.end * THREADS + threadIdx.x));
  // A word's tokens are neighbours, and tend to share a topic. Drawn at once, each would miss the
  // others' moves, which costs 1 to 2% in perplexity. So a lane takes a stretch of the piece.
  int n_stretches = min(max(length / IN_FLIGHT, 1), 32 >> seat_bits);
  int n_steps = __fdividef(piece_length + n_stretches - 0.5f, n_stretches);
  // Warps take turns, so that each has as many heads to weigh.
  int stretch = threads.rank;
  if (WARPS > 1) stretch = threads.rank % 32 * (threads.size / 32) + threads.rank / 32;
  int next = piece.start + stretch * n_steps, end = min(next + n_steps, piece.end);

  OwnPrior own_prior = {prior, ROWS ? prior.of(piece.doc) : Entries{}};

  // A lane with no token has the first word, to no effect. Words are fetched a step ahead.
  int next_word = next < end ? words[next] : first_word;
  while (barrier(next < end)) {
    bool busy = next < end;
    int old = busy ? current[next + shift] : 0;
    Token token = {next + shift, next_word - first_word, first_place + 2 * old};
    next++;
    next_word = next < end ? words[next] : first_word;

    Weighed *of_warp = weighed[WARPS > 1 ? threadIdx.x / 32 : 0];
    int topic = draw_topic(model, docs, own_prior, token, busy, of_warp, random);
    barrier();
    if (topic == token.old(model)) continue;
    current[token.index] = topic;
    docs.add(token.place, -1);
    docs.add(token.place_of(model, 2 * topic), 1);
    int *row = word_topic + (Key)(unsigned)token.word * model.n_topics;
    atomicAdd(row + token.old(model), -1);
    atomicAdd(row + topic, 1);
  }
  if (current == drawn || index >= n_pieces) return;
  piece = pieces[index];  // again, which spares the steps some registers
  threads.copy(docs.copies + (piece.start + shift), drawn + piece.start, piece.end - piece.start);
}
