// Stands in for NI-DAQmx. It has a PCIe card and a simulated USB-6216, whose input N reads N tenths of
// a volt, and whose fifth read overflows. Above 20 kS/s it warns that the inputs do not settle.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    int inputs[16], count, is_running, reads;
    double rate_hz;
} Task;

static const char *last_error = "";

static int32_t fail(int32_t code, const char *text) {
    last_error = text;
    return code;
}

static int32_t give(const char *text, char *buffer, uint32_t size) {
    return size == 0 ? (int32_t)strlen(text) + 1 : snprintf(buffer, size, "%s", text) < 0;
}

int32_t DAQmxGetExtendedErrorInfo(char *buffer, uint32_t size) { return give(last_error, buffer, size); }
int32_t DAQmxGetErrorString(int32_t code, char *buffer, uint32_t size) { return give("Too fast to settle.", buffer, size); }
int32_t DAQmxGetSysDevNames(char *buffer, uint32_t size) { return give("Dev1, Dev2", buffer, size); }

int32_t DAQmxGetDevProductType(const char *device, char *buffer, uint32_t size) {
    if (strcmp(device, "Dev1") && strcmp(device, "Dev2")) return fail(-200220, "Device identifier is invalid.");
    return give(device[3] == '1' ? "PCIe-6321" : "USB-6216", buffer, size);
}

int32_t DAQmxGetDevSerialNum(const char *device, uint32_t *serial) { return *serial = 0; }
int32_t DAQmxGetDevIsSimulated(const char *device, uint32_t *is_simulated) { return !(*is_simulated = 1); }
int32_t DAQmxCreateTask(const char *name, Task **task) { return !(*task = calloc(1, sizeof(Task))); }

int32_t DAQmxCreateAIVoltageChan(Task *task, const char *channel, const char *name, int32_t terminals,
                                 double low_v, double high_v, int32_t unit, const char *scale) {
    if (task->count == 16 || sscanf(channel, "Dev2/ai%d", &task->inputs[task->count++]) != 1)
        return fail(-200170, "Physical channel does not exist.");
    return unit == 10348 && low_v == -high_v && high_v <= 10 ? 0 : fail(-200077, "Value is not supported.");
}

int32_t DAQmxCfgSampClkTiming(Task *task, const char *source, double rate_hz, int32_t edge, int32_t mode,
                              uint64_t scans) {
    task->rate_hz = rate_hz;
    return edge == 10280 && mode == 10123 && scans > 0 ? 0 : fail(-200077, "Value is not supported.");
}

int32_t DAQmxCfgInputBuffer(Task *task, uint32_t scans) { return 0; }
int32_t DAQmxTaskControl(Task *task, int32_t action) { return task->rate_hz > 20e3 ? 200011 : 0; }
int32_t DAQmxGetSampClkRate(Task *task, double *rate_hz) { return !(*rate_hz = task->rate_hz); }
int32_t DAQmxGetAIConvRate(Task *task, double *rate_hz) { return !(*rate_hz = 80e3); }
int32_t DAQmxStartTask(Task *task) { return task->is_running++ ? fail(-200479, "Task is running.") : 0; }
int32_t DAQmxStopTask(Task *task) { return task->is_running = 0; }

int32_t DAQmxClearTask(Task *task) {
    free(task);
    return 0;
}

int32_t DAQmxReadAnalogF64(Task *task, int32_t scans, double timeout_s, uint32_t by_scan, double *volts,
                           uint32_t size, int32_t *read, uint32_t *reserved) {
    *read = 0;
    if (size < (uint32_t)(scans * task->count)) return fail(-200229, "Buffer is too small.");
    if (++task->reads == 5) return fail(-200279, "Samples are no longer available.");
    usleep((useconds_t)(1e6 * scans / task->rate_hz));
    for (int n = 0; n < scans * task->count; n++) volts[n] = 0.1 * task->inputs[by_scan ? n % task->count : n / scans];
    *read = scans;
    return 0;
}
