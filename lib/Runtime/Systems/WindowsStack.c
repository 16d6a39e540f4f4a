// A stack on Windows grows only when the page below it is touched. So before it
// takes a large frame, a function has this one touch each page in turn. It
// belongs to the C runtime, which an artifact does without.

#ifdef __MINGW32__
#define PROBE_NAME "___chkstk_ms"
#else
#define PROBE_NAME "__chkstk"
#endif

void probe_stack(void) __asm__(PROBE_NAME);

__attribute__((used, naked)) void probe_stack(void) {
#ifdef __x86_64__
  // rax is the frame's size. Only the flags may change.
  __asm__("   push %rcx\n"
          "   push %rax\n"
          "   lea 24(%rsp), %rcx\n"
          "1: sub $4096, %rcx\n"
          "   test %rcx, (%rcx)\n"
          "   sub $4096, %rax\n"
          "   jg 1b\n"
          "   pop %rax\n"
          "   pop %rcx\n"
          "   ret");
#else
  // x15 is the frame's size in units of 16 bytes. x16 and x17 may change.
  __asm__("   lsl x16, x15, #4\n"
          "   mov x17, sp\n"
          "1: sub x17, x17, #4096\n"
          "   ldr xzr, [x17]\n"
          "   subs x16, x16, #4096\n"
          "   b.gt 1b\n"
          "   ret");
#endif
}
