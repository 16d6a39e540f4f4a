// BERT's WordPiece tokenizer, for ASCII text only. An ONNX model takes the
// numbers of tokens, so making them from text is the program's job.

#ifndef TOKENIZER_H
#define TOKENIZER_H

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { VOCABULARY_SIZE = 30522, TOKEN_BYTES = 64 };
enum { UNKNOWN_TOKEN = 100, START_TOKEN = 101, END_TOKEN = 102 };

static char vocabulary[VOCABULARY_SIZE][TOKEN_BYTES];

// The file has one token on each line, and a token's number is its line.
static bool read_vocabulary(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file)
    return false;
  for (int id = 0; id < VOCABULARY_SIZE; ++id) {
    if (!fgets(vocabulary[id], TOKEN_BYTES, file))
      break;
    vocabulary[id][strcspn(vocabulary[id], "\r\n")] = '\0';
  }
  fclose(file);
  return true;
}

// Finds the longest token that starts `*text`, and moves `*text` past it. A
// token that continues a word is spelled with "##" before it.
static int take_token(const char **text, bool continues_word) {
  const char *prefix = continues_word ? "##" : "";
  size_t skip = strlen(prefix), longest = 0;
  int best = UNKNOWN_TOKEN;
  for (int id = 0; id < VOCABULARY_SIZE; ++id) {
    if (strncmp(vocabulary[id], prefix, skip) != 0)
      continue;
    const char *token = vocabulary[id] + skip;
    size_t length = 0;
    while (token[length] &&
           token[length] == tolower((unsigned char)(*text)[length]))
      ++length;
    if (!token[length] && length > longest) {
      longest = length;
      best = id;
    }
  }
  *text += longest ? longest : 1;
  return best;
}

// Writes at most `capacity` token numbers to `ids`, and returns their count.
static int tokenize(const char *text, int64_t *ids, int capacity) {
  int count = 0;
  ids[count++] = START_TOKEN;
  for (const char *at = text; *at && count < capacity - 1;) {
    if (isspace((unsigned char)*at)) {
      ++at;
      continue;
    }
    bool continues_word = at > text && isalnum((unsigned char)at[-1]) &&
                          isalnum((unsigned char)at[0]);
    ids[count++] = take_token(&at, continues_word);
  }
  ids[count++] = END_TOKEN;
  return count;
}

#endif
