// A suite kernel is some arithmetic and some traffic in one loop. Each thread returns a digest of
// both, which `reference.rs` computes again on the host.
#ifndef WATTBENCH_SUITE
#define WATTBENCH_SUITE
#include "primitives.cuh"

INLINE u32 hash(u32 x) {
    x = (x + 1) * 0x9E3779B1u;
    x = (x ^ x >> 15) * 0x85EBCA77u;
    return x ^ x >> 13;
}

// From 1 to 2.
INLINE float unit(u32 bits) { return __uint_as_float(0x3F800000u | bits >> 9); }

struct Thread {
    u32 id, count, loops;
    const uint4* source;
    uint4* target;
    // The number of vectors in use, less one.
    u32 mask;
};

struct Nothing {
    INLINE Nothing(const Thread&) {}
    INLINE void step() {}
    INLINE u32 digest() { return 0; }
};

#define SUITE_KERNEL(name, ...)                                                              \
    extern "C" __global__ void __launch_bounds__(1024)                                       \
    name(u32 loops, const uint4* source, uint4* target, u32 mask, uint2* digests) {          \
        const Thread thread = {blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x, \
                               loops, source, target, mask};                                 \
        digests[thread.id] = work<__VA_ARGS__>(thread);                                      \
    }

template <class Arithmetic, class Traffic>
INLINE uint2 work(const Thread& thread) {
    Arithmetic arithmetic(thread);
    Traffic traffic(thread);
#pragma unroll 1
    for (u32 loop = 0; loop < thread.loops; ++loop) {
        traffic.step();
        arithmetic.step();
    }
    return make_uint2(arithmetic.digest(), traffic.digest());
}

// Matrix products. `Format` packs `PER_REGISTER` elements, each from -64 to 63.
template <class Format, int PRODUCTS = 16>
struct Tensor {
    u32 a[4], b[2];
    typename Format::Sum d[4][4];

    // Registers 0 and 2 of `a` hold one row, and meet registers 0 and 1 of `b`.
    INLINE Tensor(const Thread& thread) {
        const u32 lane = thread.id % 32;
#pragma unroll
        for (u32 n = 0; n < 4; ++n) {
            a[n] = packed(lane * 4 + n);
            if (n < 2) b[n] = packed(128 + lane * 4 + 2 * n);
#pragma unroll
            for (int part = 0; part < 4; ++part) d[n][part] = n;
        }
    }

    static INLINE u32 packed(u32 seed) {
        u32 bits = 0;
#pragma unroll
        for (u32 n = 0; n < Format::PER_REGISTER; ++n) {
            const int element = (int)(hash(seed * 4 + n) % 128) - 64;
            bits |= Format::bits(element) << (n * (32 / Format::PER_REGISTER));
        }
        return bits;
    }

    INLINE void step() {
#pragma unroll
        for (int n = 0; n < PRODUCTS; ++n) Format::multiply(d[n % 4], a, b);
    }

    INLINE u32 digest() { return (u32)(int)d[0][0] + (int)d[1][0] + (int)d[2][0] + (int)d[3][0]; }
};

#endif
