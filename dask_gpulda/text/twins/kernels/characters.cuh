// Folds text and cuts it into tokens. All that is known of Unicode here comes from two tables,
// which characters.py fills by asking the rules about each character.

#include "common.cuh"

#pragma constants dask_gpulda.text.twins.characters: UNLISTED, GROWTH, KIND_MASK
#pragma constants dask_gpulda.text.twins.characters: SPACE, PUNCTUATION, WORD, HAN, KATAKANA, RAW
#pragma constants dask_gpulda.text.twins.characters: HARD, KEEPS, MARK, ABBREVIATES
#pragma constants dask_gpulda.text.twins.characters: FIRST_CLASS_SHIFT, LAST_CLASS_SHIFT
#pragma constants dask_gpulda.text.twins.characters: LEAVES_GAP, GIVES_TONE, TAKES_TONE
#pragma constants dask_gpulda.text.unicode: LONGEST_KATAKANA_WORD

struct Character {
  int code, size;
};

__device__ inline Character character_at(Text text, long long at) {
  const int lead = text.bytes[at];
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {UNLISTED, 1};
  const int size = 2 + (lead >= 0xE0) + (lead >= 0xF0);
  int code = lead & (0x7F >> size);
  for (int i = 1; i < size; ++i) {
    const int byte = text[at + i];
    if ((byte & 0xC0) != 0x80) return {UNLISTED, 1};
    code = code << 6 | (byte & 0x3F);
  }
  return {code < UNLISTED ? code : UNLISTED, size};
}

// Where text without white space can be cut, with no change to its tokens.
struct InnerCuts {
  int at_punctuation, at_scripts;

  __device__ bool has(Text text, long long at) const {
    if (text[at - 3] < 0xE3) return false;
    // The ideographic comma and full stop, and the comma of Chinese.
    const bool after_punctuation = text.has(at - 3, "\xE3\x80\x81") ||
                                   text.has(at - 3, "\xE3\x80\x82") ||
                                   text.has(at - 3, "\xEF\xBC\x8C");
    // The hiragana up to U+307F, and the ideographs from U+5000.
    const bool after_hiragana = text.has(at - 3, "\xE3\x81") && text[at - 1] != 0x80;
    const bool before_ideograph = text[at] >= 0xE5 && text[at] <= 0xE9;
    return after_punctuation ? at_punctuation : at_scripts && after_hiragana && before_ideograph;
  }
};

// Writes the folded text from `written` on, and returns its end. A spelling is up to eight bytes,
// with the first one lowest. A run between white space or cuts that cannot be folded one character
// at a time is copied as it is, after a line feed.
__device__ long long fold(Text text, const unsigned long long* spellings, const int* traits,
                          InnerCuts cuts, Byte* folded, long long written) {
  long long run = text.begin;
  int last_class = 0;
  bool after_tone = false;
  for (long long at = text.begin; at < text.end;) {
    if (is_space(text.bytes[at])) {
      folded[written++] = ' ';
      run = ++at;
      last_class = 0;
      after_tone = false;
      continue;
    }
    const Character character = character_at(text, at);
    const int trait = traits[character.code];
    const int first_class = trait >> FIRST_CLASS_SHIFT & 0xFF;
    // Normalisation would put these two marks in the other order.
    const bool out_of_order = first_class && first_class < last_class;
    const bool may_end_word = !is_letter(text[at + character.size]);
    const bool moves_tone = after_tone && trait & TAKES_TONE && may_end_word;
    if (trait & HARD || out_of_order || moves_tone) {
      // Takes back what has been written of the run.
      while (at > run && !cuts.has(text, at)) {
        if (continues_character(text.bytes[--at])) continue;
        for (auto rest = spellings[character_at(text, at).code]; rest; rest >>= 8) --written;
      }
      folded[written++] = '\n';
      do {
        folded[written++] = text.bytes[at++];
      } while (at < text.end && !is_space(text.bytes[at]) && !cuts.has(text, at));
      if (cuts.has(text, at)) folded[written++] = ' ';
      run = at;
      last_class = 0;
      after_tone = false;
      continue;
    }
    for (auto rest = spellings[character.code]; rest; rest >>= 8) folded[written++] = rest;
    last_class = trait >> LAST_CLASS_SHIFT & 0xFF;
    if (spellings[character.code]) after_tone = trait & GIVES_TONE;
    at += character.size;
  }
  return written;
}

// Characters of one kind in a row, and the traits that all and that any of them have.
struct Run {
  long long end;
  int kind, n_characters, all, any;
};

// Gives the tokens of folded text to `emit(begin, size)`; the size of a gap is GAP.
template <class Emit>
struct Splitter {
  Text text;
  const int* traits;
  int shortest;
  Emit emit;

  __device__ void split() const {
    bool after_gap = false;
    for (long long at = text.begin; at < text.end;) {
      Run run = run_at(at);
      if (split_run(at, run)) {
        after_gap = false;
      } else if (run.any & LEAVES_GAP && !after_gap) {
        emit(at, GAP);
        after_gap = true;
      }
      at = run.end;
    }
  }

  __device__ Run run_at(long long at) const {
    Run run{at, 0, 0, ~0, 0};
    while (run.end < text.end) {
      const Character character = character_at(text, run.end);
      const int trait = traits[character.code];
      if (run.n_characters && (trait & KIND_MASK) != run.kind) break;
      run = {run.end + character.size, trait & KIND_MASK, run.n_characters + 1, run.all & trait,
             run.any | trait};
    }
    return run;
  }

  // Says whether the run gave a token. Moves the run's end if the token goes beyond it.
  __device__ bool split_run(long long at, Run& run) const {
    if (run.kind == SPACE || run.kind == PUNCTUATION) return false;
    if (run.kind == RAW) {
      run.end = text.skip(at, [](int byte) { return byte != ' '; });
      emit(at, run.end - at);
      return true;
    }
    if (const long long end = abbreviation_end(run); end > run.end) {
      emit(at, end - at);
      run.end = end + (text[end] == '.');
      return true;
    }
    const bool whole = run.kind == WORD || run.n_characters == 1 ||
                       (run.kind == KATAKANA && run.n_characters <= LONGEST_KATAKANA_WORD);
    if (!whole) return split_into_pairs(at, run.end);
    const bool kept = run.any & KEEPS && (run.n_characters >= shortest || run.kind == HAN);
    if (kept) emit(at, run.end - at);
    return kept;
  }

  // Where short words with dots between them end, from `run` on, without a final dot.
  __device__ long long abbreviation_end(Run run) const {
    long long end = run.end;
    while (run.all & ABBREVIATES && run.n_characters <= 2) {
      end = run.end;
      if (text[end] != '.' || end + 1 == text.end) break;
      run = run_at(end + 1);
    }
    return end;
  }

  // Overlapping pairs of letters, each with the marks that follow it.
  __device__ bool split_into_pairs(long long at, long long end) const {
    bool gave_token = false;
    long long previous = -1;
    int previous_traits = 0;
    while (at < end) {
      const long long letter = at;
      int letter_traits = 0;
      while (at < end) {
        const Character character = character_at(text, at);
        if (at > letter && !(traits[character.code] & MARK)) break;
        letter_traits |= traits[character.code];
        at += character.size;
      }
      if (previous >= 0 && (previous_traits | letter_traits) & KEEPS) {
        emit(previous, at - previous);
        gave_token = true;
      }
      previous = letter;
      previous_traits = letter_traits;
    }
    return gave_token;
  }
};

template <class Emit>
__device__ void split(Text text, const int* traits, int shortest, Emit emit) {
  Splitter<Emit>{text, traits, shortest, emit}.split();
}
