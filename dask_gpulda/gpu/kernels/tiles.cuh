// Works through the tiles of one grid (see sampling/tiles.py) in one launch, for any update rule.
//
// A thread block is a processor: it takes a tile and walks its cells in order. A thread owns the
// same topics in every row, so rows pass between registers and global memory with no barrier.
// Shared memory holds the next cells of the tile.
//
// Tiles are handed out in order, and each waits until the epochs before its own are done. A thread
// block only ever waits for tiles that running thread blocks hold, so any number of thread blocks
// gives one result.
//
// Variants: TOPICS=32,128,256,1024,4096,32768

#include "warp.cuh"

constexpr int THREADS = TOPICS <= 256 ? TOPICS : TOPICS == 1024 ? 256 : TOPICS == 4096 ? 512 : 1024;
constexpr int WARPS = THREADS / 32, OWNED = TOPICS / THREADS;

// Few thread blocks share a multiprocessor, so the compiler may spend registers to shorten a step.
constexpr int BLOCKS_TOGETHER = THREADS <= 128 ? 4 : 1;

// With the most topics, rows do not fit the registers anyway.
constexpr int UNROLLED = OWNED <= 8 ? OWNED : 1;
#define EACH_OWNED(i) _Pragma("unroll UNROLLED") for (int i = 0; i < OWNED; i++)
#define EACH_NUMBER(c, i) _Pragma("unroll") for (int c = 0; c < NUMBERS; c++) EACH_OWNED(i)

// Cells that are staged at once, and cells whose rows are called into the L2 cache at once.
constexpr int STAGED = 256, AHEAD = 8, PARTS = THREADS / AHEAD;

// The two counters of `Grid::progress` lie in different cache lines.
constexpr int TAKEN = 0, DONE = 32;

struct alignas(16) Cell {
  int doc, word, item, count;
};

struct Grid {
  const Cell *cells;
  const int *tile_start;
  int n_processors;
  int *progress;
};

__device__ __forceinline__ int topic_of(int owned) { return owned * THREADS + threadIdx.x; }

__device__ __forceinline__ void prefetch(const void *address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// All that a flag between thread blocks needs, and cheaper than __threadfence.
__device__ __forceinline__ void fence() {
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

// A matrix with NUMBERS entries for each topic in a row, and this thread's part of a row in it.
// Threads past the last topic read that topic, and write nothing: a load then needs no branch.
template <class T, int NUMBERS, class Held = T> struct Table {
  struct Row {
    Held at[NUMBERS][OWNED];
  };

  T *rows;
  int n_topics;

  // One multiply-add, where the compiler would take ten steps that a lone warp must wait for.
  __device__ __forceinline__ T *address(int row, int column) const {
    T *in_first_row = rows + column, *found;
    unsigned row_bytes = NUMBERS * sizeof(T) * n_topics;
    asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(found) : "r"(row), "r"(row_bytes), "l"(in_first_row));
    return found;
  }

  __device__ __forceinline__ T *entry(int row, int number, int owned) const {
    return address(row, number * n_topics + min(topic_of(owned), n_topics - 1));
  }

  // Calls a row into the L2 cache, as far as a line from each of PARTS threads goes.
  __device__ __forceinline__ void expect(int row) const {
    int column = threadIdx.x % PARTS * (128 / sizeof(T));
    if (column < NUMBERS * n_topics) prefetch(address(row, column));
  }

  // Past the L1 cache, which may still hold what another processor has since changed.
  __device__ __forceinline__ void load(Row &into, int row) const {
    EACH_NUMBER(c, i) into.at[c][i] = __ldcg(entry(row, c, i));
  }

  __device__ __forceinline__ void store(const Row &from, int row, bool wanted = true) const {
    EACH_NUMBER(c, i) if (wanted & (topic_of(i) < n_topics)) *entry(row, c, i) = from.at[c][i];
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
__device__ __forceinline__ void expect(const Rule &rule, const Cell *cells, int first, int end) {
  if (int i = first + threadIdx.x / PARTS; i < end) rule.expect(cells[i]);
}

// Each cell's rows are loaded while the cell before it is updated, unless they are the same rows.
template <class Rule, class Totals>
__device__ __forceinline__ void walk(Rule &rule, const Cell *cells, int n_cells, Totals &totals) {
  typename decltype(rule.doc_topic)::Row doc, next_doc;
  typename decltype(rule.word_topic)::Row word, next_word{};
  typename Rule::State state, next_state;
  Cell cell = cells[0], next = cells[min(1, n_cells - 1)];
  rule.doc_topic.load(doc, cell.doc);
  rule.word_topic.load(word, cell.word);
  rule.load(state, cell);
  for (int first = 0; first < n_cells; first += AHEAD) {
#pragma unroll 1
    for (int i = first; i < min(first + AHEAD, n_cells); i++) {
      bool new_doc = next.doc != cell.doc, new_word = next.word != cell.word;
      rule.doc_topic.load(next_doc, next.doc);
      if (new_word) rule.word_topic.load(next_word, next.word);
      rule.load(next_state, next);
      Cell later = cells[min(i + 2, n_cells - 1)];
      // Here, the branch also keeps the compiler from putting the loads off.
      if (i == first) expect(rule, cells, first + AHEAD, n_cells);

      rule.update(cell, state, doc, word, totals);

      rule.doc_topic.store(doc, cell.doc);
      rule.word_topic.store(word, cell.word, new_word);
      if (new_doc) doc = next_doc;
      if (new_word) word = next_word;
      state = next_state, cell = next, next = later;
    }
  }
  rule.word_topic.store(word, cell.word);
}

template <class Rule>
__device__ __forceinline__ void stage(const Rule &rule, Cell *staged, const Cell *cells,
                                      int n_cells) {
  n_cells = min(n_cells, STAGED);
  __syncthreads();
#pragma unroll 2
  for (int i = threadIdx.x; i < n_cells; i += THREADS) staged[i] = cells[i];
  __syncthreads();
  expect(rule, staged, 0, n_cells);
}

// The three rows of `all_totals` rotate: an epoch reads one, sums into the next, clears the third.
template <class Rule, int NUMBERS>
__device__ __forceinline__ void run_grid(Rule &rule, const Grid &grid,
                                         const Table<long long, NUMBERS> &all_totals) {
  using Totals = typename Table<long long, NUMBERS>::Row;
  __shared__ Cell staged[STAGED];
  __shared__ int taken;
  int n = grid.n_processors;
  while (true) {
    if (threadIdx.x == 0) taken = atomicAdd(grid.progress + TAKEN, 1);
    __syncthreads();
    int tile = taken, epoch = tile / n;
    if (epoch >= n) return;
    int first = grid.tile_start[tile], end = grid.tile_start[tile + 1];
    stage(rule, staged, grid.cells + first, end - first);
    if (threadIdx.x == 0) {
      while (((volatile int *)grid.progress)[DONE] < epoch * n) __nanosleep(200);
      fence();
    }
    __syncthreads();

    Totals before;
    all_totals.load(before, epoch % 3);
    Totals totals = before;
    while (first < end) {
      walk(rule, staged, min(end - first, STAGED), totals);
      if ((first += STAGED) < end) stage(rule, staged, grid.cells + first, end - first);
    }

    // The first processor carries the epoch's totals over, and the others add their changes.
    bool carries = tile == epoch * n;
    all_totals.store(Totals{}, (epoch + 2) % 3, carries);
    EACH_NUMBER(c, i) {
      unsigned long long change = totals.at[c][i] - (carries ? 0 : before.at[c][i]);
      if (change && topic_of(i) < all_totals.n_topics)
        atomicAdd((unsigned long long *)all_totals.entry((epoch + 1) % 3, c, i), change);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      fence();
      atomicAdd(grid.progress + DONE, 1);
    }
  }
}
