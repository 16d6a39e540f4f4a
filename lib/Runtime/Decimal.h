// Doubles to text and back, correctly rounded. Not every system has a C library
// for that, and those that do follow the program's locale.

#pragma once

#include <stdint.h>

// As printf's "%.*g", for a finite value and at most 17 digits.
void format_decimal(char text[32], double value, int32_t digits);
// As strtod. Returns where the number ends, or `text` if there is none.
const char *parse_decimal(const char *text, double *value);
