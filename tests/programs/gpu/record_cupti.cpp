// Writes down what the real CUPTI tells of a program, for the stand-in to replay.
// Name it in CUDA_INJECTION64_PATH, and the file in $RECORDING. The lines are:
//   > thread time callback correlation function    a call of the driver begins; "<" ends it
//   r bytes name                                   an activity record, in hexadecimal
#include <cupti.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <unistd.h>

static FILE *out;

static void on_call(void *, CUpti_CallbackDomain, CUpti_CallbackId id, const void *data)
{
    auto call = (const CUpti_CallbackData *)data;
    uint64_t now;
    cuptiGetTimestamp(&now);
    for (const char *part : {"Launch", "Memcpy", "Memset", "Synchronize", "Capture"})
        if (strstr(call->functionName, part) && !strstr(call->functionName, "Get"))
            return (void)fprintf(out, "%c %d %lu %u %u %s\n", call->callbackSite ? '<' : '>', gettid(),
                                 now, id, call->correlationId, call->functionName);
}

static void give(uint8_t **buffer, size_t *size, size_t *most)
{
    *buffer = (uint8_t *)calloc(1, *size = 1 << 20), *most = 0;
}

static void take(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t valid)
{
    CUpti_Activity *record = nullptr;
    flockfile(out);
    for (bool goes_on = !cuptiActivityGetNextRecord(buffer, valid, &record); goes_on;) {
        CUpti_Activity *own = record;
        goes_on = !cuptiActivityGetNextRecord(buffer, valid, &record);
        fputs("r ", out);
        for (auto at = (uint8_t *)own; at < (goes_on ? (uint8_t *)record : buffer + valid); at++)
            fprintf(out, "%02x", *at);
        bool is_kernel = own->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
        fprintf(out, " %s\n", is_kernel ? ((CUpti_ActivityKernel10 *)own)->name : "-");
    }
    funlockfile(out);
    free(buffer);
}

extern "C" int InitializeInjection()
{
    CUpti_SubscriberHandle subscriber;
    out = fopen(getenv("RECORDING"), "w");
    if (!out || cuptiSubscribe(&subscriber, on_call, nullptr) ||
        cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API) || cuptiActivityRegisterCallbacks(give, take))
        abort();
    for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET})
        if (cuptiActivityEnable(kind))
            abort();
    atexit([] { cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), fflush(out); });
    return 1;
}
