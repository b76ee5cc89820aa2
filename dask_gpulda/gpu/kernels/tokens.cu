// Cells to tokens, their first topics, and the small steps of counting them.

#include "gibbs.cuh"

// A warp owns a document, and a lane one cell at a time, whose word it writes once for each token.
extern "C" __global__ void __launch_bounds__(256)
expand(const int *cell_start, const int *cell_words, const int *counts, const int *doc_start,
       int n_docs, int *words) {
  long long doc = row_of_warp();
  if (doc >= n_docs) return;
  int before = doc_start[doc], end_cell = cell_start[doc + 1];
  for (int first = cell_start[doc]; first < end_cell; first += 32) {
    int cell = first + threadIdx.x % 32;
    int count = cell < end_cell ? counts[cell] : 0, word = count ? cell_words[cell] : 0;
    int end = before + running_sum<32>(count);
    for (int token = end - count; token < end; token++) words[token] = word;
    before = __shfl_sync(ALL, end, 31);
  }
}

// The range of `starts` that an item lies in, by bisection.
__device__ __forceinline__ int owner_of(int item, const int *starts, int n_ranges) {
  int owner = 0;
  for (int end = n_ranges; end - owner > 1;) {
    int middle = owner + (end - owner) / 2;
    if (starts[middle] <= item) owner = middle;
    else end = middle;
  }
  return owner;
}

// A thread owns an item.
extern "C" __global__ void __launch_bounds__(256)
find_owners(const int *starts, int n_ranges, int n_items, int *owners) {
  int item = blockIdx.x * blockDim.x + threadIdx.x;
  if (item < n_items) owners[item] = owner_of(item, starts, n_ranges);
}

// Adds a CSR matrix with no duplicate entries to a dense one. A warp owns a row.
extern "C" __global__ void __launch_bounds__(256)
add_sparse(const int *starts, const int *topics, const double *counts, int n_words, int n_topics,
           int *word_topic) {
  long long word = row_of_warp();
  if (word >= n_words) return;
  for (int entry = starts[word] + threadIdx.x % 32; entry < starts[word + 1]; entry += 32)
    word_topic[word * n_topics + topics[entry]] += (int)counts[entry];
}

// A thread owns a token.
extern "C" __global__ void __launch_bounds__(256)
first_topics(const int *doc_start, int n_docs, long long first_row, Key key, int n_topics,
             void *topics, int topic_bytes) {
  int token = blockIdx.x * blockDim.x + threadIdx.x;
  if (token >= doc_start[n_docs]) return;
  int doc = owner_of(token, doc_start, n_docs);
  Key token_key = subkey(subkey(key, first_row + doc), token - doc_start[doc]);
  Topics{topics, topic_bytes}.set(token, below(token_key, n_topics));
}

// A thread block owns a span of a long document. The first topics are summed in shared memory,
// since with few topics every thread would queue for the same few addresses.
extern "C" __global__ void __launch_bounds__(256)
count_long(const Piece *spans, void *topics, int topic_bytes, int n_topics, int *long_counts) {
  constexpr int NEAR = 1024;
  __shared__ int near[NEAR];
  Piece span = spans[blockIdx.x];
  int *row = long_counts + (long long)span.long_row * n_topics;
  for (int k = threadIdx.x; k < NEAR; k += blockDim.x) near[k] = 0;
  __syncthreads();
  for (int token = span.start + threadIdx.x; token < span.end; token += blockDim.x) {
    int topic = Topics{topics, topic_bytes}[token];
    if (topic < NEAR) atomicAdd(near + topic, 1);
    else atomicAdd(row + topic, 1);
  }
  __syncthreads();
  for (int k = threadIdx.x; k < NEAR; k += blockDim.x)
    if (near[k]) atomicAdd(row + k, near[k]);
}

// Moves the changes to hot words (see hot_rows.py) into word_topic. A thread block owns a word, and
// a thread a topic at a time.
extern "C" __global__ void __launch_bounds__(128)
add_hot_rows(const int *hot_words, int *changes, int n_topics, int *word_topic) {
  for (int k = threadIdx.x; k < n_topics; k += blockDim.x) {
    int *copies = changes + blockIdx.x * HOT_COPIES * n_topics + k, sum = 0;
#pragma unroll
    for (int copy = 0; copy < HOT_COPIES; copy++) sum += copies[copy * n_topics];
#pragma unroll
    for (int copy = 0; copy < HOT_COPIES; copy++) copies[copy * n_topics] = 0;
    word_topic[(long long)hot_words[blockIdx.x] * n_topics + k] += sum;
  }
}
