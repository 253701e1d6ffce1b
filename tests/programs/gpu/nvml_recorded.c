/* Takes the place of libnvidia-ml.so.1, and replays what the real one has answered.
 * With $REAL_NVML, the real one's path, it passes each call on and writes the answer down.
 * A line of the file $RECORDING has a function, what it was asked for, its result and the bytes that
 * it gave. Each question gets its answers in turn, and then the last one again. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <nvml.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct answer {
    char function[64];
    unsigned question, is_used;
    nvmlReturn_t result;
    char *bytes;
} answers[4096];
static size_t answer_count;
static void *real;
static FILE *file;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void start(void)
{
    real = getenv("REAL_NVML") ? dlopen(getenv("REAL_NVML"), RTLD_NOW | RTLD_DEEPBIND) : NULL;
    if (!(file = fopen(getenv("RECORDING"), real ? "ae" : "re")))
        abort();
    for (struct answer *it = answers;
         !real && fscanf(file, "%63s %u %d %ms", it->function, &it->question, &it->result, &it->bytes) == 4; it++)
        answer_count++;
}

static nvmlReturn_t record(const char *function, unsigned question, nvmlReturn_t result, void *out, size_t size)
{
    pthread_mutex_lock(&lock);
    fprintf(file, "%s %u %d x", function, question, result);
    for (size_t at = 0; at < size; at++)
        fprintf(file, "%02x", ((unsigned char *)out)[at]);
    fputs("\n", file), fflush(file);
    pthread_mutex_unlock(&lock);
    return result;
}

static nvmlReturn_t replay(const char *function, unsigned question, void *out)
{
    struct answer *found = NULL;
    pthread_mutex_lock(&lock);
    for (struct answer *it = answers; it < answers + answer_count && !(found && !found->is_used); it++)
        if (it->question == question && !strcmp(it->function, function))
            found = it;
    if (!found)
        fprintf(stderr, "%s was never asked for %u\n", function, question), abort();
    found->is_used = 1;
    pthread_mutex_unlock(&lock);
    for (size_t at = 0; out && found->bytes[1 + 2 * at]; at++)
        sscanf(found->bytes + 1 + 2 * at, "%2hhx", (unsigned char *)out + at);
    return found->result;
}

#define PASS_ON(function, ...) ((typeof(&function))dlsym(real, #function))(__VA_ARGS__)
/* `size` is taken after the call. */
#define ANSWER(function, question, out, size, ...)                                                 \
    {                                                                                              \
        if (!real)                                                                                 \
            return replay(#function, question, out);                                               \
        nvmlReturn_t result = PASS_ON(function, __VA_ARGS__);                                      \
        return record(#function, question, result, out, result ? 0 : size);                        \
    }
#define VALUE(function, Type) nvmlReturn_t function(Type *out) ANSWER(function, 0, out, sizeof *out, out)
#define OF_DEVICE(function, Type)                                                                  \
    nvmlReturn_t function(nvmlDevice_t device, Type *out) ANSWER(function, 0, out, sizeof *out, device, out)
#define OF_PART(function, Part)                                                                    \
    nvmlReturn_t function(nvmlDevice_t device, Part part, unsigned *out) ANSWER(function, part, out, sizeof *out, device, part, out)
#define TEXT(function)                                                                             \
    nvmlReturn_t function(nvmlDevice_t device, char *out, unsigned size) ANSWER(function, 0, out, strlen(out) + 1, device, out, size)
/* The first output is the answer to question 0, and the second to 1. */
#define PAIR(function, first, second, second_size, ...)                                            \
    {                                                                                              \
        if (!real)                                                                                 \
            return replay(#function, 0, first), replay(#function, 1, second);                      \
        nvmlReturn_t result = PASS_ON(function, __VA_ARGS__);                                      \
        record(#function, 0, result, first, sizeof *first);                                        \
        return record(#function, 1, result, second, result || !second ? 0 : second_size);          \
    }

nvmlReturn_t nvmlInit_v2(void) ANSWER(nvmlInit_v2, 0, NULL, 0)
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *out, unsigned size) ANSWER(nvmlSystemGetDriverVersion, 0, out, strlen(out) + 1, out, size)
VALUE(nvmlSystemGetCudaDriverVersion, int)
VALUE(nvmlSystemGetCudaDriverVersion_v2, int)
VALUE(nvmlDeviceGetCount_v2, unsigned)
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out) ANSWER(nvmlDeviceGetHandleByIndex_v2, index, out, sizeof *out, index, out)
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *out) ANSWER(nvmlDeviceGetHandleByUUID, 0, out, sizeof *out, uuid, out)
TEXT(nvmlDeviceGetUUID)
TEXT(nvmlDeviceGetName)
OF_DEVICE(nvmlDeviceGetPciInfo_v3, nvmlPciInfo_t)
OF_DEVICE(nvmlDeviceGetTotalEnergyConsumption, unsigned long long)
OF_DEVICE(nvmlDeviceGetPowerUsage, unsigned)
OF_DEVICE(nvmlDeviceGetUtilizationRates, nvmlUtilization_t)
OF_DEVICE(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long)
OF_DEVICE(nvmlDeviceGetMemoryInfo_v2, nvmlMemory_v2_t)
OF_DEVICE(nvmlGpmQueryDeviceSupport, nvmlGpmSupport_t)
OF_PART(nvmlDeviceGetClockInfo, nvmlClockType_t)
OF_PART(nvmlDeviceGetTemperature, nvmlTemperatureSensors_t)
OF_PART(nvmlDeviceGetPcieThroughput, nvmlPcieUtilCounter_t)
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) PAIR(nvmlDeviceGetCudaComputeCapability, major, minor, sizeof *minor, device, major, minor)
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *now, unsigned *next) PAIR(nvmlDeviceGetMigMode, now, next, sizeof *next, device, now, next)
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *out) PAIR(nvmlDeviceGetComputeRunningProcesses_v3, count, out, *count * sizeof *out, device, count, out)
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *out, unsigned *count, unsigned long long since) PAIR(nvmlDeviceGetProcessUtilization, count, out, *count * sizeof *out, device, out, count, since)
nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *out) ANSWER(nvmlGpmSampleAlloc, 0, out, sizeof *out, out)
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { return real ? PASS_ON(nvmlGpmSampleFree, sample) : NVML_SUCCESS; }
nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) ANSWER(nvmlGpmSampleGet, 0, NULL, 0, device, sample)

/* The recorded addresses of the metrics' names mean nothing in a replay. */
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request)
{
    if (real)
        ANSWER(nvmlGpmMetricsGet, 0, request->metrics, request->numMetrics * sizeof *request->metrics, request)
    nvmlReturn_t result = replay(__func__, 0, request->metrics);
    for (unsigned at = 0; at < request->numMetrics; at++)
        memset(&request->metrics[at].metricInfo, 0, sizeof request->metrics->metricInfo);
    return result;
}

/* A replay moves the samples' times, so that the first falls just after the first `since`. */
nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, nvmlSamplingType_t type, unsigned long long since, nvmlValueType_t *kind,
                                  unsigned *count, nvmlSample_t *out)
{
    static unsigned long long shift;
    if (real)
        PAIR(nvmlDeviceGetSamples, count, out, *count * sizeof *out, device, type, since, kind, count, out)
    *kind = NVML_VALUE_TYPE_UNSIGNED_INT;
    replay(__func__, 0, count);
    nvmlReturn_t result = replay(__func__, 1, out);
    for (unsigned at = 0; out && at < *count; at++)
        out[at].timeStamp += shift = shift ? shift : since + 1 - out->timeStamp;
    return result;
}
