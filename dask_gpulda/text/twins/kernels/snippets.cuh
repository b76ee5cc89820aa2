// From documents to tokens. A thread owns a snippet: about SNIPPET_BYTES of one document, from one
// cut to another. No token or address crosses a cut, so a thread treats its snippet as a whole
// text, and a long document is shared among as many threads as several short ones.
//
// A document has one snippet for its start, and one for each multiple of SNIPPET_BYTES within it.

#include "characters.cuh"
#include "exports.cuh"
#include "markup.cuh"

#pragma constants dask_gpulda.text.markup: BREAK_BYTE
#pragma constants dask_gpulda.text.twins.characters: SNIPPET_BYTES

__device__ inline long long first_snippet(const long long* offsets, long long document) {
  return document + offsets[document] / SNIPPET_BYTES;
}

__device__ inline Text document_at(const Byte* text, const long long* offsets,
                                   long long n_documents, long long at) {
  const long long row = last_at_most(n_documents, [&](long long d) { return offsets[d]; }, at);
  return {text, offsets[row], offsets[row + 1]};
}

// A thread owns a byte. Tags hold white space, so they are blanked before the text is cut, in
// `cleaned`, which starts as a copy. `suspect` marks each SNIPPET_BYTES that need more work.
extern "C" __global__ void __launch_bounds__(256)
find_markup(const unsigned char* text, const long long* offsets, long long n_documents, int exports,
            int breaks, unsigned char* cleaned, unsigned char* suspect, long long n) {
  const long long at = thread_index();
  if (at >= n) return;
  const Text all{text, 0, n};
  const int byte = text[at];
  // A tag or a mark may stand between a hyphen and the line's end.
  const bool may_end_line = is_space(byte) || byte == '<' || byte == '(' || byte == '_';
  const bool may_break_word = exports && may_end_line && follows_hyphen(all, at);
  if (byte == '&' || may_break_word || signals_address(all, at)) suspect[at / SNIPPET_BYTES] = 1;
  const bool is_mark = exports && (byte == '(' || byte == '_') && export_mark_end(all, at) > at;
  if (byte != '<' && !is_mark) return;
  const Text document = document_at(text, offsets, n_documents, at);
  const long long end = is_mark ? export_mark_end(document, at) : tag_end(document, at);
  for (long long i = at; i < end; ++i) cleaned[i] = ' ';
  if (breaks && !is_mark && end > at && !is_inline_tag(document, at)) cleaned[at + 1] = BREAK_BYTE;
}

// A thread owns a byte. One that finds the next line's end already marked has no more to do, since
// breaks in a row are one gap.
extern "C" __global__ void __launch_bounds__(256)
mark_blank_lines(unsigned char* text, const long long* offsets, long long n_documents,
                 long long n) {
  const long long at = thread_index();
  if (at >= n || text[at] != '\n') return;
  const Text all{text, 0, n};
  const long long next = all.skip(at + 1, is_blank);
  if (all[next] != '\n' || next >= document_at(text, offsets, n_documents, at).end) return;
  text[at] = BREAK_BYTE;
}

// Whether white space ends at `at` that does not follow a hyphen, and so lies between two words.
__device__ bool ends_space(Text text, long long at) {
  if (!is_space(text[at - 1]) || is_space(text[at])) return false;
  while (is_space(text[at - 1])) --at;
  return !follows_hyphen(text, at);
}

// Cuts after white space, and at the `InnerCuts`. A snippet with no cut among its own bytes is
// empty, and the one before it goes on.
extern "C" __global__ void __launch_bounds__(256)
cut_snippets(const unsigned char* text, const long long* offsets, long long n_documents,
             int at_punctuation, int at_scripts, long long* begins, long long* ends, long long n) {
  const long long snippet = thread_index();
  if (snippet >= n) return;
  const auto first_of = [&](long long document) { return first_snippet(offsets, document); };
  const long long row = last_at_most(n_documents, first_of, snippet);
  const Text document{text, offsets[row], offsets[row + 1]};
  const long long line = (snippet - row) * SNIPPET_BYTES;
  const long long next_line = line + SNIPPET_BYTES;
  const long long own_end = next_line < document.end ? next_line : document.end;
  const InnerCuts cuts{at_punctuation, at_scripts};
  const auto next_cut = [&](long long at, long long end) {
    while (at < end && !ends_space(document, at) && !cuts.has(document, at)) ++at;
    return at;
  };
  const long long begin = snippet == first_of(row) ? document.begin : next_cut(line, own_end);
  begins[snippet] = begin;
  ends[snippet] = begin < own_end ? next_cut(own_end, document.end) : begin;
}

extern "C" __global__ void __launch_bounds__(256)
clean_snippets(unsigned char* text, const unsigned char* suspect, const long long* begins,
               long long* ends, const unsigned long long* entity_keys, const int* entity_codes,
               int n_entities, int exports, long long n) {
  const long long snippet = thread_index();
  if (snippet >= n) return;
  long long line = begins[snippet] / SNIPPET_BYTES;
  while (line * SNIPPET_BYTES < ends[snippet] && !suspect[line]) ++line;
  if (line * SNIPPET_BYTES >= ends[snippet]) return;
  if (exports) ends[snippet] = join_broken_words(text, begins[snippet], ends[snippet]);
  const Entities entities{entity_keys, entity_codes, n_entities};
  ends[snippet] = decode_entities(text, begins[snippet], ends[snippet], entities);
  blank_addresses(text, begins[snippet], ends[snippet]);
}

// Tells the host which characters the tables have yet to describe. A thread owns a byte.
extern "C" __global__ void __launch_bounds__(256)
note_characters(const unsigned char* text, const int* traits, unsigned char* wanted, long long n) {
  const long long at = thread_index();
  if (at >= n || text[at] < 0xC0) return;
  const int code = character_at({text, 0, n}, at).code;
  if (!traits[code]) wanted[code] = 1;
}

// Moves each snippet to `folded`, and counts its tokens.
extern "C" __global__ void __launch_bounds__(256)
fold_snippets(const unsigned char* text, long long* begins, long long* ends,
              const unsigned long long* spellings, const int* traits, int shortest,
              int at_punctuation, int at_scripts, unsigned char* folded, long long* n_tokens,
              long long n) {
  const long long snippet = thread_index();
  if (snippet >= n) return;
  const Text own{text, begins[snippet], ends[snippet]};
  const long long begin = GROWTH * own.begin;
  const long long end = fold(own, spellings, traits, {at_punctuation, at_scripts}, folded, begin);
  long long count = 0;
  split({folded, begin, end}, traits, shortest, [&](long long, int) { ++count; });
  begins[snippet] = begin;
  ends[snippet] = end;
  n_tokens[snippet] = count;
}

extern "C" __global__ void __launch_bounds__(256)
split_snippets(const unsigned char* folded, const long long* begins, const long long* ends,
               const int* traits, int shortest, const long long* first_tokens,
               unsigned* places, int* sizes, long long n) {
  const long long snippet = thread_index();
  if (snippet >= n) return;
  long long token = first_tokens[snippet];
  const auto write = [&](long long place, int size) {
    places[token] = place;
    sizes[token++] = size;
  };
  split({folded, begins[snippet], ends[snippet]}, traits, shortest, write);
}

// `n` is one more than the number of documents.
extern "C" __global__ void __launch_bounds__(256)
start_documents(const long long* offsets, const long long* first_tokens, long long* starts,
                long long n) {
  const long long document = thread_index();
  if (document < n) starts[document] = first_tokens[first_snippet(offsets, document)];
}
