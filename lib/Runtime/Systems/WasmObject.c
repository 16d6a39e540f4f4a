// The system of an object that a program links into its own WebAssembly module:
// what the C libraries of Emscripten and of WASI have in common.

#include "System.h"

int getentropy(void *to, size_t bytes);

uint64_t system_nanoseconds(void) { return 0; }

uint64_t system_entropy(void) {
  uint64_t bits = 0;
  getentropy(&bits, sizeof bits);
  return bits;
}

// An engine that lacks an extension has refused the whole module.
bool system_has_extension(const onnxc_need *need) {
  (void)need;
  return true;
}
