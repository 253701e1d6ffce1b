#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* CUDA 12.0, and the last of 13. Other versions may lay out their records differently. */
enum { OLDEST_VERSION = 18, NEWEST_VERSION = 139999 };

void cupti_open_neighbours(const struct cupti *cupti)
{
    static const char *const names[] = {"libnvperf_host.so", "libnvperf_target.so"};
    char directory[PATH_MAX], path[PATH_MAX + 32];
    if (dlinfo(cupti->handle, RTLD_DI_ORIGIN, directory) != 0)
        return;
    for (size_t at = 0; at < sizeof names / sizeof *names; at++) {
        snprintf(path, sizeof path, "%s/%s", directory, names[at]);
        dlopen(path, RTLD_LAZY);
    }
}

struct outcome cupti_adopt(struct cupti *cupti, void *handle)
{
    /* This function came with 13.2. Without a driver, that version crashes in any call, and later
     * ones refuse. */
    if (dlsym(handle, "cuptiProfilerHostGetSinglePassSets") && !dlopen("libcuda.so.1", RTLD_LAZY))
        return (struct outcome){NEEDS_DRIVER, "dlopen"};
    cupti->handle = handle;
    TRY(cupti_call(cupti, "cuptiGetVersion", &cupti->version));
    if (cupti->version < OLDEST_VERSION || cupti->version > NEWEST_VERSION)
        return (struct outcome){BAD_VERSION, "cuptiGetVersion"};
    return SUCCESS;
}

struct outcome cupti_open(struct cupti *cupti, char *files)
{
    struct outcome outcome = {NOT_FOUND, "dlopen"};
    for (char *file; outcome.code && (file = strsep(&files, ":"));) {
        void *handle = *file ? dlopen(file, RTLD_LAZY) : NULL;
        if (handle)
            outcome = cupti_adopt(cupti, handle);
    }
    return outcome;
}

struct outcome cupti_call(const struct cupti *cupti, const char *function, void *params)
{
    int (*call)(void *) = dlsym(cupti->handle, function);
    return (struct outcome){call ? call(params) : NO_FUNCTION, function};
}

const char *cupti_describe(const struct cupti *cupti, int code)
{
    int (*describe)(int, const char **) = NULL;
    const char *text = NULL;
    if (code > 0 && cupti->handle)
        describe = dlsym(cupti->handle, "cuptiGetResultString");
    return describe && describe(code, &text) == 0 && text ? text : "-";
}

struct outcome cupti_open_chip(const struct cupti *cupti, const char *chip,
                               const uint8_t *availability, struct schedule *schedule)
{
    PARAMS(CUpti_Profiler_Host_Initialize_Params, host,
           .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER, .pChipName = chip,
           .pCounterAvailabilityImage = availability);
    TRY(cupti_call(cupti, "cuptiProfilerHostInitialize", &host));
    schedule->host = host.pHostObject;
    return SUCCESS;
}

struct outcome cupti_schedule(const struct cupti *cupti, const char **metrics, size_t count,
                              struct schedule *schedule)
{
    PARAMS(CUpti_Profiler_Host_ConfigAddMetrics_Params, add, .pHostObject = schedule->host,
           .ppMetricNames = metrics, .numMetrics = count);
    TRY(cupti_call(cupti, "cuptiProfilerHostConfigAddMetrics", &add));
    PARAMS(CUpti_Profiler_Host_GetConfigImageSize_Params, size, .pHostObject = schedule->host);
    TRY(cupti_call(cupti, "cuptiProfilerHostGetConfigImageSize", &size));
    schedule->size = size.configImageSize;
    if (!(schedule->image = calloc(1, schedule->size)))
        return (struct outcome){NO_MEMORY, "calloc"};
    PARAMS(CUpti_Profiler_Host_GetConfigImage_Params, image, .pHostObject = schedule->host,
           .configImageSize = schedule->size, .pConfigImage = schedule->image);
    TRY(cupti_call(cupti, "cuptiProfilerHostGetConfigImage", &image));
    PARAMS(CUpti_Profiler_Host_GetNumOfPasses_Params, passes, .configImageSize = schedule->size,
           .pConfigImage = schedule->image);
    TRY(cupti_call(cupti, "cuptiProfilerHostGetNumOfPasses", &passes));
    schedule->passes = passes.numOfPasses;
    return SUCCESS;
}

size_t cupti_split_metrics(char *list, const char *metrics[MAX_METRICS])
{
    size_t count = 0;
    while (count < MAX_METRICS && list && *list)
        metrics[count++] = strsep(&list, ",");
    return count;
}
