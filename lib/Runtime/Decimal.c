// Both directions multiply an integer by powers of 2 and 10, exactly, so that
// the whole part of the product has the digits or bits that are wanted.

#include "Decimal.h"

#include <stdbool.h>

// No double, and no midpoint of two, has more digits than this.
enum { MOST_DIGITS = 770, WORDS = 128 };
enum { FRACTION_BITS = 52, LEAST_EXPONENT = -1074 };
static const uint64_t sign_bit = UINT64_C(1) << 63, infinity = UINT64_C(0x7ff)
                                                               << FRACTION_BITS;

typedef union double_bits {
  double real;
  uint64_t bits;
} double_bits;

//===--- Large integers ---------------------------------------------------===//

typedef struct natural {
  int32_t count;
  bool is_inexact; // Whether a division has left a remainder.
  uint32_t words[WORDS];
} natural;

static void multiply_add(natural *n, uint32_t factor, uint64_t carry) {
  for (int32_t i = 0; i < n->count; ++i, carry >>= 32)
    n->words[i] = (uint32_t)(carry += (uint64_t)n->words[i] * factor);
  for (; carry > 0; carry >>= 32)
    n->words[n->count++] = (uint32_t)carry;
}

static void divide(natural *n, uint32_t divisor) {
  uint64_t rest = 0;
  for (int32_t i = n->count - 1; i >= 0; --i, rest %= divisor) {
    rest = rest << 32 | n->words[i];
    n->words[i] = (uint32_t)(rest / divisor);
  }
  n->is_inexact |= rest > 0;
  if (n->count > 0 && n->words[n->count - 1] == 0)
    --n->count;
}

// As much of base^exponent as fits a word. It lowers the exponent by that.
static uint32_t take_power(uint32_t base, int32_t *exponent) {
  uint32_t power = 1;
  for (; *exponent > 0 && power <= UINT32_MAX / base; --*exponent)
    power *= base;
  return power;
}

// The whole part of n * 2^twos * 10^tens, which must fit.
static uint64_t scale(natural *n, int32_t twos, int32_t tens) {
  int32_t halves = -twos, tenths = -tens;
  while (twos > 0)
    multiply_add(n, take_power(2, &twos), 0);
  while (tens > 0)
    multiply_add(n, take_power(10, &tens), 0);
  while (halves > 0)
    divide(n, take_power(2, &halves));
  while (tenths > 0)
    divide(n, take_power(10, &tenths));
  return (n->count > 1 ? (uint64_t)n->words[1] << 32 : 0) |
         (n->count > 0 ? n->words[0] : 0);
}

static int32_t bit_length(const natural *n) {
  return 32 * n->count - __builtin_clz(n->words[n->count - 1]);
}

// Rounds off the last bit, to the even neighbour if it is a tie.
static uint64_t round_half(uint64_t twice, bool is_inexact) {
  return twice / 2 + (twice % 2 && (is_inexact || twice / 2 % 2));
}

//===--- To text ----------------------------------------------------------===//

// The leading digits of a positive value, and the power of 10 of the first.
static uint64_t leading_digits(uint64_t bits, int32_t digits,
                               int32_t *exponent) {
  int32_t field = (int32_t)(bits >> FRACTION_BITS),
          twos = LEAST_EXPONENT + field - (field > 0);
  natural n;
  n.count = n.is_inexact = 0;
  multiply_add(&n, 0,
               bits - ((uint64_t)(twos - LEAST_EXPONENT) << FRACTION_BITS));
  // log10(2) is 78913 / 2^18. The estimate may be too low by one.
  *exponent = (bit_length(&n) - 1 + twos) * 78913 >> 18;
  uint64_t twice = scale(&n, twos + 1, digits - 1 - *exponent), limit = 1;
  for (int32_t i = 0; i < digits; ++i)
    limit *= 10;
  for (; round_half(twice, n.is_inexact) >= limit; ++*exponent)
    twice = scale(&n, 0, -1);
  return round_half(twice, n.is_inexact);
}

// Writes `count` digits, with a point before the last `decimals` of them.
static char *put_digits(char *text, uint64_t number, int32_t count,
                        int32_t decimals) {
  char *end = text + count + (decimals > 0), *at = end;
  for (int32_t i = 1; i <= count; ++i, number /= 10) {
    *--at = (char)('0' + number % 10);
    if (i == decimals)
      *--at = '.';
  }
  return end;
}

void format_decimal(char text[32], double value, int32_t digits) {
  uint64_t bits = (double_bits){value}.bits;
  if (bits & sign_bit)
    *text++ = '-';
  bits &= ~sign_bit;
  int32_t exponent = 0;
  uint64_t number = bits ? leading_digits(bits, digits, &exponent) : 0;

  bool is_scientific = exponent < -4 || exponent >= digits;
  int32_t shown = is_scientific ? 0 : exponent, decimals = digits - 1 - shown;
  for (; decimals > 0 && number % 10 == 0; --decimals)
    number /= 10;
  text = put_digits(text, number, (shown > 0 ? shown : 0) + 1 + decimals,
                    decimals);
  if (is_scientific) {
    int32_t size = exponent < 0 ? -exponent : exponent;
    *text++ = 'e';
    *text++ = exponent < 0 ? '-' : '+';
    text = put_digits(text, size, size < 100 ? 2 : 3, 0);
  }
  *text = 0;
}

//===--- From text --------------------------------------------------------===//

// The bits of the double that is nearest to n * 2^twos * 10^tens.
static uint64_t nearest(natural *n, int64_t twos, int64_t tens) {
  if (n->count == 0)
    return 0;
  // log2(10) is 217706 / 2^16. The estimate is right within two bits.
  int64_t size = bit_length(n) + twos + (tens * 217706 >> 16);
  if (size < -1100 || size > 1100)
    return size < 0 ? 0 : infinity;
  int32_t shift = 60 - (int32_t)size;
  scale(n, (int32_t)twos + shift, (int32_t)tens);

  int32_t exponent = bit_length(n) - (FRACTION_BITS + 1) - shift;
  exponent = exponent < LEAST_EXPONENT ? LEAST_EXPONENT : exponent;
  uint64_t twice = scale(n, 1 - shift - exponent, 0),
           bits = round_half(twice, n->is_inexact) +
                  ((uint64_t)(exponent - LEAST_EXPONENT) << FRACTION_BITS);
  return bits < infinity ? bits : infinity;
}

// The word is in lower case, and the text may be in either.
static bool take_word(const char **text, const char *word) {
  const char *at = *text;
  for (; *word; ++word, ++at)
    if (*at != *word && (*word < 'a' || *at != *word - 'a' + 'A'))
      return false;
  *text = at;
  return true;
}

static int32_t digit_of(char c, int32_t base) {
  int32_t letter = (c | 0x20) - 'a';
  return c >= '0' && c <= '9'                ? c - '0'
         : letter >= 0 && letter + 10 < base ? letter + 10
                                             : -1;
}

static int64_t take_exponent(const char **text, const char *mark) {
  const char *at = *text;
  if (!take_word(&at, mark))
    return 0;
  int64_t sign = *at == '-' ? -1 : 1, size = 0;
  for (at += *at == '-' || *at == '+'; digit_of(*at, 10) >= 0; *text = ++at)
    size = size < INT32_MAX ? 10 * size + digit_of(*at, 10) : size;
  return sign * size;
}

// Takes digits with a point among them, and an exponent. False if there is no
// digit.
static bool take_number(const char **text, int32_t base, uint64_t *bits) {
  natural n;
  n.count = n.is_inexact = 0;
  const char *at = *text, *point = 0;
  int64_t places = 0, kept = 0;
  for (; digit_of(*at, base) >= 0 || (*at == '.' && !point); ++at) {
    if (*at == '.') {
      point = at;
    } else if (kept < MOST_DIGITS) {
      multiply_add(&n, base, digit_of(*at, base));
      kept += n.count > 0;
      places -= point != 0;
    } else {
      n.is_inexact |= *at != '0';
      places += !point;
    }
  }
  if (at - *text == (point != 0))
    return false;
  *bits = base == 16 ? nearest(&n, 4 * places + take_exponent(&at, "p"), 0)
                     : nearest(&n, 0, places + take_exponent(&at, "e"));
  *text = at;
  return true;
}

const char *parse_decimal(const char *text, double *value) {
  const char *at = text;
  while (*at == ' ' || (*at >= '\t' && *at <= '\r'))
    ++at;
  uint64_t sign = *at == '-' ? sign_bit : 0, bits = 0;
  at += *at == '-' || *at == '+';
  const char *digits = at;
  if (take_word(&at, "infinity") || take_word(&at, "inf"))
    bits = infinity;
  else if (take_word(&at, "nan"))
    bits = infinity | infinity >> 1;
  else if (take_word(&digits, "0x") && take_number(&digits, 16, &bits))
    at = digits;
  else if (!take_number(&at, 10, &bits))
    at = text;
  *value = (double_bits){.bits = sign | bits}.real;
  return at;
}
