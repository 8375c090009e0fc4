// Single instructions that CUDA C++ has no word for, or that the compiler might merge or move.
#ifndef WATTBENCH_PRIMITIVES
#define WATTBENCH_PRIMITIVES

typedef unsigned int u32;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

// The GPU's own timer, which all its SMs share.
INLINE u64 now_ns() {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

INLINE u32 add_u32(u32 a, u32 b) {
    u32 sum;
    asm volatile("add.u32 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    return sum;
}

#define SPECIAL(name, instruction)                                  \
    INLINE float name(float x) {                                    \
        float y;                                                    \
        asm volatile(instruction " %0, %1;" : "=f"(y) : "f"(x));    \
        return y;                                                   \
    }
SPECIAL(fast_sin, "sin.approx.ftz.f32")
SPECIAL(fast_exp2, "ex2.approx.ftz.f32")
SPECIAL(fast_rsqrt, "rsqrt.approx.ftz.f32")

#define LOAD(name, instruction)                                     \
    INLINE uint4 name(const uint4* address) {                       \
        uint4 v;                                                    \
        asm volatile(instruction " {%0, %1, %2, %3}, [%4];"         \
                     : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)   \
                     : "l"(__cvta_generic_to_global(address)));     \
        return v;                                                   \
    }
LOAD(load_through_l1, "ld.global.ca.v4.u32")
LOAD(load_past_l1, "ld.global.cg.v4.u32")

INLINE void store_past_l1(uint4* address, uint4 v) {
    asm volatile("st.global.cg.v4.u32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(__cvta_generic_to_global(address)), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}

INLINE u32 half_bits(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

// A warp's matrix products. Each adds to `d`, and ignores the registers that its shape lacks.
INLINE void mma_fp16(float* d, const u32* a, const u32* b) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(a[0]), "r"(a[1]), "r"(b[0]));
}

INLINE void mma_int8(int* d, const u32* a, const u32* b) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(d[0]), "+r"(d[1])
                 : "r"(a[0]), "r"(b[0]));
}

#define WIDE_MMA(name, Sum, sum, shape_and_types)                                          \
    INLINE void name(Sum* d, const u32* a, const u32* b) {                                 \
        asm volatile("mma.sync.aligned." shape_and_types                                   \
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
                     : sum(d[0]), sum(d[1]), sum(d[2]), sum(d[3])                          \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));  \
    }
WIDE_MMA(mma_bf16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
WIDE_MMA(mma_tf32, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
WIDE_MMA(mma_wide_int8, int, "+r", "m16n8k32.row.col.s32.s8.s8.s32")

#endif
