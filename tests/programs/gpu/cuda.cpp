// A stand-in for CUDA's driver and for the part of CUPTI that needs a GPU, built against NVIDIA's
// headers. It aborts on a call that NVIDIA's manual forbids at that point, or with a wrong size.
// What needs no GPU goes on to the real CUPTI, in the directory REAL.
//   $FAIL     "function code [calls]": it fails with that code, after so many good calls
//   $VERSION  CUPTI's version
// A kernel of size n takes n microseconds, and its mth metric is n times m.
#include <cupti.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <atomic>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <pthread.h>
#include <string>
#include <time.h>

#include "cuda_stand_in.h"

struct CUctx_st {
    int device;
};
struct CUpti_RangeProfiler_Object {
    CUcontext context;
    uint64_t *data, pending;
    bool is_started;
};

static CUpti_CallbackFunc subscriber;
static bool listens[CUPTI_CB_DOMAIN_SIZE][1024], records[CUPTI_ACTIVITY_KIND_COUNT], is_capturing;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static pthread_mutex_t buffer_lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer;
static size_t buffer_size, buffer_used, dropped;
static CUpti_RangeProfiler_Object *profilers[8];
static bool profiler_is_ready, has_availability;
static std::atomic<uint32_t> calls;
static thread_local uint32_t correlation;
thread_local unsigned long next_start;

static int failure(const char *function)
{
    static int calls_so_far;
    char name[100];
    int code, good = 0;
    const char *wish = getenv("FAIL");
    bool is_meant = wish && sscanf(wish, "%99s %d %d", name, &code, &good) >= 2 && !strcmp(name, function);
    return is_meant && calls_so_far++ >= good ? code : 0;
}

#define MAY_FAIL if (int code = failure(__func__)) return (CUptiResult)code
#define DEFINE(function, Params, ...)                                                              \
    CUptiResult function(Params *p)                                                                \
    {                                                                                              \
        assert(p->structSize == Params##_STRUCT_SIZE && !p->pPriv);                                \
        MAY_FAIL;                                                                                  \
        __VA_ARGS__;                                                                               \
        return CUPTI_SUCCESS;                                                                      \
    }

static void *real(const char *function)
{
    static void *host = dlopen(REAL "/libnvperf_host.so", RTLD_LAZY);
    static void *cupti = dlopen(REAL "/libcupti.so.13", RTLD_LAZY | RTLD_DEEPBIND);
    assert(host && cupti);
    return dlsym(cupti, function);
}

#define PASS_ON(name, ...)                                                                         \
    DEFINE(cuptiProfilerHost##name, CUpti_Profiler_Host_##name##_Params, __VA_ARGS__;              \
           return ((CUptiResult(*)(void *))real(__func__))(p))
PASS_ON(Initialize, has_availability = p->pCounterAvailabilityImage; p->pCounterAvailabilityImage = nullptr)
PASS_ON(Deinitialize)
PASS_ON(GetSupportedChips)
PASS_ON(GetBaseMetrics)
PASS_ON(GetMetricProperties)
PASS_ON(ConfigAddMetrics, if (has_availability && !strncmp(p->ppMetricNames[0], "pcie__", 6))
                              return CUPTI_ERROR_INVALID_PARAMETER)
PASS_ON(GetConfigImageSize)
PASS_ON(GetConfigImage)
PASS_ON(GetNumOfPasses)

CUptiResult cuptiGetResultString(CUptiResult code, const char **text)
{
    return ((decltype(&cuptiGetResultString))real(__func__))(code, text);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = getenv("VERSION") ? atoi(getenv("VERSION")) : CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *)
{
    MAY_FAIL;
    if (subscriber)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback, *handle = (CUpti_SubscriberHandle)&subscriber;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
    assert(handle == (CUpti_SubscriberHandle)&subscriber);
    subscriber = nullptr;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    assert(handle == (CUpti_SubscriberHandle)&subscriber);
    listens[domain][id] = on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain)
{
    assert(handle == (CUpti_SubscriberHandle)&subscriber);
    memset(listens[domain], on, sizeof listens[domain]);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device)
{
    *device = context->device;
    return CUPTI_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    snprintf(text, size, "0000:%XA:00.0", visible ? visible[2 * device] - '0' : device);
    return CUDA_SUCCESS;
}

// Activity records.

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete)
{
    // The new owner would be handed a buffer that is not its own.
    assert(!buffer);
    request_buffer = request, complete_buffer = complete;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    MAY_FAIL;
    assert(request_buffer);
    records[kind] = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    records[kind] = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t *count)
{
    *count = dropped, dropped = 0;
    return CUPTI_SUCCESS;
}

// The real one walks the buffer, so the records must be as long as it thinks.
CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t valid, CUpti_Activity **record)
{
    return ((decltype(&cuptiActivityGetNextRecord))real(__func__))(start, valid, record);
}

static void hand_over()
{
    if (buffer)
        complete_buffer(nullptr, 0, buffer, buffer_size, buffer_used);
    buffer = nullptr, buffer_size = buffer_used = 0;
}

CUptiResult cuptiActivityFlushAll(uint32_t)
{
    pthread_mutex_lock(&buffer_lock);
    hand_over();
    pthread_mutex_unlock(&buffer_lock);
    return CUPTI_SUCCESS;
}

// The lock is held.
static void append(const void *record, size_t bytes)
{
    if (buffer_used + bytes > buffer_size) {
        size_t most;
        hand_over();
        request_buffer(&buffer, &buffer_size, &most);
        assert((uintptr_t)buffer % ACTIVITY_RECORD_ALIGNMENT == 0);
    }
    memcpy(buffer + buffer_used, record, bytes);
    buffer_used += bytes;
}

template <class Record>
static void add_record(Record record, CUpti_ActivityKind kind, CUcontext context, uint64_t size)
{
    static uint64_t busy_until;
    if (!records[kind])
        return;
    timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    pthread_mutex_lock(&buffer_lock);
    uint64_t start = now.tv_sec * 1000000000ull + now.tv_nsec;
    record.kind = kind, record.deviceId = context->device, record.streamId = 7;
    record.correlationId = correlation;
    // One of size 0 has not finished.
    if (size) {
        record.start = next_start ? next_start : start > busy_until ? start : busy_until;
        record.end = busy_until = record.start + 1000 * size;
    }
    append(&record, sizeof record);
    pthread_mutex_unlock(&buffer_lock);
}

// The range profiler. Its counter data are the number of ranges, and the first one's size.

#define OBJECT (p->pRangeProfilerObject)
DEFINE(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params, profiler_is_ready = true)
DEFINE(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params, assert(profiler_is_ready); p->pChipName = "GH100")
DEFINE(cuptiProfilerGetCounterAvailability, CUpti_Profiler_GetCounterAvailability_Params,
       if (p->pCounterAvailabilityImage) memset(p->pCounterAvailabilityImage, 1, 64);
       p->counterAvailabilityImageSize = 64)
DEFINE(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params,
       assert(profiler_is_ready && !profilers[p->ctx->device]);
       OBJECT = profilers[p->ctx->device] = new CUpti_RangeProfiler_Object{p->ctx})
DEFINE(cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable_Params,
       profilers[OBJECT->context->device] = nullptr; delete OBJECT)
DEFINE(cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize_Params,
       assert(OBJECT && p->numMetrics && p->maxNumRangeTreeNodes >= p->maxNumOfRanges);
       p->counterDataSize = 16)
DEFINE(cuptiRangeProfilerCounterDataImageInitialize, CUpti_RangeProfiler_CounterDataImage_Initialize_Params,
       assert(OBJECT && p->counterDataSize == 16); memset(p->pCounterData, 0, 16))
DEFINE(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params,
       assert(p->range == CUPTI_AutoRange && p->replayMode == CUPTI_KernelReplay);
       assert(p->pConfig && p->configSize && p->numNestingLevels == 1 && p->minNestingLevel == 1);
       OBJECT->data = (uint64_t *)p->pCounterDataImage)
DEFINE(cuptiRangeProfilerStart, CUpti_RangeProfiler_Start_Params,
       assert(OBJECT->data && !OBJECT->is_started && !is_capturing); OBJECT->is_started = true)
DEFINE(cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params,
       assert(OBJECT->is_started); OBJECT->is_started = false; p->isAllPassSubmitted = 1)
DEFINE(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params,
       assert(!OBJECT->is_started && !is_capturing);
       if (OBJECT->pending && OBJECT->data[0]++ == 0) OBJECT->data[1] = OBJECT->pending;
       OBJECT->pending = 0)
DEFINE(cuptiRangeProfilerGetCounterDataInfo, CUpti_RangeProfiler_GetCounterDataInfo_Params,
       p->numTotalRanges = *(const uint64_t *)p->pCounterDataImage)
DEFINE(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params,
       assert(p->pHostObject && p->rangeIndex == 0);
       for (size_t at = 0; at < p->numMetrics; at++)
           p->pMetricValues[at] = ((const uint64_t *)p->pCounterDataImage)[1] * (at + 1.0))

// The driver.

static void tell(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    if (subscriber && listens[domain][id])
        subscriber(nullptr, domain, id, data);
}

template <class Work> static void driver_call(CUpti_CallbackId id, CUcontext context, const char *symbol, Work work)
{
    CUresult result = CUDA_SUCCESS;
    CUpti_CallbackData call{};
    call.correlationId = correlation = ++calls;
    call.functionReturnValue = &result, call.symbolName = symbol, call.context = context;
    tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
    work(result);
    call.callbackSite = CUPTI_API_EXIT;
    tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
}
#define DRIVER_CALL(function, symbol, ...)                                                         \
    driver_call(CUPTI_DRIVER_TRACE_CBID_##function, context, symbol, [&](CUresult &result) { __VA_ARGS__; })

void start_cuda(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    if (void *library = path ? dlopen(path, RTLD_NOW) : nullptr)
        assert(((int (*)(void))dlsym(library, "InitializeInjection"))() == 1);
}

CUcontext create_context(int device)
{
    CUpti_ResourceData data{new CUctx_st{device}};
    tell(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, &data);
    return data.context;
}

void destroy_context(CUcontext context)
{
    CUpti_ResourceData data{context};
    DRIVER_CALL(cuCtxDestroy_v2, nullptr,
                tell(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, &data));
    assert(!profilers[context->device] || profilers[context->device]->context != context);
}

static void run_kernel(CUcontext context, const char *name, long size)
{
    CUpti_ActivityKernel10 record{};
    record.name = name;
    add_record(record, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, context, size);
    CUpti_RangeProfiler_Object *profiler = profilers[context->device];
    if (profiler && profiler->is_started && profiler->context == context)
        profiler->pending = size;
}

void launch(CUcontext context, const char *name, long size)
{
    DRIVER_CALL(cuLaunchKernel, name, if (size < 0) result = CUDA_ERROR_INVALID_VALUE;
                else if (!is_capturing) run_kernel(context, name, size));
}

void launch_in_graph(CUcontext context, const char *name, long size)
{
    DRIVER_CALL(cuStreamBeginCapture_v2, nullptr, is_capturing = true);
    launch(context, name, size);
    DRIVER_CALL(cuStreamEndCapture, nullptr, is_capturing = false);
    DRIVER_CALL(cuGraphLaunch, nullptr, run_kernel(context, name, size));
}

void copy(CUcontext context, char direction, long bytes)
{
    CUpti_ActivityMemcpy6 own{};
    CUpti_ActivityMemcpyPtoP4 peer{};
    own.copyKind = direction == 'i' ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
    own.bytes = peer.bytes = bytes, peer.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
    DRIVER_CALL(cuMemcpyAsync, nullptr,
                direction == 'p' ? add_record(peer, CUPTI_ACTIVITY_KIND_MEMCPY2, context, 50)
                                 : add_record(own, CUPTI_ACTIVITY_KIND_MEMCPY, context, 50));
}

void drop_records(long count) { dropped = count; }

void replay(CUcontext context, const char *path)
{
    FILE *file = fopen(path, "r");
    char *line = nullptr;
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        CUpti_CallbackData call{};
        CUpti_CallbackId id;
        call.context = context, call.callbackSite = *line == '>' ? CUPTI_API_ENTER : CUPTI_API_EXIT;
        if (*line != 'r') {
            assert(sscanf(line + 1, "%*d %*u %u %u", &id, &call.correlationId) == 2);
            tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
            continue;
        }
        char *digits = strtok(line + 1, " "), *name = strdup(strtok(nullptr, "\n"));
        std::string bytes(strlen(digits) / 2, 0);
        for (size_t at = 0; at < bytes.size(); at++)
            bytes[at] = std::stoi(std::string(digits + 2 * at, 2), nullptr, 16);
        auto record = (CUpti_ActivityKernel10 *)bytes.data();
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            record->name = name;
        pthread_mutex_lock(&buffer_lock);
        if (records[record->kind])
            append(record, bytes.size());
        pthread_mutex_unlock(&buffer_lock);
    }
}
