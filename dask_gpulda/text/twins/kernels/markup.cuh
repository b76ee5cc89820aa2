// Tags, entities and addresses. The patterns of markup.py are the definition, and each function
// here that ends in `_end` returns where its pattern's match ends, or `at` if there is none.

#include "common.cuh"

__device__ inline bool is_digit(int byte) { return byte >= '0' && byte <= '9'; }
__device__ inline bool is_alphanumeric(int byte) { return is_letter(byte) || is_digit(byte); }
__device__ inline bool in_name(int byte) {
  return is_alphanumeric(byte) || byte == ':' || byte == '-';
}
// Reading forwards from a character's start, these are the bytes of U+00C0 to U+07FF.
__device__ inline bool in_alphabet(int byte) { return byte >= 0x80 && byte < 0xE0 && byte != 0xC2; }
__device__ inline bool in_label(int byte) {
  return is_alphanumeric(byte) || in_alphabet(byte) || byte == '_' || byte == '%' || byte == '+' ||
         byte == '-';
}
__device__ inline bool in_tag(int byte) { return byte != '<' && byte != '>'; }
__device__ inline bool in_link(int byte) {
  return (byte > ' ' && byte <= '~' && byte != '"' && in_tag(byte)) || in_alphabet(byte);
}

// `word` is of small letters, and the text may have capitals.
__device__ long long word_end(Text text, long long at, const char* word) {
  long long end = at;
  for (; *word; ++word, ++end) {
    if ((text[end] | 0x20) != *word) return at;
  }
  return end;
}

__device__ long long code_name_end(Text text, long long at) {
  const long long end = word_end(text, at, "script");
  return end > at ? end : word_end(text, at, "style");
}

// A script or a style. `at` holds "<", here and in `tag_end`.
__device__ long long code_end(Text text, long long at) {
  const long long opened = code_name_end(text, at + 1);
  if (opened == at + 1 || !(is_space(text[opened]) || text[opened] == '>')) return at;
  for (long long i = opened; i < text.end; ++i) {
    if (text.bytes[i] != '<') continue;
    const bool closes = text[i + 1] == '/';
    const long long name = i + 1 + closes, end = code_name_end(text, name);
    if (end > name) return closes && text[end] == '>' ? end + 1 : at;
  }
  return at;
}

__device__ long long tag_end(Text text, long long at) {
  if (const long long end = code_end(text, at); end > at) return end;
  const bool is_note = text[at + 1] == '!' || text[at + 1] == '?';
  const long long name = at + 1 + (is_note || text[at + 1] == '/');
  if (!is_letter(text[name]) && !(is_note && text[name] == '-')) return at;
  const long long name_end = text.skip(name, in_name);
  const long long attribute = text.skip(name_end, is_space);
  const long long bare_close = attribute + (text[attribute] == '/');
  if (text[bare_close] == '>') return bare_close + 1;
  if (attribute == name_end && !is_note) return at;
  const long long attribute_end = text.skip(attribute, in_name);
  bool is_tag = is_note || (attribute_end > attribute && text[attribute_end] == '=');
  long long close = attribute;
  for (; close < text.end && in_tag(text[close]); ++close) is_tag |= text.has(close, "=\"");
  return is_tag && text[close] == '>' ? close + 1 : at;
}

// `at` opens a tag.
__device__ bool is_inline_tag(Text text, long long at) {
  const char names[][7] = {"a", "abbr", "b", "big", "cite", "code", "del", "em", "font", "i", "ins",
                           "mark", "q", "s", "small", "span", "strong", "sub", "sup", "tt", "u",
                           "wbr"};
  const long long name = at + 1 + (text[at + 1] == '/');
  const long long name_end = text.skip(name, in_name);
  for (const char* inline_name : names) {
    if (name_end > name && word_end(text, name, inline_name) == name_end) return true;
  }
  return false;
}

// The characters that have a name, or a number that means another. A key is the number, or the
// name's bytes with the last one lowest. The keys ascend.
struct Entities {
  const unsigned long long* keys;
  const int* codes;
  int n;

  // The code for `key`, or 0.
  __device__ int find(unsigned long long key) const {
    const long long place = last_at_most(n, [&](long long i) { return keys[i]; }, key);
    return keys[place] == key ? codes[place] : 0;
  }
};

// The match of an entity without its "&". Sets `code` if there is one.
__device__ long long entity_end(Text text, long long at, Entities entities, int& code) {
  const bool numeric = text[at] == '#';
  const bool hexadecimal = numeric && (text[at + 1] | 0x20) == 'x';
  const long long first = at + numeric + hexadecimal;
  const long long last = text.skip(first, is_alphanumeric);
  if (text[last] != ';' || last == first || last - first > (numeric ? 7 : 8)) return at;
  const int base = !numeric ? 256 : hexadecimal ? 16 : 10;
  unsigned long long key = 0;
  for (long long i = first; i < last; ++i) {
    const int byte = text[i];
    const int digit = !numeric ? byte : is_digit(byte) ? byte - '0' : (byte | 0x20) - 'a' + 10;
    if (digit >= base) return at;
    key = key * base + digit;
  }
  if (!numeric) {
    const int named = entities.find(key);
    if (!named) return at;
    code = named;
  } else if (key >= 128 && key < 160) {
    code = entities.find(key);
  } else {
    code = key < ' ' || (key >= 0xD800 && key < 0xE000) || key > 0x10FFFF ? ' ' : key;
  }
  return last + 1;
}

// Writes a character as UTF-8, and returns the place after it.
__device__ long long write_character(Byte* bytes, long long at, int code) {
  const int n_more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  bytes[at++] = n_more ? (0xFF80 >> n_more) | code >> 6 * n_more : code;
  for (int more = n_more - 1; more >= 0; --more) bytes[at++] = 0x80 | (code >> 6 * more & 0x3F);
  return at;
}

// Decodes in place, since no character is longer than its entity. Returns the new end.
__device__ long long decode_entities(Byte* bytes, long long begin, long long end,
                                     Entities entities) {
  const Text text{bytes, begin, end};
  long long at = text.skip(begin, [](int byte) { return byte != '&'; });
  long long written = at;
  while (at < end) {
    if (bytes[at] != '&') {
      bytes[written++] = bytes[at++];
      continue;
    }
    for (++at; text.has(at, "amp;");) at += 4;
    int code = '&';
    at = entity_end(text, at, entities, code);
    written = write_character(bytes, written, code);
  }
  return written;
}

// Labels with dots between them. `last` is set to where the last of them begins.
__device__ long long labels_end(Text text, long long at, long long& last) {
  last = at;
  long long end = text.skip(at, in_label);
  while (end > at && text[end] == '.' && in_label(text[end + 1])) {
    last = end + 1;
    end = text.skip(last, in_label);
  }
  return end;
}

__device__ bool starts_link(Text text, long long at) {
  const auto spells = [&](const char* scheme) {
    const long long end = word_end(text, at, scheme);
    return end > at && text.has(end, "://");
  };
  return spells("http") || spells("https") || spells("ftp") || text.has(at, "mailto:");
}

// `at` holds ".".
__device__ long long ending_end(Text text, long long at) {
  const auto is = [&](const char* ending) { return text.has(at + 1, ending); };
  const bool is_short = is("com") || is("org") || is("net") || is("edu") || is("gov");
  const long long end = at + (is_short ? 4 : is("co.uk") || is("ac.uk") ? 6 : 0);
  return in_label(text[end]) ? at : end;
}

// Whether the character that ends at `at` is one of a label's.
__device__ bool follows_label(Text text, long long at) {
  const int last = text[at - 1], lead = text[at - 2];
  return last < 0x80 ? in_label(last) : in_alphabet(lead) && !continues_character(lead);
}

__device__ long long address_end(Text text, long long at) {
  if (starts_link(text, at)) return text.skip(at, in_link);
  if (text[at] == '.') return ending_end(text, at);
  if (continues_character(text[at]) || follows_label(text, at)) return at;
  if (text[at - 1] == '.' && follows_label(text, at - 1)) return at;
  const long long scheme = text.skip(at, [](int byte) { return is_lower(byte) || is_digit(byte); });
  const bool is_scheme = scheme - at >= 2 && scheme - at <= 6 && text.has(scheme, "://");
  if (is_scheme) return text.skip(at, in_link);
  long long last;
  const long long end = labels_end(text, at, last);
  if (end == at) return at;
  if (text[end] == '@') {
    long long last_of_host;
    const long long host_end = labels_end(text, end + 1, last_of_host);
    if (last_of_host > end + 1) return host_end;
  }
  if (last == at) return at;
  const bool has_path = text[end] == '/';
  const bool is_www = word_end(text, at, "www") > at && text[at + 3] == '.';
  if (is_www) return has_path ? text.skip(end, in_link) : end;
  const bool is_domain = end - last >= 2 && end - last <= 3 && text.skip(last, is_lower) == end;
  return has_path && is_domain ? text.skip(end, in_link) : at;
}

// Every address has a byte for which this holds, and few other bytes do. It fails no more often
// for seeing beyond the address.
__device__ bool signals_address(Text text, long long at) {
  switch (text.bytes[at]) {
    case '@':
      return true;
    case ':':
      return text[at + 1] == '/' || text[at - 1] == 'o';
    case '/':
      return text[at - 3] == '.' || text[at - 4] == '.';
    case '.':
      return is_lower(text[at + 1]) || word_end(text, at - 3, "www") == at;
    default:
      return false;
  }
}

// Searches a run between white space, which no address crosses.
__device__ void blank_addresses_in_run(Byte* bytes, Text run) {
  // An address is blanked only when the next is found, since the search looks back at it.
  long long found = run.begin, found_end = run.begin;
  for (long long at = run.begin; at < run.end;) {
    const long long end = address_end(run, at);
    if (end == at) {
      ++at;
      continue;
    }
    while (found < found_end) bytes[found++] = ' ';
    found = at;
    at = found_end = end;
  }
  while (found < found_end) bytes[found++] = ' ';
}

__device__ void blank_addresses(Byte* bytes, long long begin, long long end) {
  const Text text{bytes, begin, end};
  for (long long at = begin; at < end;) {
    long long run = at;
    // The lanes of a warp each find their next run first, and then search those side by side.
    for (; at < end && !signals_address(text, at); ++at) {
      if (is_space(bytes[at])) run = at + 1;
    }
    if (at == end) return;
    at = text.skip(at, [](int byte) { return !is_space(byte); });
    blank_addresses_in_run(bytes, {bytes, run, at});
  }
}
