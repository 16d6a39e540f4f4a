/* Holds lib/Runtime/Decimal.c to the C library. */

#include "../../lib/Runtime/Decimal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int failures;

static uint64_t bits_of(double value) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static void check_parse(const char *text) {
  char *wanted_end = NULL;
  double wanted = strtod(text, &wanted_end), got = 0;
  const char *end = parse_decimal(text, &got);
  if (end != wanted_end || (end != text && bits_of(got) != bits_of(wanted)))
    failures += printf("%s is %a, not %a\n", text, wanted, got) > 0;
}

static void check_format(double value, int digits) {
  char wanted[32], got[32];
  snprintf(wanted, sizeof wanted, "%.*g", digits, value);
  format_decimal(got, value, digits);
  if (strcmp(got, wanted) != 0)
    failures += printf("%a is %s, not %s\n", value, wanted, got) > 0;
  check_parse(wanted);
}

/* The midpoint to the next double, written out whole, and a little above it. */
static void check_midpoint(double value, double next) {
  char text[1000];
  snprintf(text, sizeof text, "%.900Le", ((long double)value + next) / 2);
  check_parse(text);
  strchr(text, 'e')[-1] = '1';
  check_parse(text);
}

int main(void) {
  static const char *const texts[] = {"",
                                      ".",
                                      "-",
                                      "e5",
                                      "1e",
                                      "1e+",
                                      "  +.5x",
                                      "5.",
                                      "1.2.3",
                                      "-0",
                                      "0x",
                                      "0x.p1",
                                      "0X1.8P3",
                                      "0x1p-1075",
                                      "0x3p-1076",
                                      "InF",
                                      "infinit",
                                      "-Infinity",
                                      "NaN",
                                      "1e309",
                                      "2.4e-324",
                                      "2.5e-324",
                                      "1e-99999999999999999999",
                                      "0e999999999999",
                                      "1.7976931348623159e308",
                                      "9007199254740993"};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; ++i)
    check_parse(texts[i]);
  for (int i = 0; i < 3000; ++i)
    for (int digits = 1; digits < 6; ++digits)
      check_format(i / 8.0, digits);

  uint64_t state = 1;
  for (int i = 0; i < 40000 && failures < 10; ++i) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    /* Any finite double, a denormal, or one at the edge of a power of two. */
    uint64_t bits = (state >> 1) % (UINT64_C(0x7fe) << 52);
    bits = i % 7 == 0   ? bits >> (12 + i % 52)
           : i % 7 == 1 ? bits >> 52 << 52
                        : bits;
    uint64_t pair[] = {bits, bits + 1};
    double values[2];
    memcpy(values, pair, sizeof pair);
    check_format(i % 2 ? values[0] : -values[0], 1 + i % 17);
    check_format(values[0], 17);
    check_midpoint(values[0], values[1]);
  }
  return failures > 0;
}
