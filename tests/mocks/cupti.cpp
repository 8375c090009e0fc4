// A mock of CUPTI. It is compiled against NVIDIA's headers for CUDA 12 and for 13, so it reads
// and writes every structure as they lay it out.
#include <dlfcn.h>

#include <mutex>
#include <vector>

#include "card.h"
#pragma GCC visibility push(default)
#include <cupti_activity.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#pragma GCC visibility pop

#if CUDA_VERSION >= 13000
using Kernel = CUpti_ActivityKernel13;
#else
using Kernel = CUpti_ActivityKernel9;
#endif

EXPORT void (*mock_on_kernel)(const char* name, int64_t start_ns, int64_t end_ns);

struct CUpti_Profiler_Host_Object { size_t metrics; };
struct CUpti_PmSampling_Object { int64_t interval_ns, next_ns; bool is_full; };

namespace {
// The card samples two metrics at a time, on a time axis of its own.
constexpr size_t METRICS_PER_PASS = 2;
constexpr int64_t EPOCH_NS = 77000000000;
struct Image { size_t room, samples; int64_t first_ns, interval_ns; };

CUpti_BuffersCallbackRequestFunc request_buffer;
CUpti_BuffersCallbackCompleteFunc complete_buffer;
auto& kernels = *new std::vector<Kernel>;
auto& kernels_lock = *new std::mutex;
}  // namespace

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
    request_buffer = request, complete_buffer = complete;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    mock_on_kernel = [](const char* name, int64_t start_ns, int64_t end_ns) {
        static const int64_t offset_ns = time_ns(CLOCK_REALTIME) - time_ns();
        const std::lock_guard held(kernels_lock);
        Kernel& kernel = kernels.emplace_back();
        memset(&kernel, 0x55, sizeof kernel);
        kernel.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
        kernel.start = start_ns + offset_ns, kernel.end = end_ns + offset_ns;
        kernel.deviceId = 0, kernel.name = strdup(name);
    };
    return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind) { return CUPTI_SUCCESS; }

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    const std::lock_guard held(kernels_lock);
    // As in CUPTI, a buffer with a kernel that still runs is given only by force.
    if (!flag && !kernels.empty() && (int64_t)kernels.back().end > time_ns(CLOCK_REALTIME)) return CUPTI_SUCCESS;
    for (size_t done = 0; done < kernels.size();) {
        uint8_t* buffer;
        size_t size, most;
        request_buffer(&buffer, &size, &most);
        const size_t count = std::min(kernels.size() - done, size / sizeof(Kernel));
        memcpy(buffer, &kernels[done], count * sizeof(Kernel));
        complete_buffer(nullptr, 0, buffer, size, count * sizeof(Kernel));
        done += count;
    }
    kernels.clear();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
    uint8_t* next = *record ? (uint8_t*)*record + sizeof(Kernel) : buffer;
    *record = (CUpti_Activity*)next;
    if (has_quirk("cupti-loses") && next == buffer + 100 * sizeof(Kernel)) return CUPTI_ERROR_INVALID_KIND;
    return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) { return *dropped = 0, CUPTI_SUCCESS; }
CUptiResult cuptiGetTimestamp(uint64_t* now_ns) { return *now_ns = time_ns(CLOCK_REALTIME), CUPTI_SUCCESS; }

// CUDA 13 lengthens a structure, and takes the shorter one by its size.
#define CALL(function, Parameters, ...)                                                           \
    CUptiResult function(Parameters* p) {                                                         \
        const size_t size = Parameters##_STRUCT_SIZE;                                             \
        if (p->pPriv || p->structSize > size || (p->structSize < size && CUDA_VERSION < 13000)) { \
            return CUPTI_ERROR_INVALID_PARAMETER;                                                 \
        }                                                                                         \
        __VA_ARGS__;                                                                              \
        return CUPTI_SUCCESS;                                                                     \
    }

CALL(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params, if (has_quirk("no-permission")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES)
CALL(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params, p->pChipName = "GH100")
CALL(cuptiPmSamplingGetCounterAvailability, CUpti_PmSampling_GetCounterAvailability_Params, p->counterAvailabilityImageSize = 8)
CALL(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params,
     if (has_quirk("needs-nvperf") && !dlopen("libnvperf_host.so", RTLD_LAZY)) return CUPTI_ERROR_NOT_INITIALIZED;
     if (p->profilerType != CUPTI_PROFILER_TYPE_PM_SAMPLING || strcmp(p->pChipName, "GH100")) return CUPTI_ERROR_INVALID_PARAMETER;
     p->pHostObject = new CUpti_Profiler_Host_Object{})
CALL(cuptiProfilerHostDeinitialize, CUpti_Profiler_Host_Deinitialize_Params, delete p->pHostObject)
CALL(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params,
     p->pHostObject->metrics = p->numMetrics;
     if (!strstr(p->ppMetricNames[p->numMetrics - 1], "__")) return CUPTI_ERROR_INVALID_METRIC_NAME)
CALL(cuptiProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize_Params, p->configImageSize = 1)
CALL(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params, *p->pConfigImage = p->pHostObject->metrics)
CALL(cuptiProfilerHostGetNumOfPasses, CUpti_Profiler_Host_GetNumOfPasses_Params, p->numOfPasses = (*p->pConfigImage + 1) / METRICS_PER_PASS)
CALL(cuptiPmSamplingEnable, CUpti_PmSampling_Enable_Params, p->pPmSamplingObject = new CUpti_PmSampling_Object{})
CALL(cuptiPmSamplingDisable, CUpti_PmSampling_Disable_Params, delete p->pPmSamplingObject)
CALL(cuptiPmSamplingSetConfig, CUpti_PmSampling_SetConfig_Params,
     if (p->triggerMode != CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL || *p->pConfig > METRICS_PER_PASS) return CUPTI_ERROR_INVALID_PARAMETER;
     p->pPmSamplingObject->interval_ns = p->samplingInterval)
CALL(cuptiPmSamplingStart, CUpti_PmSampling_Start_Params, p->pPmSamplingObject->next_ns = time_ns())
CALL(cuptiPmSamplingStop, CUpti_PmSampling_Stop_Params)
CALL(cuptiPmSamplingGetCounterDataSize, CUpti_PmSampling_GetCounterDataSize_Params, p->counterDataSize = sizeof(Image) + p->maxSamples)
// Room for a few samples only, so that an image fills.
CALL(cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize_Params, *(Image*)p->pCounterData = {3})
CALL(cuptiPmSamplingDecodeData, CUpti_PmSampling_DecodeData_Params,
     auto& [interval_ns, next_ns, is_full] = *p->pPmSamplingObject;
     static int calls;
     is_full |= ++calls == 2 && has_quirk("cupti-loses");
     if ((p->overflow = is_full)) return CUPTI_ERROR_OUT_OF_MEMORY;
     Image& image = *(Image*)p->pCounterDataImage;
     image = {image.room, std::min<size_t>(image.room, (time_ns() - next_ns) / interval_ns), next_ns, interval_ns};
     next_ns += image.samples * interval_ns;
     p->decodeStopReason = image.samples == image.room ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                                                       : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS)
CALL(cuptiPmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo_Params, p->numCompletedSamples = ((Image*)p->pCounterDataImage)->samples)
CALL(cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo_Params,
     const Image& image = *(Image*)p->pCounterDataImage;
     p->startTimestamp = EPOCH_NS + image.first_ns + p->sampleIndex * image.interval_ns;
     p->endTimestamp = p->startTimestamp + image.interval_ns)
// Every metric counts the millijoules above idle.
CALL(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params,
     const Image& image = *(Image*)p->pCounterDataImage;
     const int64_t from_ns = image.first_ns + p->rangeIndex * image.interval_ns;
     for (size_t n = 0; n < p->numMetrics; ++n) {
         p->pMetricValues[n] = 1e3 * (card().joules_above_idle(from_ns + image.interval_ns) - card().joules_above_idle(from_ns));
     })
