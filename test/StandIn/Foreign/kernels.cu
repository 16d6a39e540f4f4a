// Kernels for nvcc, which between them use each family of instructions that
// onnxc emits. As far as NVIDIA's headers have a function for an instruction,
// those decide what its operands mean.

#include <cooperative_groups.h>
#include <cooperative_groups/scan.h>
#include <cuda.h>
#include <cuda/ptx>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

template <typename T>
__device__ void integers(const T *a, const T *b, T *y) {
  int i = threadIdx.x, n = blockDim.x, row = 0;
  T p = a[i], q = b[i];
  for (T result : {T(p + q), T(p - q), T(p * q), T(p / q), T(p % q), T(p < q ? p : q),
                   T(p >= q), T(p ^ ~q), T(p >> (q & 7)), T(p << (q & 7)), T(p / 7)})
    y[row++ * n + i] = result;
}

#define INTEGERS(name, T)                                                      \
  extern "C" __global__ void name(const T *a, const T *b, T *y) {              \
    integers(a, b, y);                                                         \
  }
INTEGERS(int8, int8_t)
INTEGERS(uint8, uint8_t)
INTEGERS(int16, int16_t)
INTEGERS(uint16, uint16_t)
INTEGERS(int32, int32_t)
INTEGERS(uint32, uint32_t)
INTEGERS(int64, int64_t)
INTEGERS(uint64, uint64_t)

extern "C" __global__ void bits(const uint32_t *a, const uint32_t *b, uint32_t *y) {
  int i = threadIdx.x, n = blockDim.x, row = 0;
  uint32_t p = a[i], q = b[i];
  for (uint32_t result :
       {uint32_t(__popc(p)), uint32_t(__clz(p >> (q & 31))), __byte_perm(p, q, 0x7340),
        __funnelshift_l(p, q, 5), __umulhi(p, q), p >> 9 & 0x3F})
    y[row++ * n + i] = result;
}

extern "C" __global__ void floats(const float *a, const float *b, float *y) {
  int i = threadIdx.x, n = blockDim.x, row = 0;
  float p = a[i], q = b[i];
  for (float result :
       {fmaf(p, q, p), p / q, sqrtf(fabsf(p)), fminf(p, q), copysignf(p, q), floorf(p),
        rintf(p), float(int(p)), exp2f(q), __half2float(__float2half(p)),
        __bfloat162float(__float2bfloat16(p)), __high2float(__floats2half2_rn(p, q)),
        float(double(p) * q + 1), p < q ? 1.f : -0.5f})
    y[row++ * n + i] = result;
}

// For each block of 128: prefix sums within warps, the total, and some votes.
extern "C" __global__ void collectives(const int *x, int *y, int *total) {
  namespace groups = cooperative_groups;
  __shared__ int ofWarps[4];
  int i = blockIdx.x * blockDim.x + threadIdx.x, n = gridDim.x * blockDim.x;
  auto warp = groups::tiled_partition<32>(groups::this_thread_block());
  y[i] = groups::inclusive_scan(warp, x[i]);
  y[n + i] = __shfl_xor_sync(~0U, x[i], 5) + __shfl_down_sync(~0U, x[i], 1, 8);
  y[2 * n + i] = __syncthreads_count(x[i] > 0) + __popc(__ballot_sync(~0U, x[i] & 1));
  if (warp.thread_rank() == 31)
    ofWarps[warp.meta_group_rank()] = y[i];
  __syncthreads();
  if (threadIdx.x == 0)
    atomicAdd(total, ofWarps[0] + ofWarps[1] + ofWarps[2] + ofWarps[3]);
}

// y = x w', of 16 by 16 each, through cp.async, ldmatrix and mma.
extern "C" __global__ void product(const half *x, const half *w, float *y) {
  __shared__ alignas(16) half tiles[2][16][16];
  int lane = threadIdx.x;
  __pipeline_memcpy_async(&tiles[0][lane / 2][lane % 2 * 8], x + 8 * lane, 16);
  __pipeline_memcpy_async(&tiles[1][lane / 2][lane % 2 * 8], w + 8 * lane, 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncwarp();
  uint32_t r[2][4];
  for (int side = 0; side < 2; ++side)
    asm("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(r[side][0]), "=r"(r[side][1]), "=r"(r[side][2]), "=r"(r[side][3])
        : "r"(uint32_t(__cvta_generic_to_shared(&tiles[side][lane % 16][lane / 16 * 8])))
        : "memory");
  for (int half = 0; half < 2; ++half) {
    float s[4] = {};
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
        "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
        : "r"(r[0][0]), "r"(r[0][1]), "r"(r[0][2]), "r"(r[0][3]), "r"(r[1][half]),
          "r"(r[1][half + 2]));
    for (int k = 0; k < 4; ++k)
      y[(lane / 4 + k / 2 * 8) * 16 + half * 8 + lane % 4 * 2 + k % 2] = s[k];
  }
}

#if __CUDA_ARCH__ >= 900
// Copies the box of 8 by 16 at row 5 and column 8, which hangs over both edges.
extern "C" __global__ void box(const __grid_constant__ CUtensorMap map, int *y) {
  namespace ptx = cuda::ptx;
  __shared__ alignas(128) int tile[128];
  __shared__ uint64_t barrier;
  if (threadIdx.x == 0) {
    ptx::mbarrier_init(&barrier, 1);
    ptx::fence_proxy_async(ptx::space_shared);
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta,
                                   ptx::space_shared, &barrier, sizeof tile);
    const int32_t corner[] = {8, 5};
    ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &map,
                              corner, &barrier);
  }
  __syncthreads();
  while (!ptx::mbarrier_try_wait_parity(&barrier, 0))
    continue;
  y[threadIdx.x] = tile[threadIdx.x];
}

// y = x w' of 64 by 16 and 8 by 16, from core matrices of 8 by 8 with no swizzle.
extern "C" __global__ void group_product(const half *x, const half *w, float *y) {
  __shared__ alignas(128) half tiles[9][2][8][8];
  for (int i = threadIdx.x; i < 72 * 16; i += 128)
    tiles[i / 128][i / 8 % 2][i / 16 % 8][i % 8] = i < 1024 ? x[i] : w[i - 1024];
  cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
  __syncthreads();
  auto describe = [](const void *start) {
    return __cvta_generic_to_shared(start) >> 4 | 8ULL << 16 | 16ULL << 32;
  };
  float s[4];
  asm volatile("wgmma.fence.sync.aligned;"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, "
               "%4, %5, 0, 1, 1, 0, 0;"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "=f"(s[0]), "=f"(s[1]), "=f"(s[2]), "=f"(s[3])
               : "l"(describe(tiles[0])), "l"(describe(tiles[8]))
               : "memory");
  for (int k = 0, t = threadIdx.x; k < 4; ++k)
    y[(t / 32 * 16 + t % 32 / 4 + k / 2 * 8) * 8 + t % 4 * 2 + k % 2] = s[k];
}
#endif
