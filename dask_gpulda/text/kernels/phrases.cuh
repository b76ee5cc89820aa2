// Counts the sequences that may be phrases, and puts phrases in their words' place. A thread owns a
// token, and the sequences that begin with it. `word_of_term` has each term's word, or GAP.

#include "common.cuh"

#pragma constants dask_gpulda.text.phrases: LONGEST_LEARNED, WORD_BITS

struct Words {
  const long long* starts;
  long long n_documents;
  const int* term;
  const int* word_of_term;

  __device__ int operator[](long long i) const {
    return term[i] == GAP ? GAP : word_of_term[term[i]];
  }

  __device__ long long document_end(long long i) const {
    return starts[last_at_most(n_documents, [&](long long d) { return starts[d]; }, i) + 1];
  }
};

// A hash table with linear probing. No key is 0, which marks a free slot.
struct Tally {
  unsigned long long* keys;
  unsigned long long* counts;
  unsigned long long mask;

  __device__ void add(unsigned long long key, unsigned long long count) const {
    // The buckets were chosen by another multiplier, and a bucket's keys must still spread.
    auto slot = (key ^ key >> 29) * 0xBF58476D1CE4E5B9ull >> 32;
    for (;; ++slot) {
      auto held = keys[slot & mask];
      if (!held) held = atomicCAS(keys + (slot & mask), 0ull, key);
      if (!held || held == key) break;
    }
    atomicAdd(counts + (slot & mask), count);
  }
};

// With no table, only adds up the number of sequences, which bounds the table's size.
extern "C" __global__ void __launch_bounds__(256)
count_sequences(const long long* starts, long long n_documents, const int* term,
                const int* word_of_term, const bool* has_content, unsigned long long* slots,
                unsigned long long* counts, unsigned long long mask, long long n) {
  const long long i = thread_index();
  const Words words{starts, n_documents, term, word_of_term};
  if (i >= n || words[i] == GAP || !has_content[words[i]]) return;
  const long long end = words.document_end(i);
  unsigned long long key = words[i] + 1, n_found = 0;
  for (long long last = i + 1; last < end && last < i + LONGEST_LEARNED; ++last) {
    if (words[last] == GAP) break;
    key = key << WORD_BITS | (words[last] + 1);
    if (!has_content[words[last]]) continue;
    if (slots) Tally{slots, counts, mask}.add(key, 1);
    ++n_found;
  }
  if (!slots && n_found) atomicAdd(counts + (i & mask), n_found);
}

extern "C" __global__ void __launch_bounds__(256)
add_keys(const unsigned long long* keys, const unsigned long long* values,
         unsigned long long* slots, unsigned long long* counts, unsigned long long mask,
         long long n) {
  const long long i = thread_index();
  if (i < n) Tally{slots, counts, mask}.add(keys[i], values[i]);
}

// A thread owns a slot.
extern "C" __global__ void __launch_bounds__(256)
collect_keys(const unsigned long long* slots, const unsigned long long* counts,
             unsigned long long* keys, unsigned long long* values, int* n_keys, long long n) {
  const long long slot = thread_index();
  if (slot >= n || !slots[slot]) return;
  const int place = atomicAdd(n_keys, 1);
  keys[place] = slots[slot];
  values[place] = counts[slot];
}

// Finds the longest phrase that begins at each token, in the `Trie` of phrases.py.
extern "C" __global__ void __launch_bounds__(256)
match_phrases(const long long* starts, long long n_documents, const int* term,
              const int* word_of_term, long long n_words, const long long* edges,
              const int* phrase_of_edge, long long n_edges, int* sizes, int* phrases, long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  const Words words{starts, n_documents, term, word_of_term};
  sizes[i] = 0;
  long long node = words[i];
  for (long long last = i + 1; node != GAP && last < n && words[last] != GAP; ++last) {
    const long long key = node * n_words + words[last];
    const long long edge = last_at_most(n_edges, [&](long long e) { return edges[e]; }, key);
    if (edges[edge] != key || last >= words.document_end(i)) return;
    node = n_words + edge;
    if (phrase_of_edge[edge] == GAP) continue;
    sizes[i] = last + 1 - i;
    phrases[i] = phrase_of_edge[edge];
  }
}

// Matches that overlap one another are settled, from left to right, by the thread of the first.
// `term` starts as a copy of the tokens, and phrase p becomes the term `first_phrase + p`.
extern "C" __global__ void __launch_bounds__(256)
take_phrases(const int* sizes, const int* phrases, int longest, int first_phrase, int* term,
             long long n) {
  const long long i = thread_index();
  if (i >= n || !sizes[i]) return;
  for (long long before = i - 1; before >= 0 && before > i - longest; --before) {
    if (before + sizes[before] > i) return;
  }
  for (long long at = i, reach = i + 1, taken_to = i; at < reach; ++at) {
    if (at + sizes[at] > reach) reach = at + sizes[at];
    if (at < taken_to) {
      term[at] = GAP;
    } else if (sizes[at]) {
      term[at] = first_phrase + phrases[at];
      taken_to = at + sizes[at];
    }
  }
}
