// What PDF readers and Excel leave in text. The patterns of markup.py are the definition.

#include "characters.cuh"
#include "markup.cuh"

__device__ inline bool is_blank(int byte) { return byte == ' ' || byte == '\t' || byte == '\r'; }

// "(cid:12)" or "_x000D_". Returns where the mark ends, or `at` if there is none.
__device__ long long export_mark_end(Text text, long long at) {
  if (text.has(at, "(cid:")) {
    const long long end = text.skip(at + 5, is_digit);
    return end > at + 5 && text[end] == ')' ? end + 1 : at;
  }
  if (!text.has(at, "_x000") && !text.has(at, "_x001")) return at;
  const int last = text[at + 5];
  const bool is_hexadecimal = is_digit(last) || (is_letter(last) && (last | 0x20) <= 'f');
  return is_hexadecimal && text[at + 6] == '_' ? at + 7 : at;
}

// Whether a hyphen, a soft hyphen or U+2010 ends just before `at`.
__device__ inline bool follows_hyphen(Text text, long long at) {
  return text[at - 1] == '-' || text.has(at - 2, "\xC2\xAD") || text.has(at - 3, "\xE2\x80\x90");
}

// Where a word goes on whose hyphen ends at `at`; or `at`, unless that is on the next line.
__device__ long long rest_of_word(Text text, long long at) {
  const long long line_end = text.skip(at, is_blank);
  if (text[line_end] != '\n') return at;
  const long long next = text.skip(line_end + 1, is_blank);
  if (next == text.end) return at;
  const int code = character_at(text, next).code;
  const bool is_small = is_lower(code) || (code >= 0xDF && code <= 0x17E) ||
                        (code >= 0x3AC && code <= 0x3CE) || (code >= 0x430 && code <= 0x45F);
  return is_small ? next : at;
}

// Joins broken words in place, and returns the new end.
__device__ long long join_broken_words(Byte* bytes, long long begin, long long end) {
  const Text text{bytes, begin, end};
  long long written = begin;
  bool after_letter = false;
  for (long long at = begin; at < end;) {
    const Character character = character_at(text, at);
    const int code = character.code;
    const long long next = at + character.size;
    if (after_letter && (code == '-' || code == 0xAD || code == 0x2010)) {
      if (const long long rest = rest_of_word(text, next); rest > next) {
        at = rest;
        continue;
      }
    }
    after_letter = code < 0x80 ? is_letter(code) : code >= 0xC0 && code < 0x800;
    while (at < next) bytes[written++] = bytes[at++];
  }
  return written;
}
