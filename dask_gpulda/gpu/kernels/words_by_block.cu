// Moves a chunk's words between the order of its documents and that of its pieces, in which each
// takes `word_bytes` bytes (see words_by_block.py). A warp owns a piece, and a lane one token at a
// time. There is no shared memory.

#include "gibbs.cuh"

// Calls visit(token, offset of its bytes) for this lane's tokens.
template <class Visit>
__device__ __forceinline__ void each_token(const Piece *pieces, int n_pieces, const int *starts,
                                           int first, int word_bytes, Visit visit) {
  int index = row_of_warp();
  if (index >= n_pieces) return;
  Piece piece = pieces[index];
  long long shift = starts[index] - first - piece.start;
  for (int token = piece.start + threadIdx.x % 32; token < piece.end; token += 32)
    visit(token, (token + shift) * word_bytes);
}

extern "C" __global__ void __launch_bounds__(256)
pack_words(const Piece *pieces, int n_pieces, const int *starts, int first, unsigned char *packed,
           int word_bytes, const int *words) {
  each_token(pieces, n_pieces, starts, first, word_bytes, [&](int token, long long offset) {
    for (int i = 0; i < word_bytes; i++) packed[offset + i] = words[token] >> 8 * i;
  });
}

extern "C" __global__ void __launch_bounds__(256)
unpack_words(const Piece *pieces, int n_pieces, const int *starts, int first,
             const unsigned char *packed, int word_bytes, int *words) {
  each_token(pieces, n_pieces, starts, first, word_bytes, [&](int token, long long offset) {
    int word = 0;
    for (int i = 0; i < word_bytes; i++) word |= packed[offset + i] << 8 * i;
    words[token] = word;
  });
}
