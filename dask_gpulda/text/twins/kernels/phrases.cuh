// Counts the sequences that may be phrases, and puts phrases in their words' place. A thread owns a
// token, and the sequences that begin with it. `word_of_term` has each term's word, or GAP.

#include "common.cuh"

#pragma constants dask_gpulda.text.phrases: LONGEST_LEARNED, WORD_BITS, BIN_MULTIPLIER
#pragma constants dask_gpulda.text.phrases: WINDOW, WINDOW_BINS

struct Words {
  const long long* starts;
  long long n_documents;
  const int* term;
  const int* word_of_term;

  __device__ int operator[](long long i) const {
    return term[i] == GAP ? GAP : word_of_term[term[i]];
  }

  __device__ long long document(long long i) const {
    return last_at_most(n_documents, [&](long long d) { return starts[d]; }, i);
  }

  __device__ long long document_end(long long i) const { return starts[document(i) + 1]; }
};

// `n_bins` is a power of two.
__device__ inline long long bin_of(unsigned long long key, long long n_bins) {
  return key * BIN_MULTIPLIER >> 32 & (n_bins - 1);
}

// Gives `emit` the key of each sequence from token `i` that has content at both ends, and a
// wanted bin.
template <class Emit>
__device__ void for_each_sequence(Words words, const bool* has_content, const bool* wanted,
                                  long long n_wanted, long long i, Emit emit) {
  if (words[i] == GAP || !has_content[words[i]]) return;
  const long long end = words.document_end(i);
  unsigned long long key = words[i] + 1;
  for (long long last = i + 1; last < end && last < i + LONGEST_LEARNED; ++last) {
    if (words[last] == GAP) return;
    key = key << WORD_BITS | (words[last] + 1);
    if (has_content[words[last]] && wanted[bin_of(key, n_wanted)]) emit(key);
  }
}

extern "C" __global__ void __launch_bounds__(256)
bin_sequences(const long long* starts, long long n_documents, const int* term,
              const int* word_of_term, const bool* has_content, const bool* wanted,
              long long n_wanted, unsigned* bins, long long n_bins, long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  const auto add = [&](unsigned long long key) { atomicAdd(bins + bin_of(key, n_bins), 1u); };
  const Words words{starts, n_documents, term, word_of_term};
  for_each_sequence(words, has_content, wanted, n_wanted, i, add);
}

// `slots` is a hash table with linear probing. No key is 0, which marks a free slot.
extern "C" __global__ void __launch_bounds__(256)
count_sequences(const long long* starts, long long n_documents, const int* term,
                const int* word_of_term, const bool* has_content, const bool* wanted,
                long long n_wanted, unsigned long long* slots, unsigned* counts, unsigned mask,
                long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  const auto add = [&](unsigned long long key) {
    // Not the bins' hash, since the keys of a few bins must spread over all slots.
    for (unsigned slot = (key ^ key >> 29) * 0xBF58476D1CE4E5B9ull >> 32;; ++slot) {
      auto held = slots[slot & mask];
      if (!held) held = atomicCAS(slots + (slot & mask), 0ull, key);
      if (held && held != key) continue;
      atomicAdd(counts + (slot & mask), 1u);
      return;
    }
  };
  const Words words{starts, n_documents, term, word_of_term};
  for_each_sequence(words, has_content, wanted, n_wanted, i, add);
}

// The bin of the window from token `first`, or GAP if it holds one.
__device__ int window_bin(Words words, long long first) {
  unsigned long long mixed = 0;
  for (int step = 0; step < WINDOW; ++step) {
    const int word = words[first + step];
    if (word == GAP) return GAP;
    mixed = step ? (mixed + 1) * BIN_MULTIPLIER + word : word;
  }
  return bin_of(mixed, WINDOW_BINS);
}

// `bins` is by key, by the number of words before the sequence, and by the window's bin.
extern "C" __global__ void __launch_bounds__(256)
bin_windows(const long long* starts, long long n_documents, const int* term,
            const int* word_of_term, const bool* has_content, const bool* wanted,
            long long n_wanted, const unsigned long long* keys, long long n_keys, unsigned* bins,
            long long n) {
  const long long i = thread_index();
  if (i >= n) return;
  const Words words{starts, n_documents, term, word_of_term};
  const auto add = [&](unsigned long long key) {
    const long long place = last_at_most(n_keys, [&](long long k) { return keys[k]; }, key);
    if (keys[place] != key) return;
    int size = 0;
    for (; key; key >>= WORD_BITS) ++size;
    const long long document = words.document(i);
    for (int before = 0; before <= WINDOW - size; ++before) {
      const long long first = i - before;
      if (first < starts[document] || first + WINDOW > starts[document + 1]) continue;
      const int bin = window_bin(words, first);
      if (bin != GAP) atomicAdd(bins + (place * (WINDOW - 1) + before) * WINDOW_BINS + bin, 1u);
    }
  };
  for_each_sequence(words, has_content, wanted, n_wanted, i, add);
}

// A thread owns a slot.
extern "C" __global__ void __launch_bounds__(256)
collect_keys(const unsigned long long* slots, const unsigned* counts, unsigned long long* keys,
             long long* values, int* n_keys, long long n) {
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
