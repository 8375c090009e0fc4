// The suite's kernels that need compute capability 8.0.
#include "suite.cuh"

struct Bf16 {
    typedef float Sum;
    static const u32 PER_REGISTER = 2;
    static INLINE u32 bits(int element) { return __float_as_uint(element) >> 16; }
    static INLINE void multiply(Sum* d, const u32* a, const u32* b) { mma_bf16(d, a, b); }
};

struct Tf32 {
    typedef float Sum;
    static const u32 PER_REGISTER = 1;
    static INLINE u32 bits(int element) { return __float_as_uint(element); }
    static INLINE void multiply(Sum* d, const u32* a, const u32* b) { mma_tf32(d, a, b); }
};

// Blackwell lacks Turing's 8 x 8 x 16, and would pad it to twice the size. Four of these are as many
// operations as sixteen of those.
struct WideInt8 {
    typedef int Sum;
    static const u32 PER_REGISTER = 4;
    static INLINE u32 bits(int element) { return element & 0xFF; }
    static INLINE void multiply(Sum* d, const u32* a, const u32* b) { mma_wide_int8(d, a, b); }
};

SUITE_KERNEL(tensor_int8, Tensor<WideInt8, 4>, Nothing)
SUITE_KERNEL(tensor_bf16, Tensor<Bf16>, Nothing)
SUITE_KERNEL(tensor_tf32, Tensor<Tf32>, Nothing)
