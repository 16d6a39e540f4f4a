// The numbers of strings.
//
// A string's number is its hash, as in lib/Support/ElementType.cpp. If another
// string has that, it is the next that is free. The model's constants come
// first, so theirs are as the compiler assumed.

#include "Strings.h"

#include "Dynamic.h"
#include "HeapObjects.h"
#include "Memory.h"
#include "Message.h"

// Open addressing; an entry with no text is free.
typedef struct string_table {
  uint64_t capacity, count;
  struct string_entry {
    uint64_t number;
    onnxc_string text;
  } entries[];
} string_table;

static uint64_t hash_text(const onnxc_context *context, onnxc_string text) {
  uint64_t hash = 0;
  for (size_t i = 0; i < text.length && !stopped(context); ++i)
    hash = hash_byte(hash, text.data[i]);
  return hash;
}

static struct string_entry *entry_for(string_table *table, uint64_t number) {
  for (uint64_t at = number ^ number >> 32;; ++at) {
    struct string_entry *entry = &table->entries[at & (table->capacity - 1)];
    if (!entry->text.data || entry->number == number)
      return entry;
  }
}

// Its data is NULL if no string has this number.
static onnxc_string find_text(const onnxc_context *context, uint64_t number) {
  if (number == 0)
    return (onnxc_string){"", 0};
  for (int64_t lo = 0, hi = onnxc_program.strings.count; lo < hi;) {
    int64_t middle = (lo + hi) / 2;
    const onnxc_known_string *known = &onnxc_program.strings.by_number[middle];
    if (known->number == number)
      return (onnxc_string){onnxc_program.strings.text + known->offset,
                            known->length};
    if (known->number < number)
      lo = middle + 1;
    else
      hi = middle;
  }
  return context->strings ? entry_for(context->strings, number)->text
                          : (onnxc_string){0};
}

static bool make_room_for_string(onnxc_context *context) {
  string_table *old = context->strings;
  if (old && 2 * old->count < old->capacity)
    return true;
  uint64_t capacity = old ? 2 * old->capacity : 32;
  string_table *table =
      heap_extend(context, sizeof *table + capacity * sizeof *table->entries);
  if (!table)
    return false;
  table->capacity = capacity;
  table->count = old ? old->count : 0;
  for (uint64_t i = 0; i < capacity && !stopped(context); ++i)
    table->entries[i].text = (onnxc_string){0};
  for (uint64_t i = 0; old && i < old->capacity && !stopped(context); ++i)
    if (old->entries[i].text.data)
      *entry_for(table, old->entries[i].number) = old->entries[i];
  if (stopped(context))
    return false;
  context->strings = table;
  return true;
}

int compare_texts(onnxc_string a, onnxc_string b) {
  for (size_t i = 0; i < a.length && i < b.length; ++i)
    if (a.data[i] != b.data[i])
      return (unsigned char)a.data[i] - (unsigned char)b.data[i];
  return (a.length > b.length) - (a.length < b.length);
}

uint64_t number_string(onnxc_context *context, onnxc_string text) {
  uint64_t number = hash_text(context, text);
  if (stopped(context))
    return 0;
  for (onnxc_string taken; (taken = find_text(context, number)).data; ++number)
    if (compare_texts(taken, text) == 0)
      return number;

  char *copy = make_room_for_string(context)
                   ? heap_allocate(context, text.length + 1)
                   : NULL;
  if (!copy)
    return 0;
  register_string(context, number);
  copy_elements(context, copy, text.data, text.length);
  copy[text.length] = 0;
  *entry_for(context->strings, number) =
      (struct string_entry){number, {copy, text.length}};
  ++context->strings->count;
  return number;
}

// The next number may be that of a string with the same hash, which is found by
// way of this one. Likewise, the entries after this one have to move up.
bool forget_string(onnxc_context *context, uint64_t number) {
  if (find_text(context, number + 1).data)
    return false;
  string_table *table = context->strings;
  struct string_entry *entry = entry_for(table, number);
  entry->text.data = NULL;
  --table->count;
  for (uint64_t at = entry - table->entries + 1;; ++at) {
    entry = &table->entries[at & (table->capacity - 1)];
    struct string_entry moved = *entry;
    if (!moved.text.data)
      return true;
    entry->text.data = NULL;
    *entry_for(table, moved.number) = moved;
  }
}

onnxc_string text_of(const onnxc_context *context, uint64_t number) {
  onnxc_string text = find_text(context, number);
  return text.data ? text : (onnxc_string){"", 0};
}

void number_strings(onnxc_context *context, const onnxc_string *texts,
                    int64_t count, uint64_t *numbers) {
  for (int64_t i = 0; i < count && !stopped(context); ++i)
    if (texts[i].data || texts[i].length == 0)
      numbers[i] = number_string(context, texts[i]);
    else
      fail(context, ONNXC_INVALID_INPUT, "string %d has a length, and no data",
           i);
}

void texts_of(const onnxc_context *context, const uint64_t *numbers,
              int64_t count, onnxc_string *texts) {
  for (int64_t i = 0; i < count && !stopped(context); ++i)
    texts[i] = text_of(context, numbers[i]);
}
