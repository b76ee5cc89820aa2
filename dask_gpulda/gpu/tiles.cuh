// Works through the tiles of one grid (see tiles.py) in one launch, for any update rule.
//
// A block is a processor: it takes a tile and walks its cells in order. A thread owns the same
// topics in every row, so rows pass between registers and global memory with no barrier. Shared
// memory holds the next cells of the tile.
//
// Tiles are handed out in order, and each waits until the epochs before its own are done. A block
// only ever waits for tiles that running blocks hold, so any number of blocks gives one result.
//
// Variants: TOPICS=32,128,256,1024,4096,32768

#include "warp.cuh"

constexpr int THREADS = TOPICS <= 256 ? TOPICS : TOPICS == 1024 ? 256 : TOPICS == 4096 ? 512 : 1024;
constexpr int WARPS = THREADS / 32, OWNED = TOPICS / THREADS;

// With the most topics, rows do not fit the registers anyway.
constexpr int UNROLLED = OWNED <= 8 ? OWNED : 1;
#define EACH_OWNED(i) _Pragma("unroll UNROLLED") for (int i = 0; i < OWNED; i++)

// Cells that are staged at once, and cells whose rows are called into the L2 cache at once.
constexpr int STAGED = 256, AHEAD = 8, PARTS = THREADS / AHEAD, SECTOR = 32;

// The two counters of `Grid::progress` lie in different cache lines.
constexpr int TAKEN = 0, DONE = 32;

struct alignas(16) Cell {
  int doc, word, item, count;
};

struct Grid {
  const Cell *cells;
  const int *tile_start;
  int n_processors, n_topics;
  // Three rows in rotation: an epoch reads one, sums into the next, and clears the third.
  long long *totals;
  int *progress;
};

__device__ __forceinline__ int topic_of(int owned) { return owned * THREADS + threadIdx.x; }

__device__ __forceinline__ void prefetch(const void *address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// This thread's part of a row that has NUMBERS entries for each topic.
template <class T, int NUMBERS> struct Row {
  T at[NUMBERS][OWNED];

  // Unsigned sizes make an address one multiply-add, which counts when a warp runs alone.
  template <class Visit>
  static __device__ __forceinline__ void each(const T *rows, unsigned row, unsigned n_topics,
                                              Visit visit) {
    unsigned row_bytes = n_topics * NUMBERS * sizeof(T);
#pragma unroll
    for (int column = 0; column < NUMBERS; column++) EACH_OWNED(i) {
      char *in_first_row = (char *)(rows + (column * n_topics + topic_of(i)));
      if (topic_of(i) < n_topics) visit(column, i, (T *)(in_first_row + (size_t)row * row_bytes));
    }
  }

  // Calls a row into the L2 cache. PARTS threads share the work.
  static __device__ __forceinline__ void expect(const T *rows, unsigned row, unsigned n_topics) {
    unsigned row_bytes = n_topics * NUMBERS * sizeof(T);
#pragma unroll 1
    for (unsigned at = threadIdx.x % PARTS * SECTOR; at < row_bytes; at += PARTS * SECTOR)
      prefetch((const char *)rows + (size_t)row * row_bytes + at);
  }

  // Past the L1 cache, which may still hold what another processor has since changed.
  __device__ __forceinline__ void load(const T *rows, int row, int n_topics) {
    each(rows, row, n_topics, [&](int column, int i, T *entry) { at[column][i] = __ldcg(entry); });
  }

  __device__ __forceinline__ void store(T *rows, int row, int n_topics) const {
    each(rows, row, n_topics, [&](int column, int i, T *entry) { __stcg(entry, at[column][i]); });
  }
};

// One number from each warp, for every thread to read. Two sets take turns, to save a barrier.
struct Exchange {
  int turn = 0;

  __device__ __forceinline__ const float *share(float from_last_lane) {
    __shared__ __align__(16) float shared[2][WARPS];
    turn ^= 1;
    if (threadIdx.x % 32 == 31) shared[turn][threadIdx.x / 32] = from_last_lane;
    __syncthreads();
    return shared[turn];
  }
};

template <class Rule>
__device__ __forceinline__ void expect(const Rule &rule, const Cell *cells, int first, int n_cells) {
  if (int i = first + threadIdx.x / PARTS; i < n_cells) rule.expect(cells[i]);
}

// Each cell's rows are loaded while the cell before it is updated, unless they are the same rows.
template <class Rule>
__device__ __forceinline__ void walk(Rule &rule, const Cell *cells, int n_cells, int n_topics,
                                     typename Rule::Totals &totals) {
  typename Rule::Doc doc{}, next_doc{};
  typename Rule::Word word{}, next_word{};
  typename Rule::State state{}, next_state{};
  Cell cell = cells[0];
  doc.load(rule.doc_topic, cell.doc, n_topics);
  word.load(rule.word_topic, cell.word, n_topics);
  rule.load(state, cell);
  for (int i = 1; i <= n_cells; i++) {
    Cell next = cells[min(i, n_cells - 1)];
    bool new_doc = next.doc != cell.doc, new_word = next.word != cell.word;
    if (new_doc) next_doc.load(rule.doc_topic, next.doc, n_topics);
    if (new_word) next_word.load(rule.word_topic, next.word, n_topics);
    if (i < n_cells) rule.load(next_state, next);
    if (i % AHEAD == AHEAD / 2) expect(rule, cells, i + AHEAD / 2, n_cells);

    rule.update(cell, state, doc, word, totals);

    doc.store(rule.doc_topic, cell.doc, n_topics);
    if (new_word || i == n_cells) word.store(rule.word_topic, cell.word, n_topics);
    if (new_doc) doc = next_doc;
    if (new_word) word = next_word;
    state = next_state, cell = next;
  }
}

template <class Rule>
__device__ __forceinline__ void stage(const Rule &rule, Cell *staged, const Cell *cells, int n_cells) {
  n_cells = min(n_cells, STAGED);
  __syncthreads();
  for (int i = threadIdx.x; i < n_cells; i += THREADS) staged[i] = cells[i];
  __syncthreads();
  expect(rule, staged, 0, n_cells);
}

template <class Rule> __device__ __forceinline__ void run_grid(Rule &rule, const Grid &grid) {
  using Totals = typename Rule::Totals;
  __shared__ Cell staged[STAGED];
  __shared__ int taken;
  int n = grid.n_processors, n_topics = grid.n_topics;
  while (true) {
    if (threadIdx.x == 0) taken = atomicAdd(grid.progress + TAKEN, 1);
    __syncthreads();
    int tile = taken, epoch = tile / n;
    if (epoch >= n) return;
    int first = grid.tile_start[tile], end = grid.tile_start[tile + 1];
    stage(rule, staged, grid.cells + first, end - first);
    if (threadIdx.x == 0) {
      while (((volatile int *)grid.progress)[DONE] < epoch * n) {}
      __threadfence();
    }
    __syncthreads();

    Totals before{};
    before.load(grid.totals, epoch % 3, n_topics);
    Totals totals = before;
    while (first < end) {
      walk(rule, staged, min(end - first, STAGED), n_topics, totals);
      if ((first += STAGED) < end) stage(rule, staged, grid.cells + first, end - first);
    }

    // The first processor carries the epoch's totals over, and the others add their changes.
    bool carries = tile == epoch * n;
    if (carries) Totals{}.store(grid.totals, (epoch + 2) % 3, n_topics);
    Totals::each(grid.totals, (epoch + 1) % 3, n_topics, [&](int c, int i, long long *total) {
      if (long long change = totals.at[c][i] - (carries ? 0 : before.at[c][i]))
        atomicAdd((unsigned long long *)total, (unsigned long long)change);
    });
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(grid.progress + DONE, 1);
    }
  }
}
