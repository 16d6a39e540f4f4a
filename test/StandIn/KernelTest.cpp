#include "test/StandIn/TestGpu.h"

#include <bit>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

using Catch::Matchers::ContainsSubstring;

/// Ends a kernel with a[t] = %result.
constexpr const char *storeResult = R"(
  %out = getelementptr i32, ptr %a, i32 %t
  store i32 %result, ptr %out)";

TEST_CASE_METHOD(TestGpu, "shared memory needs its barrier") {
  auto reverseEachBlock = [&](const std::string &barrier) {
    CUfunction reverse = kernel(R"(
      %base = mul i32 %block, 96
      %i = add i32 %base, %t
      %mine = getelementptr i32, ptr addrspace(3) @tile, i32 %t
      store i32 %i, ptr addrspace(3) %mine
      )" + barrier + R"(
      %mirror = sub i32 95, %t
      %theirs = getelementptr i32, ptr addrspacecast (ptr addrspace(3) @tile to ptr), i32 %mirror
      %value = load i32, ptr %theirs
      %out = getelementptr i32, ptr %a, i32 %i
      store i32 %value, ptr %out)",
                                "@tile = addrspace(3) global [96 x i32] undef");
    CUdeviceptr out = allocate(5 * 96 * 4);
    SUCCEEDS(run(reverse, {5, 96}, out));
    return read(out, 5 * 96);
  };
  Ints expected = tabulate(5 * 96, [](int i) { return i + 95 - i % 96 * 2; });
  CHECK(reverseEachBlock(
            "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)") ==
        expected);
  CHECK(std::ranges::count(reverseEachBlock(""), -1) == 5 * 48);
}

TEST_CASE_METHOD(TestGpu, "shuffles and votes act within a warp") {
  auto results = [&](const std::string &call) {
    CUdeviceptr out = allocate(64 * 4);
    SUCCEEDS(run(kernel(call + storeResult), {1, 64}, out));
    return read(out, 64);
  };
  auto shuffle = [&](const char *mode, int b, int c) {
    return results(llvm::formatv("%result = call i32 @llvm.nvvm.shfl.sync.{0}."
                                 "i32(i32 -1, i32 %t, i32 {1}, i32 {2})",
                                 mode, b, c));
  };
  CHECK(shuffle("bfly", 5, 31) == tabulate(64, [](int t) { return t ^ 5; }));
  CHECK(shuffle("up", 3, 0) ==
        tabulate(64, [](int t) { return t % 32 < 3 ? t : t - 3; }));
  // In segments of 8 lanes.
  CHECK(shuffle("down", 2, 0x181F) ==
        tabulate(64, [](int t) { return t % 8 < 6 ? t + 2 : t; }));
  CHECK(shuffle("idx", 9, 0x181F) ==
        tabulate(64, [](int t) { return t / 8 * 8 + 1; }));
  CHECK(results(R"(
    %few = icmp ult i32 %t, 35
    %votes = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %few)
    %all = call i1 @llvm.nvvm.vote.all.sync(i32 -1, i1 %few)
    %result = select i1 %all, i32 100, i32 %votes)") ==
        tabulate(64, [](int t) { return t < 32 ? 100 : 7; }));
}

/// c = a b, with a of 16 rows and 32 bytes a row, and b of 8 columns. The
/// registers of b come from `loadB`, for which %rowB points to 16 bytes at 16
/// t.
static std::string matrixProduct(const std::string &loadB,
                                 const std::string &mma,
                                 const std::string &operand,
                                 const std::string &sum) {
  std::string body = R"(
    %t16 = mul i32 %t, 16
    %fromA = getelementptr i8, ptr %a, i32 %t16
    %toA = getelementptr i8, ptr addrspace(3) @A, i32 %t16
    call void @llvm.memcpy(ptr addrspace(3) %toA, ptr %fromA, i64 16, i1 false)
    call void @llvm.memcpy(ptr addrspace(3) @B, ptr %b, i64 256, i1 false)
    call void @llvm.nvvm.bar.warp.sync(i32 -1)
    %row = and i32 %t, 15
    %half = lshr i32 %t, 4
    %rowA = getelementptr [2 x i128], ptr addrspace(3) @A, i32 %row, i32 %half
    %rowB = getelementptr i128, ptr addrspace(3) @B, i32 %t
    %ra = call {i32, i32, i32, i32} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16.p3(ptr addrspace(3) %rowA)
    %rb = call {i32, i32} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.)" +
                     loadB + ".b16.p3(ptr addrspace(3) %rowB)\n";
  std::string operands, sums = llvm::formatv("{{{0}, {0}, {0}, {0}}", sum);
  for (int r = 0; r < 6; ++r) {
    body +=
        llvm::formatv("%w{0} = extractvalue {1}, {2}\n"
                      "%x{0} = bitcast i32 %w{0} to {3}\n",
                      r, r < 4 ? "{i32, i32, i32, i32} %ra" : "{i32, i32} %rb",
                      r % 4, operand);
    operands += llvm::formatv("{0} %x{1}, ", operand, r);
  }
  body +=
      llvm::formatv("%d = call {0} @llvm.nvvm.mma.{1}({2}{3}, {3}, {3}, {3})\n",
                    sums, mma, operands, sum + " zeroinitializer");
  for (int r = 0; r < 4; ++r)
    body += llvm::formatv("%d{0} = extractvalue {1} %d, {0}\n"
                          "%c{0} = getelementptr [32 x [2 x i32]], ptr %c, i32 "
                          "{2}, i32 %t, i32 {3}\n"
                          "store {4} %d{0}, ptr %c{0}\n",
                          r, sums, r / 2, r % 2, sum);
  return body;
}

template <typename Sum, typename Encode>
static void checkProduct(TestGpu &gpu, const std::string &body, bool bIsByRows,
                         Encode encode) {
  using Element = decltype(encode(0));
  constexpr int depth = 32 / sizeof(Element);
  auto a = [](int m, int k) { return (m * 7 + k * k * 3) % 23 - 11; };
  auto b = [](int k, int n) { return (k * 5 + n * n + k * n) % 19 - 9; };
  // By columns, b is two halves of its depth, each of 8 columns.
  auto storedB = [&](int i) {
    int half = depth / 2;
    return encode(bIsByRows
                      ? b(i / 8, i % 8)
                      : b(i / (8 * half) * half + i % half, i / half % 8));
  };
  auto storedA = [&](int i) { return encode(a(i / depth, i % depth)); };
  CUfunction product =
      gpu.kernel(body, "@A = addrspace(3) global [512 x i8] undef, align 16\n"
                       "@B = addrspace(3) global [256 x i8] undef, align 16");
  CUdeviceptr c = gpu.allocate(128 * 4);
  SUCCEEDS(gpu.run(product, {},
                   gpu.bufferOf(tabulate<Element>(16 * depth, storedA)),
                   gpu.bufferOf(tabulate<Element>(8 * depth, storedB)), c));
  std::vector<Sum> expected(128);
  for (int i = 0; i < 128; ++i)
    for (int k = 0; k < depth; ++k)
      expected[i] += a(i / 8, k) * b(k, i % 8);
  CHECK(gpu.read<Sum>(c, 128) == expected);
}

TEST_CASE_METHOD(TestGpu, "ldmatrix and mma multiply matrices") {
  auto bits = [](int x) { return std::bit_cast<uint32_t>(float(x)); };
  checkProduct<float>(*this,
                      matrixProduct("x2.trans", "m16n8k16.row.col.f32.f32",
                                    "<2 x half>", "float"),
                      true, [](int x) { return _Float16(x); });
  checkProduct<float>(
      *this, matrixProduct("x2", "m16n8k16.row.col.bf16", "i32", "float"),
      false, [&](int x) { return uint16_t(bits(x) >> 16); });
  checkProduct<float>(
      *this, matrixProduct("x2", "m16n8k8.row.col.tf32", "i32", "float"), false,
      [&](int x) { return x ? bits(x) | 0x1FFF : 0; });
  checkProduct<int32_t>(
      *this, matrixProduct("x2", "m16n8k32.row.col.s8", "i32", "i32"), false,
      [](int x) { return int8_t(x); });
}

TEST_CASE_METHOD(TestGpu, "cp.async lands at the wait that covers it") {
  CUfunction copy =
      kernel(R"(
    store <4 x i32> splat (i32 9), ptr addrspace(3) @tile
    %from = addrspacecast ptr %b to ptr addrspace(1)
    %second = getelementptr i32, ptr addrspace(3) @tile, i32 2
    %third = getelementptr i32, ptr addrspace(3) @tile, i32 3
    call void @llvm.nvvm.cp.async.ca.shared.global.8.s(ptr addrspace(3) @tile, ptr addrspace(1) %from, i32 4)
    call void @llvm.nvvm.cp.async.commit.group()
    call void @llvm.nvvm.cp.async.ca.shared.global.4(ptr addrspace(3) %second, ptr addrspace(1) %from)
    call void @llvm.nvvm.cp.async.commit.group()
    call void @llvm.nvvm.cp.async.wait.group(i32 1)
    %early = load <4 x i32>, ptr addrspace(3) @tile
    store <4 x i32> %early, ptr %a
    call void @llvm.nvvm.cp.async.ca.shared.global.4.s(ptr addrspace(3) %third, ptr addrspace(1) null, i32 0)
    call void @llvm.nvvm.cp.async.wait.all()
    %late = load <4 x i32>, ptr addrspace(3) @tile
    %next = getelementptr <4 x i32>, ptr %a, i32 1
    store <4 x i32> %late, ptr %next)",
             "@tile = external addrspace(3) global [0 x i8], align 16");
  CUdeviceptr out = allocate(32);
  SUCCEEDS(run(copy, {1, 1, 16}, out, bufferOf(Ints{7})));
  CHECK(read(out, 8) == Ints{7, 0, -1, 9, 7, 0, 7, 0});
}

TEST_CASE_METHOD(TestGpu, "locals, constants, calls and atomics work") {
  CUfunction sum = kernel(R"(
    %local = alloca [4 x i32]
    call void @llvm.lifetime.start(i64 16, ptr %local)
    %mask = icmp ne <4 x i32> <i32 1, i32 1, i32 1, i32 0>, zeroinitializer
    %row = call <4 x i32> @llvm.masked.load.v4i32.p4(ptr addrspace(4) @table, i32 4, <4 x i1> %mask, <4 x i32> zeroinitializer)
    %mine = insertelement <4 x i32> %row, i32 %t, i32 3
    store <4 x i32> %mine, ptr %local, align 4
    call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
    %value = call i32 @pick(ptr %local, i32 %t)
    %old = atomicrmw add ptr %a, i32 %value syncscope("device") monotonic)",
                          R"(
    @table = addrspace(4) constant {i32, [2 x i32]} {i32 100, [2 x i32] [i32 2000, i32 30000]}
    define i32 @pick(ptr %array, i32 %t) {
      %i = urem i32 %t, 4
      %element = getelementptr i32, ptr %array, i32 %i
      %value = load i32, ptr %element
      ret i32 %value
    })");
  CUdeviceptr total = bufferOf(Ints{0});
  SUCCEEDS(run(sum, {2, 8}, total));
  CHECK(read(total, 1) == Ints{2 * (2 * 32100 + 3 + 7)});
}

TEST_CASE_METHOD(TestGpu, "arithmetic is the GPU's") {
  auto [code, expected] = GENERATE(table<std::string, float>({
      {"%h = fptrunc float %x to bfloat\n%s = fmul bfloat %h, %h\n"
       "%y = fpext bfloat %s to float",
       9},
      {"%d = fpext float %x to double\n%h = fptrunc double %d to half\n"
       "%s = fadd half %h, %h\n%y = fpext half %s to float",
       6.00390625},
      {"%w = call i32 @llvm.nvvm.f2tf32.rna(float %x)\n"
       "%y = bitcast i32 %w to float",
       3.001953125},
      {"%f = call float @llvm.floor(float %x)\n"
       "%y = call float @llvm.nvvm.ex2.approx.ftz.f(float %f)",
       8},
      {"%y = frem float %x, 3.0", 0x1p-10 + 0x1p-11},
      {"%big = fmul float %x, 1.0e10\n%i = fptosi float %big to i32\n"
       "%y = sitofp i32 %i to float",
       0x1p31},
  }));
  CUdeviceptr x = bufferOf(std::vector<float>{3 + 0x1p-10 + 0x1p-11});
  SUCCEEDS(run(
      kernel("%x = load float, ptr %a\n" + code + "\nstore float %y, ptr %a"),
      {1, 1}, x));
  CHECK(read<float>(x, 1)[0] == expected);
}

TEST_CASE_METHOD(TestGpu, "a fault is described, and sticks") {
  auto onlySome = [](const std::string &call) {
    return "%few = icmp ult i32 %t, 7\nbr i1 %few, label %some, label %all\n"
           "some:\n" +
           call + "\nbr label %all\nall:";
  };
  auto [body, code,
        description] = GENERATE_COPY(table<std::string, CUresult, std::string>({
      {std::string("%result = add i32 0, 0") + storeResult,
       CUDA_ERROR_ILLEGAL_ADDRESS,
       "kernel k: block (0, 0, 0): thread (31, 0, 0): store of 4 bytes at "
       "offset 124 of an allocation of 127 bytes is out of bounds"},
      {"%p = getelementptr i32, ptr %a, i32 -1\nload i32, ptr %p",
       CUDA_ERROR_ILLEGAL_ADDRESS, "offset -4"},
      {"%p = getelementptr i32, ptr %a, i32 2\nload <4 x i32>, ptr %p",
       CUDA_ERROR_MISALIGNED_ADDRESS, "not aligned to 16"},
      {"load i32, ptr %b", CUDA_ERROR_ILLEGAL_ADDRESS, "not a device address"},
      {"load i32, ptr %c", CUDA_ERROR_ILLEGAL_ADDRESS, "freed"},
      {"load i64, ptr addrspace(3) @word, align 4", CUDA_ERROR_ILLEGAL_ADDRESS,
       "shared memory of 4 bytes"},
      {"udiv i32 1, %t", CUDA_ERROR_LAUNCH_FAILED, "division"},
      {onlySome("call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"),
       CUDA_ERROR_ILLEGAL_INSTRUCTION, "but thread (7, 0, 0) has exited"},
      {onlySome("call void @llvm.nvvm.bar.warp.sync(i32 255)"),
       CUDA_ERROR_ILLEGAL_INSTRUCTION, "mask 0xff, but thread (7, 0, 0)"},
  }));
  CUfunction faulty = kernel(body, "@word = addrspace(3) global i32 undef");
  CUdeviceptr freed = 0, onHost = reinterpret_cast<uintptr_t>(&freed);
  SUCCEEDS(cuMemAlloc_v2(&freed, 4));
  SUCCEEDS(cuMemFree_v2(freed));
  CHECK(run(faulty, {}, allocate(127), onHost, freed) == code);
  CHECK(launch(faulty, {}) == code);
  CHECK_THAT(stand_in_last_fault(), ContainsSubstring(description));
}

TEST_CASE_METHOD(TestGpu,
                 "a kernel that has run for long is checked as before") {
  // a[0] += 1, 2^16 times, by way of shared memory; then a load from b.
  CUfunction count = kernel(R"(
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %old = load i32, ptr %a
      store i32 %old, ptr addrspace(3) @word
      %same = load i32, ptr addrspace(3) @word
      %new = add i32 %same, 1
      store i32 %new, ptr %a
      %next = add i32 %i, 1
      %more = icmp ult i32 %next, 65536
      br i1 %more, label %loop, label %done
    done:
      load i32, ptr %b)",
                            "@word = external addrspace(3) global [0 x i32]");
  CUdeviceptr total = bufferOf(Ints{0, 0});
  SUCCEEDS(run(count, {32, 32, 4}, total, total));
  CHECK(read(total, 1) == Ints{1 << 26});
  auto [sharedBytes, offset, code] = GENERATE(
      table<unsigned, int, CUresult>({{4, 8, CUDA_ERROR_ILLEGAL_ADDRESS},
                                      {4, 2, CUDA_ERROR_MISALIGNED_ADDRESS},
                                      {3, 0, CUDA_ERROR_ILLEGAL_ADDRESS}}));
  CHECK(run(count, {1, 1, sharedBytes}, total, total + offset) == code);
}
