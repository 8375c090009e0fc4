// The built-in kernels' own source, compiled for the CPU. Threads run one after another.
#pragma once
#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "card.h"

namespace device {
using std::max;
using std::min;
typedef unsigned int u32;
typedef unsigned long long u64;
struct uint2 { u32 x, y; };
struct uint4 { u32 x, y, z, w; };
struct Index { u32 x; };
inline Index threadIdx, blockIdx, blockDim, gridDim;

#define WATTBENCH_PRIMITIVES
#define INLINE inline
#define __global__
#define __launch_bounds__(threads)

template <class To, class From>
To cast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}
inline uint2 make_uint2(u32 x, u32 y) { return {x, y}; }
inline uint4 make_uint4(u32 x, u32 y, u32 z, u32 w) { return {x, y, z, w}; }
inline float __uint_as_float(u32 bits) { return cast<float>(bits); }
inline u32 __float_as_uint(float value) { return cast<u32>(value); }
inline int __double2hiint(double value) { return cast<u64>(value) >> 32; }
inline int __double2loint(double value) { return cast<u64>(value); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline u32 add_u32(u32 a, u32 b) { return a + b; }
inline float fast_sin(float x) { return sinf(x); }
inline float fast_exp2(float x) { return exp2f(x); }
inline float fast_rsqrt(float x) { return 1 / sqrtf(x); }
inline uint4 load_through_l1(const uint4* address) { return *address; }
inline uint4 load_past_l1(const uint4* address) { return *address; }
inline void store_past_l1(uint4* address, uint4 value) { *address = value; }
inline void __syncthreads() {}
inline u64 atomicCAS(u64* address, u64 expected, u64 value) {
    const u64 old = *address;
    if (old == expected) *address = value;
    return old;
}

// Each look at the timer takes a step, and the time since the last one was busy if it multiplied.
inline u64 timer_ns, timer_step_ns;
inline bool has_multiplied;
inline std::vector<std::pair<u64, u64>> busy_ns;
inline float __fmaf_rn(float a, float b, float c) {
    has_multiplied = true;
    return fmaf(a, b, c);
}
inline u64 now_ns() {
    if (std::exchange(has_multiplied, false)) {
        if (busy_ns.empty() || busy_ns.back().second != timer_ns) busy_ns.push_back({timer_ns, timer_ns});
        busy_ns.back().second += timer_step_ns;
    }
    return timer_ns += timer_step_ns;
}

// Only whole numbers below 2048 are converted.
inline u32 half_bits(float value) {
    const u32 bits = cast<u32>(value);
    return value == 0 ? 0 : (bits >> 16 & 0x8000) | ((bits >> 23 & 0xFF) - 112) << 10 | (bits >> 13 & 0x3FF);
}
inline double from_half(u32 bits) {
    return (bits & 0x7FFF) == 0 ? 0 : (bits & 0x8000 ? -1 : 1) * ldexp(1024 + (bits & 0x3FF), (int)(bits >> 10 & 31) - 25);
}

// A lane needs the others' registers, which never change: so a kernel with products is run twice.
// The fragments are laid out as the PTX manual gives them for each shape.
inline u32 warp_a[32][4], warp_b[32][2];
template <class Sum, class Element>
void multiply(Sum* d, const u32* a, const u32* b, int sums, int depth, int per_register, Element element) {
    const u32 lane = threadIdx.x % 32;
    memcpy(warp_a[lane], a, sizeof warp_a[0]);
    memcpy(warp_b[lane], b, sizeof warp_b[0]);
    for (int n = 0; n < sums; ++n) {
        const int is_low_row = n / 2, row = lane / 4, column = lane % 4 * 2 + n % 2;
        for (int k = 0; k < depth; ++k) {
            const int half = k / (4 * per_register), holder = k / per_register % 4, shift = k % per_register * 32 / per_register;
            d[n] += element(warp_a[row * 4 + holder][2 * half + is_low_row] >> shift) * element(warp_b[column * 4 + holder][half] >> shift);
        }
    }
}
inline void mma_fp16(float* d, const u32* a, const u32* b) { multiply(d, a, b, 4, 8, 2, from_half); }
inline void mma_int8(int* d, const u32* a, const u32* b) { multiply(d, a, b, 2, 16, 4, [](u32 bits) { return (int8_t)bits; }); }
inline void mma_wide_int8(int* d, const u32* a, const u32* b) { multiply(d, a, b, 4, 32, 4, [](u32 bits) { return (int8_t)bits; }); }
inline void mma_bf16(float* d, const u32* a, const u32* b) { multiply(d, a, b, 4, 16, 2, [](u32 bits) { return cast<float>(bits << 16); }); }
inline void mma_tf32(float* d, const u32* a, const u32* b) { multiply(d, a, b, 4, 8, 1, cast<float, u32>); }

#define __shared__ static
#include "timing.cu"
#undef __shared__
#define __shared__
u32 tile[8 * 1024];

using SuiteKernel = uint2 (*)(const struct Thread&);
// By the architecture of its module, and its name.
inline std::map<std::pair<int, std::string>, SuiteKernel> suite;
#include "suite.cuh"
#undef SUITE_KERNEL
#define SUITE_KERNEL(name, ...) static const bool has_##name = (suite[{TARGET, #name}] = work<__VA_ARGS__>);
constexpr int TARGET = 50;
#include "suite.cu"
namespace ampere {
constexpr int TARGET = 80;
#include "tensor_ampere.cu"
}
namespace turing {
constexpr int TARGET = 75;
#include "tensor_turing.cu"
}
}  // namespace device
#undef __global__
#undef __shared__
#undef __launch_bounds__
