// Chooses the code that this processor can run. targets/CPU/Needs.cpp says
// which bit of these words stands for which extension.

#include "Processor.h"

#include "Message.h"

enum { WORDS = ONNXC_PERMISSION_WORD + 1 };

#if defined(__x86_64__)

typedef struct cpuid {
  uint32_t a, b, c, d;
} cpuid;

static cpuid ask(uint32_t leaf, uint32_t part) {
  cpuid answer = {0};
  __asm__("cpuid"
          : "=a"(answer.a), "=b"(answer.b), "=c"(answer.c), "=d"(answer.d)
          : "a"(leaf), "c"(part));
  return answer;
}

static void read_words(uint64_t words[WORDS]) {
  enum { SYSTEM_SAVES_STATE = 1 << 27, HAS_AVX10 = 1 << 19 };
  cpuid newer = ask(0, 0).a >= 7 ? ask(7, 0) : (cpuid){0};
  cpuid newest = newer.a >= 1 ? ask(7, 1) : (cpuid){0};
  uint32_t basic = ask(1, 0).c, saved = 0;
  if (basic & SYSTEM_SAVES_STATE)
    __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  words[0] = basic;
  words[1] = newer.b;
  words[2] = newer.c;
  words[3] = newer.d;
  words[4] = newest.a;
  words[5] = ask(0x80000001, 0).c;
  words[6] = saved;
  words[7] = newest.d;
  // AVX10 has a version, which becomes a bit for each up to that.
  uint32_t version = newest.d & HAS_AVX10 ? ask(0x24, 0).b & 0xff : 0;
  words[8] = version < 63 ? (UINT64_C(2) << version) - 1 : UINT64_MAX;
}

#else

// Other processors tell only the system what they have.
static void read_words(const uint64_t words[WORDS]) { (void)words; }

#endif

static bool is_met(const onnxc_need *need, const uint64_t words[WORDS]) {
  return words[need->word] >> need->bit & 1 || system_has_extension(need);
}

bool choose_variant(onnxc_context *context) {
  uint64_t words[WORDS] = {0};
  read_words(words);
  for (const onnxc_variant *variant = onnxc_program.variants;; ++variant) {
    const onnxc_need *need = variant->needs;
    while (need->feature && is_met(need, words))
      ++need;
    context->variant = variant;
    if (!need->feature)
      return true;
    if (!variant[1].cpu)
      return fail(context, ONNXC_UNSUPPORTED,
                  "the model was compiled for %s, and this CPU lacks %s; "
                  "compile it with another --cpu",
                  variant->cpu, need->feature);
  }
}
