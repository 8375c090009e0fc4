// A user's program on the mock card: one long kernel, many brief ones, and then a ready state.
#include <cuda.h>

#include "card.h"
#include "wattbench.h"

static void launch(const char* name, int microseconds) {
    CUfunction function;
    void* arguments[] = {&microseconds};
    cuModuleGetFunction(&function, nullptr, name);
    cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
}

int main() {
    cuInit(0);
    long long start_ns = wattbench_begin();
    launch("_Z9spin_longIfEvi", 600000);
    cuCtxSynchronize();
    wattbench_end(start_ns, "first\nphase");
    wattbench_end(wattbench_begin() - 1000000, "blink");
    for (int n = 0; n < 400; ++n) launch(n % 4 ? "spin_a" : "spin_b", 1000);
    cuCtxSynchronize();
    card().draw(time_ns(), time_ns() + 300000000, READY_W);
    if (has_quirk("waits-to-be-killed")) pause();
}
