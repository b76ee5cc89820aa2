// Collapsed Gibbs sampling for many topics. rejection.cuh makes the draws.
//
// A thread block has 32 teams, which it shares out evenly among a few pieces, its seats. In a step each
// team draws one token, and then the documents' counts are updated. Shared memory holds those
// counts, unless they are in `scratch`, and the weights of each token's head.
//
// Draws read a snapshot, which leaves word_topic free to take the changes at once, by integer
// atomics. New topics go to `drawn`, since other pieces of a document may still read the old ones,
// and `apply` in heads.cu makes the remaining changes.
//
// Counts take 16 bits, unless a document could pass that or they do not fit in shared memory.
// With ROWS, each document has a prior of its own, which the model's does not fall short of.
// Variants: COUNT=uint16,uint32 TOPIC=uint8,uint16 ROWS=0,1

#include "rejection.cuh"

constexpr int TEAMS = 32, THREADS = TEAMS * TEAM;

// At most one token in this many of a document is drawn in one step.
constexpr int IN_FLIGHT = 4;

// A barrier for the thread block, which also tells if any thread's `condition` holds.
__device__ __forceinline__ bool barrier(bool condition = false) {
  if (THREADS > 32) return __syncthreads_or(condition);
  __syncwarp();
  return __any_sync(ALL, condition);
}

// A seat's `n_threads` threads, of which this is the one of `rank`, count its document's topics,
// unless those counts were `kept`, and copy its piece's topics to `drawn`.
__device__ __forceinline__ void take_seat(const Documents &docs, const Seat &seat,
                                          unsigned first_place, const int *kept, int n_topics,
                                          int n_tokens, int rank, int n_threads) {
  if (kept) {
#pragma unroll 4
    for (int k = rank; k < n_topics; k += n_threads)
      docs.counts[first_place / 2 + k] = __ldg(kept + k);
  } else if (seat.piece_length) {
    each_topic(docs.before, n_tokens, seat.doc_start, seat.doc_start + seat.doc_length, rank,
               n_threads, [&](int topic) { docs.add(first_place + 2 * topic, 1); });
  }
#pragma unroll 4
  for (int at = rank; at < seat.piece_length; at += n_threads)
    docs.drawn[seat.piece_start + at] = __ldg(docs.before + seat.piece_start + at);
}

// A thread block takes `2 ^ seat_bits` pieces. Its counts take `count_quads` times 16 bytes.
extern "C" __global__ void __launch_bounds__(THREADS, 1024 / THREADS)
sample(const Piece *pieces, int n_pieces, int seat_bits, const int *__restrict__ words,
       const int *doc_start, const TOPIC *topics, TOPIC *drawn, const int *long_counts,
       int *word_topic, int first_word, const Model model, uint4 *scratch, int count_quads, Key key,
       int n_tokens, long long first_row, const RowPrior prior) {
  __shared__ Weighed weighed[TEAMS];
  __shared__ Seat seats[TEAMS];
  extern __shared__ __align__(16) uint4 in_shared[];
  uint4 *room = in_shared;
  if (sizeof(COUNT) == 4 && scratch) room = scratch + (long long)blockIdx.x * count_quads;
  Documents docs = {(COUNT *)room, seats, topics, drawn};

  unsigned seat_threads = THREADS >> seat_bits, rank = threadIdx.x & (seat_threads - 1);
  unsigned seat_index = (threadIdx.x << seat_bits) / THREADS;
  unsigned first_place = seat_index * (model.topic_mask + 2);
  unsigned index = (blockIdx.x << seat_bits) + seat_index;
  Piece piece = index < n_pieces ? pieces[index] : Piece{0, 0, 0, -1};
  Seat seat = {0, 1, piece.start, piece.end - piece.start};  // if empty, it has the first token
  if (index < n_pieces) {
    seat.doc_start = doc_start[piece.doc];
    seat.doc_length = doc_start[piece.doc + 1] - seat.doc_start;
  }
  if (rank == 0) seats[seat_index] = seat;
  for (int i = threadIdx.x; i < count_quads; i += THREADS) room[i] = {};
  barrier();
  const int *kept = long_counts + (long long)piece.long_row * model.n_topics;
  take_seat(docs, seat, first_place, piece.long_row < 0 ? nullptr : kept, model.n_topics, n_tokens,
            rank, seat_threads);

  Key piece_key = subkey(subkey(key, first_row + piece.doc), piece.start - seat.doc_start);
  Stream random = {subkey(piece_key, rank)};
  int n_teams = min(max(seat.doc_length / IN_FLIGHT, 1), (int)seat_threads / TEAM);
  // A word's tokens are neighbours, and tend to share a topic. Drawn at once, each would miss the
  // others' moves, which costs 1 to 2% in perplexity. So a team takes a stretch of the piece.
  int n_steps = (seat.piece_length + n_teams - 1) / n_teams;
  int next = piece.start + rank / TEAM * n_steps, end = min(next + n_steps, piece.end);

  OwnPrior own_prior = {prior, ROWS ? prior.of(piece.doc) : Entries{}};

  // A team with no token weighs the first word, to no effect. Tokens are fetched a step ahead.
  int next_word = next < end ? words[next] : first_word;
  int next_old = next < end ? docs.before[next] : 0;
  while (barrier(next < end)) {
    Token token = {next, next_word - first_word, first_place + 2 * next_old};
    next++;
    next_word = next < end ? words[next] : first_word;
    next_old = next < end ? docs.before[next] : 0;

    Weighed *of_warp = weighed + threadIdx.x / 32 * WARP_TOKENS;
    int topic = draw_topic(model, docs, own_prior, token, token.index < end, of_warp, random);
    barrier();
    if (topic == token.old(model)) continue;
    docs.drawn[token.index] = topic;
    docs.add(token.place, -1);
    docs.add(first_place + 2 * topic, 1);
    int *row = word_topic + (Key)(unsigned)token.word * model.n_topics;
    atomicAdd(row + token.old(model), -1);
    atomicAdd(row + topic, 1);
  }
}
