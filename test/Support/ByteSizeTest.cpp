#include "lib/Support/ByteSize.h"

#include <catch2/catch_test_macros.hpp>

using namespace onnxc;

TEST_CASE("byte sizes are read as people type them") {
  CHECK(parseByteSize("65536") == 65536);
  CHECK(parseByteSize("64MiB") == 64 << 20);
  CHECK(parseByteSize(" 64 m") == 64 << 20);
  CHECK(parseByteSize("1.5GB") == 1'500'000'000);
  for (const char *text : {"", "MiB", "-1", "1.2.3", "64 MiBs", "9999999999T"})
    CHECK_FALSE(parseByteSize(text));
}

TEST_CASE("byte sizes are written in binary units") {
  CHECK(formatByteSize(1023) == "1023 B");
  CHECK(formatByteSize(3 << 19) == "1.5 MiB");
}
