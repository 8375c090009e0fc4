// The suite's kernels that every card runs. `catalogue.rs` declares their operations and bytes.
#include "suite.cuh"

INLINE float plus(float a, float b) { return __fadd_rn(a, b); }
INLINE double plus(double a, double b) { return __dadd_rn(a, b); }
INLINE float square_less(float x) { return __fmaf_rn(x, x, -1.9f); }
INLINE double square_less(double x) { return __fma_rn(x, x, -1.9); }
INLINE u32 bits_of(float x) { return __float_as_uint(x); }
INLINE u32 bits_of(double x) { return __double2hiint(x) ^ __double2loint(x); }

template <class T, int CHAINS>
struct Chains {
    T x[CHAINS];
    INLINE Chains(const Thread& thread) {
#pragma unroll
        for (int n = 0; n < CHAINS; ++n) x[n] = unit(hash(thread.id * 8 + n)) - 1.0f;
    }
    INLINE u32 digest() {
        u32 sum = 0;
#pragma unroll
        for (int n = 0; n < CHAINS; ++n) sum += bits_of(x[n]);
        return sum;
    }
};

// Up and nearly as far down, so that the sums grow slowly.
template <class T, int CHAINS, int PER_CHAIN>
struct Add : Chains<T, CHAINS> {
    T up, down;
    INLINE Add(const Thread& thread)
        : Chains<T, CHAINS>(thread), up(unit(hash(~thread.id))), down(plus((T)0.0625f, -up)) {}
    INLINE void step() {
#pragma unroll
        for (int n = 0; n < CHAINS * PER_CHAIN; ++n) {
            this->x[n % CHAINS] = plus(this->x[n % CHAINS], n / CHAINS % 2 ? down : up);
        }
    }
};

// A chaotic map: its bits switch as real data's do, and one dropped step changes the result.
template <class T>
struct Fma : Chains<T, 8> {
    INLINE Fma(const Thread& thread) : Chains<T, 8>(thread) {}
    INLINE void step() {
#pragma unroll
        for (int n = 0; n < 64; ++n) this->x[n % 8] = square_less(this->x[n % 8]);
    }
};

enum IntegerWork { SUM, PRODUCT, LOGIC };

template <IntegerWork WORK>
struct Integer {
    u32 x[8], factor;
    INLINE Integer(const Thread& thread) : factor(hash(~thread.id) | 1) {
#pragma unroll
        for (int n = 0; n < 8; ++n) x[n] = hash(thread.id * 8 + n);
    }
    INLINE void step() {
#pragma unroll
        for (int n = 0; n < 64; ++n) {
            const u32 own = x[n % 8], other = x[(n + 4) % 8];
            x[n % 8] = WORK == SUM       ? add_u32(own, other)
                       : WORK == PRODUCT ? own * factor + other
                                         : (own << 5 | own >> 27) ^ other;
        }
    }
    INLINE u32 digest() { return x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7]; }
};

enum Function { SINE, EXP2, RSQRT };

template <Function FUNCTION>
struct Special {
    u32 state;
    float sum;
    INLINE Special(const Thread& thread) : state(hash(thread.id)), sum(0) {}
    INLINE void step() {
#pragma unroll
        for (int n = 0; n < 16; ++n) {
            const float x = unit(state += 0x9E3779B1u);
            sum += FUNCTION == SINE ? fast_sin(x) : FUNCTION == EXP2 ? fast_exp2(x) : fast_rsqrt(x);
        }
    }
    INLINE u32 digest() { return bits_of(sum); }
};

extern __shared__ u32 tile[];

// Each thread has a column of eight words, so there is no bank conflict and no barrier.
template <bool WRITES>
struct Shared {
    volatile u32* column;
    u32 sum;
    INLINE Shared(const Thread& thread) : column(tile + threadIdx.x), sum(0) {
#pragma unroll
        for (u32 n = 0; n < 8; ++n) column[n * blockDim.x] = hash(thread.id * 8 + n);
    }
    INLINE void step() {
#pragma unroll
        for (u32 n = 0; n < 16; ++n) {
            if (WRITES) column[n % 8 * blockDim.x] = sum += 0x9E3779B1u;
            else sum += column[n % 8 * blockDim.x];
        }
    }
    INLINE u32 digest() { return sum + column[0]; }
};

enum Access { READ_L1, READ, WRITE, COPY };

// All threads sweep the whole buffer together, which a cache holds.
struct Ring {
    u32 index, count, mask;
    INLINE Ring(const Thread& thread) : index(thread.id), count(thread.count), mask(thread.mask) {}
    INLINE u32 at(int access) { return (index + access * count) & mask; }
    INLINE void advance() { index += 4 * count; }
};

// Each block sweeps a slice of its own. On a shared ring, one that caught up with another would
// find that one's data in L2.
struct Slice {
    u32 length, first, offset;
    INLINE Slice(const Thread& thread)
        : length((thread.mask + 1) / (4 * thread.count) * (4 * blockDim.x)),
          first(blockIdx.x * length + threadIdx.x), offset(0) {}
    INLINE u32 at(int access) { return first + offset + access * blockDim.x; }
    INLINE void advance() {
        offset += 4 * blockDim.x;
        if (offset == length) offset = 0;
    }
};

// Four accesses of 16 bytes a step. The buffer's size decides which level answers.
template <Access ACCESS, class Sweep>
struct Global {
    const Thread& thread;
    Sweep sweep;
    u32 sum;
    INLINE Global(const Thread& thread) : thread(thread), sweep(thread), sum(0) {}
    INLINE void step() {
        uint4 v[4];
        u32 at[4];
#pragma unroll
        for (int n = 0; n < 4; ++n) {
            at[n] = sweep.at(n);
            const u32 made = at[n] * 0x9E3779B1u;
            v[n] = ACCESS == WRITE     ? make_uint4(made, ~made, made * 3, made * 5)
                   : ACCESS == READ_L1 ? load_through_l1(thread.source + at[n])
                                       : load_past_l1(thread.source + at[n]);
        }
        sweep.advance();
#pragma unroll
        for (int n = 0; n < 4; ++n) {
            if (ACCESS == WRITE || ACCESS == COPY) {
                // So that what an earlier launch left there cannot pass the check.
                v[n].x += thread.loops;
                store_past_l1(thread.target + at[n], v[n]);
            } else {
                sum += v[n].x ^ v[n].y ^ v[n].z ^ v[n].w;
            }
        }
    }
    INLINE u32 digest() { return sum; }
};

extern "C" __global__ void fill(u32* words, u32 count) {
    const u32 threads = gridDim.x * blockDim.x;
    for (u32 n = blockIdx.x * blockDim.x + threadIdx.x; n < count; n += threads) words[n] = hash(n);
}

SUITE_KERNEL(add, Add<float, 1, 16>, Nothing)
SUITE_KERNEL(fp32_add, Add<float, 8, 8>, Nothing)
SUITE_KERNEL(fp32_fma, Fma<float>, Nothing)
SUITE_KERNEL(fp64_add, Add<double, 8, 8>, Nothing)
SUITE_KERNEL(fp64_fma, Fma<double>, Nothing)
SUITE_KERNEL(int_add, Integer<SUM>, Nothing)
SUITE_KERNEL(int_mad, Integer<PRODUCT>, Nothing)
SUITE_KERNEL(int_logic, Integer<LOGIC>, Nothing)
SUITE_KERNEL(sfu_sin, Special<SINE>, Nothing)
SUITE_KERNEL(sfu_exp2, Special<EXP2>, Nothing)
SUITE_KERNEL(sfu_rsqrt, Special<RSQRT>, Nothing)
SUITE_KERNEL(shared_read, Nothing, Shared<false>)
SUITE_KERNEL(shared_write, Nothing, Shared<true>)
SUITE_KERNEL(l1_read, Nothing, Global<READ_L1, Ring>)
SUITE_KERNEL(l2_read, Nothing, Global<READ, Ring>)
SUITE_KERNEL(l2_write, Nothing, Global<WRITE, Ring>)
SUITE_KERNEL(dram_read, Nothing, Global<READ, Slice>)
SUITE_KERNEL(dram_write, Nothing, Global<WRITE, Slice>)
SUITE_KERNEL(dram_copy, Nothing, Global<COPY, Slice>)
SUITE_KERNEL(mix_fp32_shared, Fma<float>, Shared<false>)
SUITE_KERNEL(mix_fp32_l2, Fma<float>, Global<READ, Ring>)
SUITE_KERNEL(mix_fp64_dram, Fma<double>, Global<READ, Slice>)
SUITE_KERNEL(mix_int_dram, Integer<PRODUCT>, Global<COPY, Slice>)
