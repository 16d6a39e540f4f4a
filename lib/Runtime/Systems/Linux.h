// What the files for Linux share. They serve glibc, musl and Android's bionic.
// The C library is declared here rather than included, so that building an
// artifact needs no system headers. lib/Artifact/Platforms/Linux.cpp lists the
// same functions.

#pragma once

#include "System.h"

unsigned long getauxval(unsigned long kind);
long syscall(long number, ...);

// The number of a system call on x86-64, on 32-bit Arm, and on the newer ports.
#if defined(__x86_64__)
#define BY_PORT(x86, arm, newer) x86
#elif defined(__arm__)
#define BY_PORT(x86, arm, newer) arm
#else
#define BY_PORT(x86, arm, newer) newer
#endif

enum { SECOND = 1000000000 };

struct timespec {
  long seconds, nanoseconds;
};
int clock_gettime(int clock, struct timespec *time);

static inline uint64_t read_clock(int clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (uint64_t)now.seconds * SECOND + now.nanoseconds;
}

// Gives each line of a text file to `visit`, until that returns true. A line is
// cut off if it does not fit `line`.
bool find_line(const char *path, char line[MAX_PATH],
               bool (*visit)(char *line, void *user), void *user);
