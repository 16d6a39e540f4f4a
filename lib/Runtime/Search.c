// The serial parts of BeamSearch and GreedySearch, with the results that ONNX
// Runtime gives. passes/Lower/Microsoft/Search.cpp has the loop around them.

#include "Routines.h"
#include "Sampling.h"

#include <float.h>

//===--- Tokens that may not follow ---------------------------------------===//

// The parameters of `constrain`. Those after `marks_time` are Whisper's tokens.
typedef struct rules {
  int64_t length, min_length, end, ngram, marks_time;
  int64_t start, translate, transcribe, start_of_lm, no_times, first_time;
} rules;

// A sequence, and the score of each word as its next token.
typedef struct beam {
  const int32_t *tokens;
  float *scores;
  int64_t length, words;
} beam;

static void forbid_range(const beam *row, int64_t from, int64_t to) {
  for (int64_t i = from < 0 ? 0 : from; i < to && i < row->words; ++i)
    row->scores[i] = -FLT_MAX;
}

static void forbid(const beam *row, int64_t word) {
  forbid_range(row, word, word + 1);
}

// A word that has occurred twice is penalized once.
static void penalize_repeats(const beam *row, const float *before,
                             float penalty) {
  for (int64_t i = 0; i < row->length; ++i) {
    int32_t word = row->tokens[i];
    if (word >= 0 && word < row->words)
      row->scores[word] =
          before[word] < 0 ? before[word] * penalty : before[word] / penalty;
  }
}

static void forbid_repeated_ngrams(const beam *row, int64_t size) {
  for (int64_t start = 0; size > 0 && start + size <= row->length; ++start) {
    const int32_t *recent = row->tokens + row->length - (size - 1);
    int64_t same = 0;
    while (same < size - 1 && row->tokens[start + same] == recent[same])
      ++same;
    if (same == size - 1)
      forbid(row, row->tokens[start + same]);
  }
}

static float highest_in(const beam *row, int64_t from, int64_t to) {
  float highest = -FLT_MAX;
  for (int64_t i = from; i < to; ++i)
    highest = row->scores[i] > highest ? row->scores[i] : highest;
  return highest;
}

// If some time is likelier than any one word of text, a time must follow.
static void prefer_times(const beam *row, int64_t first_time) {
  float text = highest_in(row, 0, first_time),
        time = highest_in(row, first_time, row->words);
  double sum = 0;
  for (int64_t i = first_time; i < row->words && time <= text; ++i)
    if (row->scores[i] > -FLT_MAX)
      sum += exponential((double)row->scores[i] - text);
  if (time > text || sum > 1)
    forbid_range(row, 0, first_time);
}

// Whisper's times come in pairs, but for the first, and never go back.
static void constrain_times(const beam *row, const rules *rules) {
  enum { LATEST_FIRST_TIME = 50 };
  int64_t first_time = rules->first_time, length = row->length, lead = 0,
          latest = -1;
  if (first_time < 0 || first_time >= row->words)
    return;
  for (bool is_time = false; lead < length && !is_time; ++lead)
    is_time = row->tokens[lead] >= first_time;
  for (int64_t i = 0; i < length; ++i)
    latest = row->tokens[i] >= first_time ? row->tokens[i] : latest;
  forbid(row, rules->no_times);
  forbid(row, rules->start_of_lm);
  if (length > lead) {
    forbid(row, rules->start);
    forbid(row, rules->translate);
    forbid(row, rules->transcribe);
  } else {
    forbid_range(row, first_time + LATEST_FIRST_TIME + 1, row->words);
  }

  bool ends_in_time = row->tokens[length - 1] >= first_time;
  bool is_pair_open =
      ends_in_time && length > lead && row->tokens[length - 2] < first_time;
  if (is_pair_open)
    forbid_range(row, 0, rules->end);
  else if (ends_in_time)
    forbid_range(row, first_time, row->words);
  forbid_range(row, first_time, latest + !is_pair_open);
  prefer_times(row, first_time);
}

void onnxc_routine_constrain(const routine_call *call) {
  const tensor *x = call->tensors;
  rules rules;
  copy_bytes(&rules, call->parameters, sizeof rules);
  float penalty = *(const float *)x[3].data,
        temperature = *(const float *)x[4].data;
  int64_t rows = x[0].shape[0], words = x[0].shape[1];
  for (int64_t r = 0; r < rows && !stopped(call->context); ++r) {
    const float *before = (const float *)x[0].data + r * words;
    const bool *allowed =
        (const bool *)x[2].data + r / (rows / x[2].shape[0]) * words;
    beam row = {(const int32_t *)x[1].data + r * x[1].shape[1],
                (float *)x[5].data + r * words, rules.length, words};
    copy_bytes(row.scores, before, words * sizeof(float));
    penalize_repeats(&row, before, penalty);
    forbid_repeated_ngrams(&row, rules.ngram);
    if (rules.length < rules.min_length)
      forbid(&row, rules.end);
    for (int64_t i = 0; i < words; ++i)
      row.scores[i] = (allowed[i] ? row.scores[i] : -FLT_MAX) /
                      (temperature > 0 ? temperature : 1);
    if (rules.marks_time)
      constrain_times(&row, &rules);
  }
}

//===--- Beams ------------------------------------------------------------===//

// The best sequences that one item of the batch has ended, the best first.
typedef struct ranking {
  int32_t *sequences, *count;
  float *scores;
  int64_t capacity, width;
} ranking;

// Copies the item's part of three tensors to the three that follow `to`.
static ranking copy_ranking(const tensor *from, const tensor *to,
                            int64_t item) {
  int64_t beams = to->shape[1], width = to->shape[2], row = item * beams;
  ranking ended = {(int32_t *)to[0].data + row * width,
                   (int32_t *)to[2].data + item, (float *)to[1].data + row,
                   beams, width};
  copy_bytes(ended.sequences, (const int32_t *)from[0].data + row * width,
             beams * width * sizeof(int32_t));
  copy_bytes(ended.scores, (const float *)from[1].data + row,
             beams * sizeof(float));
  *ended.count = ((const int32_t *)from[2].data)[item];
  return ended;
}

static void add_ended(const ranking *ended, const int32_t *tokens,
                      float score) {
  uint64_t bytes = ended->width * sizeof(int32_t);
  if (*ended->count < ended->capacity)
    ++*ended->count;
  else if (score <= ended->scores[ended->capacity - 1])
    return;
  int64_t at = *ended->count - 1;
  for (; at > 0 && score > ended->scores[at - 1]; --at) {
    ended->scores[at] = ended->scores[at - 1];
    copy_bytes(ended->sequences + at * ended->width,
               ended->sequences + (at - 1) * ended->width, bytes);
  }
  ended->scores[at] = score;
  copy_bytes(ended->sequences + at * ended->width, tokens, bytes);
}

// ONNX Runtime takes the best of the `2 * beams` candidates from `item * beams`
// on, which for all items but the first are not the item's own.
static bool can_improve(const ranking *ended, const float *candidates,
                        int64_t item, float penalty) {
  for (int64_t i = 0; i < 2 * ended->capacity; ++i)
    if (candidates[item * ended->capacity + i] / penalty >
        ended->scores[ended->capacity - 1])
      return true;
  return false;
}

void onnxc_routine_advance_beams(const routine_call *call) {
  const tensor *x = call->tensors, *y = x + 8;
  const float *candidates = x[0].data, penalty = *(const float *)x[2].data;
  const int64_t *positions = x[1].data;
  const int32_t *old = x[3].data;
  int32_t *sequences = y[0].data;
  int64_t length = call->parameters[0], words = call->parameters[1],
          end = call->parameters[2], padding = call->parameters[3];
  bool stops_early = call->parameters[4];

  for (int64_t item = 0; item < x[0].shape[0]; ++item) {
    ranking ended = copy_ranking(x + 5, y + 4, item);
    int64_t beams = ended.capacity, width = ended.width, row = item * beams;
    bool was_done = ((const bool *)x[4].data)[item];
    for (int64_t rank = 0; rank < 2 * beams && row < (item + 1) * beams;
         ++rank) {
      int64_t at = 2 * item * beams + rank,
              origin = item * beams + positions[at] / words,
              word = was_done ? padding : positions[at] % words;
      if (word == end && !was_done) {
        if (rank < beams)
          add_ended(&ended, old + origin * width, candidates[at] / penalty);
        continue;
      }
      copy_bytes(sequences + row * width, old + origin * width,
                 width * sizeof(int32_t));
      sequences[row * width + length] = (int32_t)word;
      ((int64_t *)y[1].data)[row] = origin;
      ((float *)y[3].data)[row++] = was_done ? 0 : candidates[at];
    }
    ((bool *)y[2].data)[item] =
        was_done ||
        (*ended.count == beams &&
         (stops_early || !can_improve(&ended, candidates, item, penalty)));
  }
}

void onnxc_routine_finish_beams(const routine_call *call) {
  const tensor *x = call->tensors;
  const float *sums = x[0].data, penalty = *(const float *)x[1].data;
  for (int64_t item = 0; item < x[0].shape[0]; ++item) {
    ranking ended = copy_ranking(x + 4, x + 7, item);
    for (int64_t row = item * ended.capacity;
         row < (item + 1) * ended.capacity && !((const bool *)x[3].data)[item];
         ++row)
      add_ended(&ended, (const int32_t *)x[2].data + row * ended.width,
                sums[row] / penalty);
  }
}
