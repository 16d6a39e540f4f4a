// Runs the model `m` once on a Cortex-M under qemu, whose clock then counts
// instructions. Prints that count and the output, in hexadecimal.

#include <m.h>

extern const float input[];
static float output[M_OUT_Y_ELEMENTS];
static _Alignas(M_ARENA_ALIGNMENT) char arena[M_ARENA_BYTES(1)];

typedef struct timer {
  uint32_t control, reload, current;
} timer;
// NOLINTNEXTLINE(performance-no-int-to-ptr)
static volatile timer *const systick = (volatile timer *)0xE000E010;
enum { MOST_TICKS = 0xFFFFFF, ENABLED_ON_CORE_CLOCK = 5, TRIPS = 1000000 };

static void print(uint32_t number) {
  enum { SYS_WRITE0 = 4 };
  static char line[] = "00000000\n";
  for (int digit = 0; digit < 8; ++digit)
    line[7 - digit] = "0123456789abcdef"[number >> 4 * digit & 15];
  __asm__ volatile("mov r0, %0; mov r1, %1; bkpt 0xab"
                   :
                   : "r"(SYS_WRITE0), "r"(line)
                   : "r0", "r1", "memory");
}

static uint32_t ticks_since(uint32_t start) {
  return (start - systick->current) & MOST_TICKS;
}

int main(void) {
  static onnxc_options options = {.struct_size = sizeof options,
                                  .arena = arena,
                                  .arena_bytes = sizeof arena};
  onnxc_context *context = NULL;
  if (onnxc_create(m_model(), &options, &context) != ONNXC_OK)
    return 1;
  systick->reload = MOST_TICKS;
  systick->control = ENABLED_ON_CORE_CLOCK;

  // A loop of two instructions tells how many a tick is.
  uint32_t start = systick->current, trips = TRIPS;
  __asm__ volatile("1: subs %0, #1; bne 1b" : "+r"(trips) : : "cc");
  uint32_t known = ticks_since(start);

  const void *x = input;
  void *y = output;
  start = systick->current;
  if (m_run(context, x, y) != ONNXC_OK)
    return 1;
  print((uint32_t)((uint64_t)ticks_since(start) * 2 * TRIPS / known));
  for (int i = 0; i < M_OUT_Y_ELEMENTS; ++i)
    print(((union {
            float real;
            uint32_t bits;
          }){output[i]})
              .bits);
  return 0;
}
