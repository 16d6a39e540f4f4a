// What the runtime needs from the processor itself.

#pragma once

#include "Runtime.h"

// Picks the newest code that this processor can run. False if there is none.
bool choose_variant(onnxc_context *context);

#if defined(__aarch64__)

enum { NEAREST_NO_TRAPS = 0, DENORMALS_ARE_ZERO = 1 << 24 };

static inline uint32_t get_float_mode(void) {
  return (uint32_t)__builtin_arm_rsr64("fpcr");
}
static inline void set_float_mode(uint32_t mode) {
  __builtin_arm_wsr64("fpcr", mode);
}
static inline void relax(void) { __builtin_arm_yield(); }

#elif defined(__riscv)

// It cannot flush denormals, and does not slow down for them.
enum { NEAREST_NO_TRAPS = 0, DENORMALS_ARE_ZERO = 0 };

static inline uint32_t get_float_mode(void) {
  uint64_t mode;
  __asm__ volatile("frrm %0" : "=r"(mode));
  return (uint32_t)mode;
}
static inline void set_float_mode(uint32_t mode) {
  __asm__ volatile("fsrm %0" : : "r"((uint64_t)mode));
}
static inline void relax(void) {}

#elif defined(__arm__) && defined(__linux__)

enum { NEAREST_NO_TRAPS = 0, DENORMALS_ARE_ZERO = 1 << 24 };

static inline uint32_t get_float_mode(void) {
  return __builtin_arm_get_fpscr();
}
static inline void set_float_mode(uint32_t mode) {
  __builtin_arm_set_fpscr(mode);
}
static inline void relax(void) { __builtin_arm_yield(); }

#elif defined(__arm__) || defined(__wasm__)

// WebAssembly has one mode. A microcontroller may have no floating-point unit,
// so its mode is left to the firmware.
enum { NEAREST_NO_TRAPS = 0, DENORMALS_ARE_ZERO = 0 };

static inline uint32_t get_float_mode(void) { return 0; }
static inline void set_float_mode(uint32_t mode) { (void)mode; }
static inline void relax(void) {}

#else

enum { NEAREST_NO_TRAPS = 0x1f80, DENORMALS_ARE_ZERO = 0x8040 };

static inline uint32_t get_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_mode(uint32_t mode) {
  __builtin_ia32_ldmxcsr(mode);
}
static inline void relax(void) { __builtin_ia32_pause(); }

#endif
