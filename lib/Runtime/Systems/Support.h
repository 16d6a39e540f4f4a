// What the files of several systems share.

#pragma once

#include "System.h"

// Puts `name` in place of the last part of the path that starts at `path`, or
// of all of it if `name` is absolute.
static inline void rename_last(char *path, const char *limit,
                               const char *name) {
  char *end = path;
  for (char *at = path; *at && !is_path_separator(*name); ++at)
    if (is_path_separator(*at))
      end = at + 1;
  while (*name && end < limit - 1)
    *end++ = *name++;
  *end = 0;
}

// Whether a need is for the extension that LLVM knows by this name.
static inline bool is_need_of(const onnxc_need *need, const char *feature) {
  const char *own = need->feature;
  for (; *own && *own == *feature; ++own)
    ++feature;
  return *own == *feature;
}

// The `Dl_info` that `dladdr` fills.
typedef struct code_origin {
  const char *path;
  void *others[3];
} code_origin;
