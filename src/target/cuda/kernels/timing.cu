// Timestamps and markers. `report` is the host's memory, mapped into the device's.
#include "primitives.cuh"

// Waits `lead_ns`, in which the host queues what follows, and then notes the time.
extern "C" __global__ void stamp(u64* report, u64* kept, u64 lead_ns) {
    const u64 from = now_ns();
    u64 time = from;
    while (time - from < lead_ns) time = now_ns();
    *kept = time;
    *report = time;
}

// The timer's step: about a microsecond before Hopper.
extern "C" __global__ void timer_step(u64* report) {
    u64 least = ~0ull, last = now_ns();
    for (int changes = 0; changes < 16;) {
        const u64 time = now_ns();
        if (time != last) {
            least = min(least, time - last);
            last = time;
            ++changes;
        }
    }
    *report = least;
}

// The low chip of the paper's marker. It ends at a planned time, so errors do not add up.
extern "C" __global__ void wait_until(const u64* start, u64 offset_ns) {
    const u64 end = *start + offset_ns;
    while (now_ns() < end) {}
}

struct Pattern {
    u32 chips;
    u32 bits[32];
};

// Plays a pattern from `from_ns` to `until_ns` after its start, with one block on each SM. In a high
// chip every thread multiplies; in a low one a warp per block watches the timer, and the others sleep
// at the barrier.
//
// The first block to arrive fixes the start in `starts[slot]`, for the pattern's later launches
// too; the other slot is cleared for the next pattern. `report[0]` gets the start, and
// `report[1 + block]` that block's latest edge.
extern "C" __global__ void __launch_bounds__(512)
marker(const Pattern pattern, u64 chip_ns, u64 lead_ns, u64* starts, u32 slot, u64* report,
       u64 from_ns, u64 until_ns) {
    __shared__ u64 start;
    __shared__ u32 bits[32];
    const bool watches = threadIdx.x == 0;
    if (watches) {
#pragma unroll
        for (int word = 0; word < 32; ++word) bits[word] = pattern.bits[word];
        const u64 proposed = now_ns() + lead_ns;
        const u64 earlier = atomicCAS(starts + slot, 0ull, proposed);
        start = earlier ? earlier : proposed;
        starts[1 - slot] = 0;
    }
    __syncthreads();

    float x[8];
#pragma unroll
    for (int chain = 0; chain < 8; ++chain) x[chain] = (threadIdx.x * 8 + chain) / 4096.0f;
    u64 latest_ns = 0;
    bool high = false;
    for (u32 chip = 0; chip <= pattern.chips; ++chip) {
        const bool is_end = chip == pattern.chips;
        const bool next = !is_end && (bits[chip / 32] >> (chip % 32) & 1);
        if (next == high && !is_end) continue;
        const u64 edge_ns = chip * chip_ns;
        if (edge_ns < from_ns) {
            high = next;
            continue;
        }
        const u64 edge = start + min(edge_ns, until_ns);
        while ((high || threadIdx.x < 32) && now_ns() < edge) {
            if (!high) continue;
            // This map is chaotic, so the operands' bits switch as real data's do.
#pragma unroll
            for (int n = 0; n < 128; ++n) x[n % 8] = __fmaf_rn(x[n % 8], x[n % 8], -1.9f);
        }
        __syncthreads();
        if (edge_ns >= until_ns) break;
        if (watches) latest_ns = max(latest_ns, now_ns() - edge);
        high = next;
    }
    float sum = 0;
#pragma unroll
    for (int chain = 0; chain < 8; ++chain) sum += x[chain];
    // The sum never gets this large, but the compiler cannot know, and must keep the work.
    if (watches || sum > 100.0f) {
        report[0] = start;
        report[1 + blockIdx.x] = from_ns ? max(latest_ns, report[1 + blockIdx.x]) : latest_ns;
    }
}
