// What LLVM's code calls to copy and to fill, for a system with no C library.
// A program does not see these.

#include <stddef.h>

enum { PIECE = 4 * sizeof(void *) };

__attribute__((used)) void *memcpy(void *to, const void *from, size_t bytes) {
  size_t done = 0;
  for (; bytes - done >= PIECE; done += PIECE)
    __builtin_memcpy_inline((char *)to + done, (const char *)from + done,
                            PIECE);
  for (; done < bytes; ++done)
    ((char *)to)[done] = ((const char *)from)[done];
  return to;
}

__attribute__((used)) void *memset(void *to, int byte, size_t bytes) {
  size_t done = 0;
  for (; bytes - done >= PIECE; done += PIECE)
    __builtin_memset_inline((char *)to + done, byte, PIECE);
  for (; done < bytes; ++done)
    ((char *)to)[done] = (char)byte;
  return to;
}
