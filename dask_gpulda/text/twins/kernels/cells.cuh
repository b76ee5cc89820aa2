// From numbered tokens to counts. A thread owns a token. Its key is its document and then its
// column, so sorting the keys leaves each document where it was, with a cell's tokens in a row.

#include "common.cuh"

// A float holds every whole number up to this one.
constexpr int EXACT_COUNT = 16777216;

__device__ inline int column_of(unsigned long long key) { return static_cast<int>(key); }

// The number of tokens in the cell that token `i` opens, or 0 if it opens none.
__device__ int cell_count(const unsigned long long* keys, long long i, long long n) {
  if (column_of(keys[i]) == GAP || (i && keys[i - 1] == keys[i])) return 0;
  long long reach = 1;
  while (i + reach < n && keys[i + reach] == keys[i]) reach *= 2;
  const auto following = [&](long long step) { return keys[i + step]; };
  return last_at_most(i + reach < n ? reach : n - i, following, keys[i]) + 1;
}

extern "C" __global__ void __launch_bounds__(256)
key_tokens(const long long* starts, long long n_documents, const int* term, const int* columns,
           unsigned long long* keys, long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  const long long document = last_at_most(n_documents, [&](long long d) { return starts[d]; }, i);
  keys[i] = document << 32 | static_cast<unsigned>(term[i] == GAP ? GAP : columns[term[i]]);
}

extern "C" __global__ void __launch_bounds__(256)
total_cells(const unsigned long long* keys, unsigned long long* documents,
            unsigned long long* tokens, long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  if (const unsigned long long count = cell_count(keys, i, n)) {
    atomicAdd(documents + column_of(keys[i]), 1ull);
    atomicAdd(tokens + column_of(keys[i]), count);
  }
}

extern "C" __global__ void __launch_bounds__(256)
mark_cells(const unsigned long long* keys, long long* opens, long long n) {
  const long long i = thread_index();
  if (i < n) opens[i] = cell_count(keys, i, n) > 0;
}

// `cells` has the number of cells before each token. `inexact` gets a count that a float rounds.
extern "C" __global__ void __launch_bounds__(256)
write_cells(const unsigned long long* keys, const long long* cells, int binary, int* columns,
            float* counts, int* inexact, long long n) {
  const long long i = thread_index();
  if (i >= n || cells[i + 1] == cells[i]) return;
  const int count = binary ? 1 : cell_count(keys, i, n);
  if (count > EXACT_COUNT) *inexact = count;
  columns[cells[i]] = column_of(keys[i]);
  counts[cells[i]] = count;
}

// `n` is one more than the number of documents, here and in `move_starts`.
extern "C" __global__ void __launch_bounds__(256)
start_rows(const long long* starts, const long long* cells, int* rows, long long n) {
  const long long document = thread_index();
  if (document < n) rows[document] = cells[starts[document]];
}

extern "C" __global__ void __launch_bounds__(256)
add_values(const int* numbers, const unsigned long long* values, unsigned long long* sums,
           long long n) {
  const long long i = thread_index();
  if (i < n) atomicAdd(sums + numbers[i], values[i]);
}

// The next three replace each token whose term is a run by the parts of that run. Part p is the
// term `first_part + p`.
extern "C" __global__ void __launch_bounds__(256)
size_parts(const int* term, const int* run_of_term, const long long* part_starts, long long* sizes,
           long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  const int run = term[i] == GAP ? GAP : run_of_term[term[i]];
  sizes[i] = run == GAP ? 1 : part_starts[run + 1] - part_starts[run];
}

extern "C" __global__ void __launch_bounds__(256)
write_parts(const int* term, const int* run_of_term, const long long* part_starts, const int* parts,
            int first_part, const long long* places, int* result, long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  const int run = term[i] == GAP ? GAP : run_of_term[term[i]];
  if (run == GAP) {
    result[places[i]] = term[i];
    return;
  }
  for (long long step = 0; step < places[i + 1] - places[i]; ++step) {
    const int part = parts[part_starts[run] + step];
    result[places[i] + step] = part == GAP ? GAP : first_part + part;
  }
}

extern "C" __global__ void __launch_bounds__(256)
move_starts(const long long* starts, const long long* places, long long* moved, long long n) {
  const long long document = thread_index();
  if (document < n) moved[document] = places[starts[document]];
}
