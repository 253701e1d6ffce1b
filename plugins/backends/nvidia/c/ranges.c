/* Hardware counters for each launch, from CUPTI's range profiler. It is started on the way into a
 * launch, and stopped and read on the way out, so a crash loses nothing that has been counted. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "inject.h"

/* A launch is one range. Room for more shows when other work has got in between. */
enum { MAX_DEVICES = 64, MAX_RANGES = 8 };

/* Its counters serve one context at a time. */
struct device {
    /* Held from the way into a launch to the way out. */
    pthread_mutex_t lock;
    bool is_wanted, has_failed;
    struct schedule schedule;
    void *_Atomic context;
    void *profiler;
    uint8_t *data;
    size_t data_size;
};

static struct device devices[MAX_DEVICES];
static const char *metrics[MAX_METRICS];
static size_t metric_count;
/* Reading counters waits for the context, which would ruin a graph that is being captured. */
static atomic_int captures;
/* How many launches this thread is inside, and the device that counts the outermost. */
static __thread int depth;
static __thread struct device *counting;

static struct outcome initialize_once(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct outcome outcome;
    PARAMS(CUpti_Profiler_Initialize_Params, params);
    pthread_mutex_lock(&lock);
    if (!outcome.where)
        outcome = cupti_call(&cupti, "cuptiProfilerInitialize", &params);
    pthread_mutex_unlock(&lock);
    return outcome;
}

/* The image of available counters lacks those of PCIe, NVLink and C2C, which count for the whole
 * device. CUPTI takes them only without that image. */
static bool counts_links(void)
{
    for (size_t at = 0; at < metric_count; at++)
        if (!strncmp(metrics[at], "pcie", 4) || !strncmp(metrics[at], "nvl", 3) ||
            !strncmp(metrics[at], "c2c", 3))
            return true;
    return false;
}

static struct outcome make_schedule(struct device *device, void *context)
{
    TRY(initialize_once());
    PARAMS(CUpti_Device_GetChipName_Params, chip, .deviceIndex = device - devices);
    TRY(cupti_call(&cupti, "cuptiDeviceGetChipName", &chip));
    /* First its size, then its content. CUPTI may keep the pointer. */
    PARAMS(CUpti_Profiler_GetCounterAvailability_Params, available, .ctx = context);
    TRY(cupti_call(&cupti, "cuptiProfilerGetCounterAvailability", &available));
    if (!(available.pCounterAvailabilityImage = calloc(1, available.counterAvailabilityImageSize)))
        return (struct outcome){NO_MEMORY, "calloc"};
    TRY(cupti_call(&cupti, "cuptiProfilerGetCounterAvailability", &available));
    struct schedule *schedule = &device->schedule;
    const uint8_t *image = counts_links() ? NULL : available.pCounterAvailabilityImage;
    TRY(cupti_open_chip(&cupti, chip.pChipName, image, schedule));
    TRY(cupti_schedule(&cupti, metrics, metric_count, schedule));

    struct batch batch = {0};
    add_line(&batch, 'p', "%zu", schedule->passes);
    send_batch(&batch);
    return SUCCESS;
}

static void release(struct device *device)
{
    PARAMS(CUpti_RangeProfiler_Disable_Params, params, .pRangeProfilerObject = device->profiler);
    if (device->profiler)
        cupti_call(&cupti, "cuptiRangeProfilerDisable", &params);
    free(device->data);
    device->profiler = device->data = NULL, device->context = NULL;
}

static struct outcome clear_data(struct device *device)
{
    PARAMS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, params,
           .pRangeProfilerObject = device->profiler, .counterDataSize = device->data_size,
           .pCounterData = device->data);
    return cupti_call(&cupti, "cuptiRangeProfilerCounterDataImageInitialize", &params);
}

static struct outcome move_to(struct device *device, void *context)
{
    release(device);
    if (!device->schedule.image)
        TRY(make_schedule(device, context));
    PARAMS(CUpti_RangeProfiler_Enable_Params, enable, .ctx = context);
    TRY(cupti_call(&cupti, "cuptiRangeProfilerEnable", &enable));
    device->profiler = enable.pRangeProfilerObject, device->context = context;

    PARAMS(CUpti_RangeProfiler_GetCounterDataSize_Params, size,
           .pRangeProfilerObject = device->profiler, .pMetricNames = metrics,
           .numMetrics = metric_count, .maxNumOfRanges = MAX_RANGES,
           .maxNumRangeTreeNodes = MAX_RANGES);
    TRY(cupti_call(&cupti, "cuptiRangeProfilerGetCounterDataSize", &size));
    if (!(device->data = calloc(1, device->data_size = size.counterDataSize)))
        return (struct outcome){NO_MEMORY, "calloc"};
    TRY(clear_data(device));
    PARAMS(CUpti_RangeProfiler_SetConfig_Params, config, .pRangeProfilerObject = device->profiler,
           .configSize = device->schedule.size, .pConfig = device->schedule.image,
           .counterDataImageSize = device->data_size, .pCounterDataImage = device->data,
           .range = CUPTI_AutoRange, .replayMode = CUPTI_KernelReplay,
           .maxRangesPerPass = MAX_RANGES, .numNestingLevels = 1, .minNestingLevel = 1,
           .targetNestingLevel = 1);
    return cupti_call(&cupti, "cuptiRangeProfilerSetConfig", &config);
}

static struct outcome begin(struct device *device, void *context)
{
    if (device->context != context)
        TRY(move_to(device, context));
    PARAMS(CUpti_RangeProfiler_Start_Params, params, .pRangeProfilerObject = device->profiler);
    return cupti_call(&cupti, "cuptiRangeProfilerStart", &params);
}

/* Values go as their bits, which no locale of the program's can change. */
static struct outcome add_range(struct batch *batch, struct device *device, const char *kernel)
{
    union {
        double values[MAX_METRICS];
        uint64_t bits[MAX_METRICS];
    } result;
    PARAMS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, params,
           .pHostObject = device->schedule.host, .pCounterDataImage = device->data,
           .counterDataImageSize = device->data_size, .ppMetricNames = metrics,
           .numMetrics = metric_count, .pMetricValues = result.values);
    TRY(cupti_call(&cupti, "cuptiProfilerHostEvaluateToGpuValues", &params));
    char text[21 * MAX_METRICS + 1], *end = text;
    for (size_t at = 0; at < metric_count; at++)
        end += sprintf(end, " %" PRIu64, result.bits[at]);
    add_line(batch, 'r', "%d %" PRIu64 "%s", (int)(device - devices), add_name(batch, kernel), text);
    return SUCCESS;
}

static struct outcome end(struct batch *batch, struct device *device,
                          const struct CUpti_CallbackData *call)
{
    PARAMS(CUpti_RangeProfiler_Stop_Params, stop, .pRangeProfilerObject = device->profiler);
    TRY(cupti_call(&cupti, "cuptiRangeProfilerStop", &stop));
    PARAMS(CUpti_RangeProfiler_DecodeData_Params, decode, .pRangeProfilerObject = device->profiler);
    TRY(cupti_call(&cupti, "cuptiRangeProfilerDecodeData", &decode));
    PARAMS(CUpti_RangeProfiler_GetCounterDataInfo_Params, info, .pCounterDataImage = device->data,
           .counterDataImageSize = device->data_size);
    TRY(cupti_call(&cupti, "cuptiRangeProfilerGetCounterDataInfo", &info));

    bool has_run = *(const int *)call->functionReturnValue == 0;
    if (has_run && (decode.numOfRangeDropped || info.numTotalRanges != 1))
        add_line(batch, 'x', "1");
    else if (has_run)
        TRY(add_range(batch, device, call->symbolName));
    return clear_data(device);
}

static void give_up(struct device *device, struct outcome outcome)
{
    report_failure(device - devices, outcome);
    device->has_failed = true;
    release(device);
}

static void report_uncounted(char tag)
{
    struct batch batch = {0};
    add_line(&batch, tag, "1");
    send_batch(&batch);
}

static struct device *wanted_device(void *context)
{
    int number = device_of(context);
    return number >= 0 && number < MAX_DEVICES && devices[number].is_wanted ? &devices[number] : NULL;
}

static void enter_launch(const struct CUpti_CallbackData *call)
{
    struct device *device = wanted_device(call->context);
    if (!device) {
        if (device_of(call->context) < 0)
            report_uncounted('x');
        return;
    }
    pthread_mutex_lock(&device->lock);
    if (captures > 0) {
        report_uncounted('g');
    } else if (!device->has_failed) {
        struct outcome outcome = begin(device, call->context);
        if (!outcome.code) {
            counting = device;
            return;
        }
        give_up(device, outcome);
    }
    pthread_mutex_unlock(&device->lock);
}

static void leave_launch(const struct CUpti_CallbackData *call)
{
    struct batch batch = {0};
    struct outcome outcome = end(&batch, counting, call);
    send_batch(&batch);
    if (outcome.code)
        give_up(counting, outcome);
    pthread_mutex_unlock(&counting->lock);
    counting = NULL;
}

static void begin_capture(void)
{
    captures++;
    /* Other threads' launches must be over before it starts. */
    for (struct device *device = devices; device < devices + MAX_DEVICES; device++)
        if (device != counting) {
            pthread_mutex_lock(&device->lock);
            pthread_mutex_unlock(&device->lock);
        }
}

void ranges_driver_call(uint32_t id, const struct CUpti_CallbackData *call)
{
    bool enters = call->callbackSite == CUPTI_API_ENTER;
    int result = enters ? 0 : *(const int *)call->functionReturnValue;
    switch (id) {
    case DRIVER(cuGraphLaunch):
    case DRIVER(cuGraphLaunch_ptsz):
        if (enters && wanted_device(call->context))
            report_uncounted('g');
        break;
    case DRIVER(cuLaunchCooperativeKernelMultiDevice):
        if (enters)
            report_uncounted('x');
        break;
    case DRIVER(cuStreamBeginCapture):
    case DRIVER(cuStreamBeginCapture_ptsz):
    case DRIVER(cuStreamBeginCapture_v2):
    case DRIVER(cuStreamBeginCapture_v2_ptsz):
    case DRIVER(cuStreamBeginCaptureToGraph):
    case DRIVER(cuStreamBeginCaptureToGraph_ptsz):
        if (enters)
            begin_capture();
        else if (result)
            captures--;
        break;
    case DRIVER(cuStreamEndCapture):
    case DRIVER(cuStreamEndCapture_ptsz):
        /* After any other error it may go on, and counting too little is the smaller harm. */
        if (!enters && captures > 0 &&
            (!result || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
             result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED))
            captures--;
        break;
    default:
        if (enters && depth++ == 0)
            enter_launch(call);
        else if (!enters && depth > 0 && --depth == 0 && counting)
            leave_launch(call);
    }
}

void ranges_context_ends(void *context)
{
    for (struct device *device = devices; device < devices + MAX_DEVICES; device++)
        if (device->context == context && device != counting) {
            pthread_mutex_lock(&device->lock);
            if (device->context == context)
                release(device);
            pthread_mutex_unlock(&device->lock);
        }
}

void ranges_end(void)
{
    for (struct device *device = devices; device < devices + MAX_DEVICES; device++) {
        pthread_mutex_lock(&device->lock);
        device->has_failed = true;
        release(device);
        pthread_mutex_unlock(&device->lock);
    }
}

struct outcome ranges_start(char *metric_list, char *device_list)
{
    if (!dlsym(cupti.handle, "cuptiRangeProfilerEnable"))
        return (struct outcome){NO_FUNCTION, "cuptiRangeProfilerEnable"};
    cupti_open_neighbours(&cupti);
    metric_count = cupti_split_metrics(metric_list, metrics);
    for (size_t number = 0; number < MAX_DEVICES; number++) {
        pthread_mutex_init(&devices[number].lock, NULL);
        devices[number].is_wanted = !*device_list;
    }
    while (device_list && *device_list) {
        unsigned long number = strtoul(strsep(&device_list, ","), NULL, 10);
        if (number < MAX_DEVICES)
            devices[number].is_wanted = true;
    }
    TRY(LISTEN_TO(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING));
    return LISTEN_TO(CUPTI_CB_DOMAIN_DRIVER_API, DRIVER(cuLaunchKernel), DRIVER(cuLaunchKernel_ptsz),
                     DRIVER(cuLaunchKernelEx), DRIVER(cuLaunchKernelEx_ptsz),
                     DRIVER(cuLaunchCooperativeKernel), DRIVER(cuLaunchCooperativeKernel_ptsz),
                     DRIVER(cuLaunchCooperativeKernelMultiDevice), DRIVER(cuGraphLaunch),
                     DRIVER(cuGraphLaunch_ptsz), DRIVER(cuStreamBeginCapture),
                     DRIVER(cuStreamBeginCapture_ptsz), DRIVER(cuStreamBeginCapture_v2),
                     DRIVER(cuStreamBeginCapture_v2_ptsz), DRIVER(cuStreamBeginCaptureToGraph),
                     DRIVER(cuStreamBeginCaptureToGraph_ptsz), DRIVER(cuStreamEndCapture),
                     DRIVER(cuStreamEndCapture_ptsz));
}
