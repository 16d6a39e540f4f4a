// What the test programs check with. Unlike assert, it is never compiled out.

#ifndef ONNXC_TEST_CHECK_H
#define ONNXC_TEST_CHECK_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check(condition, #condition, __LINE__)

static inline void check(bool holds, const char *text, int line) {
  if (!holds) {
    fprintf(stderr, "line %d: %s\n", line, text);
    exit(1);
  }
}

#endif
