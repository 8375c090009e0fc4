/* An NVML with one card, which answers from a log in real time. `benches/replay.py` builds it.
 *
 * REPLAY_LOG names a table with a row for each reading: its Unix time in nanoseconds, the instant
 * and the usual power in milliwatts, and the energy counter in millijoules. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, AMPERE = 7, UNSIGNED_INT = 1, POWER_INSTANT = 186 };
enum { MAX_ROWS = 1 << 16 };

typedef struct {
    long long time_ns, instant_mw, usage_mw, energy_mj;
} Row;

typedef struct {
    unsigned id, scope;
    long long time_us, latency_us;
    int type, status;
    unsigned long long value;
} Field;

static Row rows[MAX_ROWS];
static int count;

__attribute__((constructor)) static void read_log(void) {
    FILE *log = fopen(getenv("REPLAY_LOG"), "r");
    for (Row *row = rows; log && count < MAX_ROWS; ++row, ++count) {
        if (fscanf(log, "%lld %lld %lld %lld", &row->time_ns, &row->instant_mw, &row->usage_mw,
                   &row->energy_mj) != 4) {
            break;
        }
    }
}

static long long now_ns(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static const Row *latest(void) {
    int low = 0, high = count;
    for (const long long now = now_ns(); high - low > 1;) {
        const int middle = (low + high) / 2;
        *(rows[middle].time_ns <= now ? &low : &high) = middle;
    }
    return rows + low;
}

static int text(char *to, unsigned size, const char *words) {
    snprintf(to, size, "%s", words);
    return SUCCESS;
}

#define ANSWER(name, type, value) \
    int name(void *card, type *to) { return (void)card, *to = (type)(value), SUCCESS; }

int nvmlInit_v2(void) { return SUCCESS; }
int nvmlInitWithFlags(unsigned flags) { return (void)flags, SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int status) { return (void)status, "not replayed"; }
int nvmlSystemGetDriverVersion(char *to, unsigned size) { return text(to, size, "535.54"); }
int nvmlDeviceGetCount_v2(unsigned *to) { return *to = 1, SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **to) { return *to = rows + index, SUCCESS; }
int nvmlDeviceGetName(void *card, char *to, unsigned size) { return (void)card, text(to, size, "Replay"); }

int nvmlDeviceGetUUID(void *card, char *to, unsigned size) {
    return (void)card, text(to, size, "GPU-00000000-0000-0000-0000-000000000001");
}

int nvmlDeviceGetMemoryInfo(void *card, unsigned long long *to) {
    return (void)card, to[0] = to[1] = 1ULL << 34, to[2] = 0, SUCCESS;
}

int nvmlDeviceGetUtilizationRates(void *card, unsigned *to) { return (void)card, to[0] = to[1] = 0, SUCCESS; }

ANSWER(nvmlDeviceGetArchitecture, unsigned, AMPERE)
ANSWER(nvmlDeviceGetEnforcedPowerLimit, unsigned, 450000)
ANSWER(nvmlDeviceGetComputeMode, unsigned, 0)
ANSWER(nvmlDeviceGetPowerUsage, unsigned, latest()->usage_mw)
ANSWER(nvmlDeviceGetTotalEnergyConsumption, unsigned long long, latest()->energy_mj)

int nvmlDeviceGetFieldValues(void *card, int fields, Field *to) {
    for (Field *field = to; field < to + fields; ++field) {
        field->time_us = now_ns() / 1000;
        field->type = UNSIGNED_INT;
        field->status = field->id == POWER_INSTANT ? SUCCESS : NOT_SUPPORTED;
        field->value = (unsigned long long)latest()->instant_mw;
    }
    return (void)card, SUCCESS;
}
