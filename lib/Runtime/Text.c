// Routines on the text of strings.

#include "Decimal.h"
#include "HeapObjects.h"
#include "Memory.h"
#include "Routines.h"
#include "Strings.h"

// Whether a loop over so many elements goes on to this one.
static bool reaches(const routine_call *call, int64_t index, int64_t count) {
  return index < count && !stopped(call->context);
}

static onnxc_string text_at(const routine_call *call, int position,
                            int64_t index) {
  return text_of(call->context,
                 ((const uint64_t *)call->tensors[position].data)[index]);
}

static void put_text(const routine_call *call, int position, int64_t index,
                     const char *data, size_t length) {
  ((uint64_t *)call->tensors[position].data)[index] =
      number_string(call->context, (onnxc_string){data, length});
}

// Allocates memory for a text that is being put together. False if the run has
// failed.
static bool make_draft(const routine_call *call, block *draft, uint64_t bytes) {
  if (bytes >= draft->bytes)
    *draft =
        (block){heap_allocate(call->context, 2 * bytes + 1), 2 * bytes + 1};
  return !stopped(call->context);
}

void onnxc_routine_append(const routine_call *call) {
  block draft = {0};
  for (int64_t i = 0; i < call->tensors[2].count; ++i) {
    onnxc_string a = text_at(call, 0, i), b = text_at(call, 1, i);
    if (!make_draft(call, &draft, a.length + b.length))
      return;
    copy_elements(call->context, draft.memory, a.data, a.length);
    copy_elements(call->context, draft.memory + a.length, b.data, b.length);
    put_text(call, 2, i, draft.memory, a.length + b.length);
  }
}

//===--- Splitting --------------------------------------------------------===//

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static bool is_delimiter(const char *at, const char *end,
                         onnxc_string delimiter) {
  if (delimiter.length == 0)
    return is_space(*at);
  return (size_t)(end - at) >= delimiter.length &&
         compare_texts((onnxc_string){at, delimiter.length}, delimiter) == 0;
}

// Counts the parts of element `i`, and stores the first `capacity` of them.
static int64_t split_element(const routine_call *call, int64_t i,
                             int64_t capacity) {
  onnxc_string text = text_at(call, 0, i), delimiter = text_at(call, 1, 0);
  const char *at = text.data, *end = at + text.length;
  for (int64_t count = 0;; ++count) {
    while (delimiter.length == 0 && at < end && is_space(*at))
      ++at;
    if (delimiter.length == 0 && at == end)
      return count;
    const char *start = at;
    while (at < end && !stopped(call->context) &&
           (count == call->parameters[0] || !is_delimiter(at, end, delimiter)))
      ++at;
    if (count < capacity)
      put_text(call, 2, i * capacity + count, start, at - start);
    if (at == end || stopped(call->context))
      return count + 1;
    at += delimiter.length;
  }
}

void onnxc_routine_count_parts(const routine_call *call) {
  for (int64_t i = 0; reaches(call, i, call->tensors[0].count); ++i)
    ((int64_t *)call->tensors[2].data)[i] = split_element(call, i, 0);
}

void onnxc_routine_split(const routine_call *call) {
  const tensor *parts = &call->tensors[2];
  int64_t capacity = parts->shape[parts->rank - 1];
  for (int64_t i = 0; reaches(call, i, call->tensors[0].count); ++i)
    for (int64_t k = split_element(call, i, capacity);
         reaches(call, k, capacity); ++k)
      put_text(call, 2, i * capacity + k, "", 0);
}

//===--- Code points ------------------------------------------------------===//

// Takes the next one off a text. A byte that is no part of one counts as
// U+FFFD.
static int32_t take_code_point(onnxc_string *text) {
  const unsigned char *bytes = (const unsigned char *)text->data;
  size_t length = bytes[0] < 0xc0   ? 1
                  : bytes[0] < 0xe0 ? 2
                  : bytes[0] < 0xf0 ? 3
                                    : 4;
  int32_t point = length == 1 ? bytes[0] : bytes[0] & 0x7f >> length;
  bool is_valid = length <= text->length && (bytes[0] < 0x80 || length > 1);
  for (size_t i = 1; is_valid && i < length; ++i) {
    is_valid = (bytes[i] & 0xc0) == 0x80;
    point = point << 6 | (bytes[i] & 0x3f);
  }
  length = is_valid ? length : 1;
  text->data += length;
  text->length -= length;
  return is_valid ? point : 0xfffd;
}

static char *put_code_point(char *to, int32_t point) {
  int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  *to++ = (char)((more ? 0xff80 >> more : 0) | point >> 6 * more);
  for (int k = more - 1; k >= 0; --k)
    *to++ = (char)(0x80 | (point >> 6 * k & 0x3f));
  return to;
}

// The last entry that is at most `point`, or else the first.
static int64_t find_code_point(const tensor *sorted, int32_t point) {
  int64_t lo = 0;
  for (int64_t hi = sorted->count; hi - lo > 1;) {
    int64_t middle = (lo + hi) / 2;
    *(((const int32_t *)sorted->data)[middle] <= point ? &lo : &hi) = middle;
  }
  return lo;
}

void onnxc_routine_translate(const routine_call *call) {
  const int32_t *from = call->tensors[1].data, *to = call->tensors[2].data;
  block draft = {0};
  for (int64_t i = 0; i < call->tensors[0].count; ++i) {
    onnxc_string text = text_at(call, 0, i);
    if (!make_draft(call, &draft, 4 * text.length))
      return;
    char *end = draft.memory;
    while (text.length > 0 && !stopped(call->context)) {
      const char *start = text.data;
      int32_t point = take_code_point(&text);
      int64_t entry = find_code_point(&call->tensors[1], point);
      if (from[entry] == point)
        end = put_code_point(end, to[entry]);
      else
        while (start < text.data)
          *end++ = *start++;
    }
    put_text(call, 3, i, draft.memory, end - draft.memory);
  }
}

//===--- Patterns ---------------------------------------------------------===//

// The tensors of an automaton.
enum { CLASS_STARTS, FIRST_STATES, NEXT_STATES, ACCEPTS, AUTOMATON_TENSORS };

// The class that stands for the start or the end of the text.
static int64_t edge_class(const tensor *automaton) {
  return automaton[CLASS_STARTS].count;
}

static int64_t take_class(const tensor *automaton, onnxc_string *text) {
  return text->length == 0
             ? edge_class(automaton)
             : find_code_point(&automaton[CLASS_STARTS], take_code_point(text));
}

// The bytes of the longest match at the start of a text, or -1 if there is
// none. `before` is the class that precedes the text.
static int64_t longest_match(const tensor *automaton, onnxc_string text,
                             int64_t before) {
  const int32_t *next = automaton[NEXT_STATES].data;
  const char *accepts = automaton[ACCEPTS].data, *start = text.data;
  int64_t edge = edge_class(automaton), longest = -1,
          state = ((const int32_t *)automaton[FIRST_STATES].data)[before];
  while (state >= 0) {
    int64_t length = text.data - start, after = take_class(automaton, &text);
    if (accepts[state * (edge + 1) + after])
      longest = length;
    state = after == edge ? -1 : next[state * edge + after];
  }
  return longest;
}

void onnxc_routine_match(const routine_call *call) {
  const tensor *automaton = &call->tensors[1];
  char *matches = automaton[AUTOMATON_TENSORS].data;
  for (int64_t i = 0; reaches(call, i, call->tensors[0].count); ++i) {
    onnxc_string text = text_at(call, 0, i);
    matches[i] = (char)(longest_match(automaton, text, edge_class(automaton)) ==
                        (int64_t)text.length);
  }
}

//===--- Tokens -----------------------------------------------------------===//

// The tokens of one string: all are counted, and the first `capacity` stored.
typedef struct token_row {
  const routine_call *call;
  uint64_t *numbers;
  int64_t capacity, count;
} token_row;

static bool is_long_enough(const token_row *row, onnxc_string token) {
  int64_t missing = row->call->parameters[2];
  for (; missing > 0 && token.length > 0; --missing)
    take_code_point(&token);
  return missing == 0;
}

// Cuts a text by the automaton at `level`, and each piece by those after it.
static void add_tokens(token_row *row, onnxc_string text, int64_t level) {
  const routine_call *call = row->call;
  if (!is_long_enough(row, text))
    return;
  if (level == call->parameters[0]) {
    if (row->count < row->capacity)
      row->numbers[row->count] = number_string(call->context, text);
    ++row->count;
    return;
  }

  const tensor *automaton = &call->tensors[1 + level * AUTOMATON_TENSORS];
  bool separates = call->parameters[1];
  const char *piece = text.data; // It begins after the last separator.
  for (int64_t before = edge_class(automaton);
       text.length > 0 && !stopped(call->context);) {
    int64_t length = longest_match(automaton, text, before);
    onnxc_string match = {text.data, length < 0 ? 0 : length};
    if (length >= 0)
      add_tokens(row,
                 separates ? (onnxc_string){piece, text.data - piece} : match,
                 level + 1);
    // The search goes on after the match, or else after one code point.
    if (!separates && !is_long_enough(row, match))
      match.length = 0;
    do
      before = take_class(automaton, &text);
    while (text.data < match.data + match.length);
    if (length >= 0)
      piece = text.data;
  }
  if (separates)
    add_tokens(row, (onnxc_string){piece, text.data - piece}, level + 1);
}

static const tensor *after_automata(const routine_call *call) {
  return &call->tensors[1 + call->parameters[0] * AUTOMATON_TENSORS];
}

void onnxc_routine_count_tokens(const routine_call *call) {
  for (int64_t i = 0; reaches(call, i, call->tensors[0].count); ++i) {
    token_row row = {.call = call};
    add_tokens(&row, text_at(call, 0, i), 0);
    ((int64_t *)after_automata(call)->data)[i] = row.count;
  }
}

void onnxc_routine_tokenize(const routine_call *call) {
  const tensor *tokens = after_automata(call);
  int64_t width = tokens->shape[tokens->rank - 1];
  for (int64_t i = 0; reaches(call, i, call->tensors[0].count); ++i) {
    token_row row = {call, (uint64_t *)tokens->data + i * width, width, 0};
    add_tokens(&row, text_at(call, 0, i), 0);
    while (row.count < width)
      row.numbers[row.count++] = 0;
  }
}

//===--- Numbers ----------------------------------------------------------===//

// With as few digits as give the same number back.
static const char *format_real(char text[32], double value, bool is_single) {
  if (value != value)
    return "NaN";
  if (__builtin_isinf(value))
    return value > 0 ? "INF" : "-INF";
  for (int digits = is_single ? 6 : 15; digits <= 17; ++digits) {
    double back = 0;
    format_decimal(text, value, digits);
    parse_decimal(text, &back);
    if (is_single ? (float)back == (float)value : back == value)
      break;
  }
  return text;
}

static const char *format_integer(char text[32], uint64_t bits, bool has_sign) {
  bool is_negative = has_sign && (int64_t)bits < 0;
  char *start = text + 31;
  *start = 0;
  for (uint64_t rest = is_negative ? -bits : bits; rest > 0 || !*start;
       rest /= 10)
    *--start = (char)('0' + rest % 10);
  if (is_negative)
    *--start = '-';
  return start;
}

void onnxc_routine_format(const routine_call *call) {
  const tensor *x = &call->tensors[0];
  for (int64_t i = 0; reaches(call, i, x->count); ++i) {
    char digits[32];
    const char *text =
        x->type == ONNXC_FLOAT
            ? format_real(digits, ((const float *)x->data)[i], true)
        : x->type == ONNXC_DOUBLE
            ? format_real(digits, ((const double *)x->data)[i], false)
            : format_integer(digits, ((const uint64_t *)x->data)[i],
                             x->type == ONNXC_INT64);
    size_t length = 0;
    while (text[length])
      ++length;
    put_text(call, 1, i, text, length);
  }
}

// Digits alone are read exactly. Anything else is a real number, truncated.
static uint64_t parse_integer(const char *text, double real) {
  while (is_space(*text))
    ++text;
  bool is_negative = *text == '-';
  uint64_t magnitude = 0;
  for (text += is_negative || *text == '+'; *text >= '0' && *text <= '9';
       ++text)
    magnitude = 10 * magnitude + (*text - '0');
  if (*text && !is_space(*text))
    return __builtin_fabs(real) < 0x1p63 ? (int64_t)real : 0;
  return is_negative ? -magnitude : magnitude;
}

void onnxc_routine_parse(const routine_call *call) {
  const tensor *result = &call->tensors[1];
  for (int64_t i = 0; reaches(call, i, result->count); ++i) {
    onnxc_string text = text_at(call, 0, i);
    double real = 0;
    const char *end = parse_decimal(text.data, &real);
    while (end != text.data && is_space(*end))
      ++end;
    if (text.length == 0 || end != text.data + text.length) {
      refuse(call, "'%s' is not a number", text.data);
      return;
    }
    if (result->type == ONNXC_DOUBLE)
      ((double *)result->data)[i] = real;
    else
      ((uint64_t *)result->data)[i] = parse_integer(text.data, real);
  }
}
