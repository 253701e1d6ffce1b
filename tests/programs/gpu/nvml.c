/* A stand-in for libnvidia-ml.so.1, built against NVIDIA's header.
 * $GPUS has a letter for each card: A is an A100, H an H100, M an H100 with the MIG instances 3
 * and 5, and - a card that is closed to the job. These files in the working directory say the rest:
 *   joules     what the first card has used; the nth has used n times that
 *   processes  lines of card, instance (0 for none), process id, MiB and utilisation
 *   lost       exists once all cards have fallen off the bus
 * With $UNKNOWN, some calls succeed and give a value with all bits set. */
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "queues.h"

struct nvmlDevice_st {
    unsigned card, instance;
};
struct nvmlGpmSample_st {
    unsigned instance;
};
static struct nvmlDevice_st devices[8][6];

#define KIND (getenv("GPUS")[device->card])
#define KNOWN(value) (getenv("UNKNOWN") ? -1ull : (value))
#define GIVE(...)                                                                                  \
    if (access("lost", F_OK) == 0)                                                                 \
        return NVML_ERROR_GPU_IS_LOST;                                                             \
    __VA_ARGS__;                                                                                   \
    return NVML_SUCCESS
#define FOR_CARD(...)                                                                              \
    if (device->instance)                                                                          \
        return NVML_ERROR_INVALID_ARGUMENT;                                                        \
    GIVE(__VA_ARGS__)

static nvmlDevice_t handle(unsigned card, unsigned instance)
{
    devices[card][instance] = (struct nvmlDevice_st){card, instance};
    return &devices[card][instance];
}

nvmlReturn_t nvmlInit_v2(void) { return getenv("GPUS") ? NVML_SUCCESS : NVML_ERROR_LIB_RM_VERSION_MISMATCH; }
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size) { GIVE(snprintf(text, size, "580.1")); }
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) { GIVE(*version = 13000); }
nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version) { GIVE(*version = 13000); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { GIVE(*count = strlen(getenv("GPUS"))); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    *device = handle(index, 0);
    return getenv("GPUS")[index] == '-' ? NVML_ERROR_NO_PERMISSION : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) { GIVE(*device = handle(uuid[5] - '0', 0)); }

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *text, unsigned size)
{
    GIVE(snprintf(text, size, "%s-c%u%u-beef", device->instance ? "MIG" : "GPU", device->card, device->instance));
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *text, unsigned size)
{
    GIVE(snprintf(text, size, "NVIDIA %s%s", KIND == 'A' ? "A100" : "H100", device->instance ? " MIG 1g.10gb" : ""));
}

/* $FIRST_CARD hides those before it, as a control group does. */
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
    unsigned first = getenv("FIRST_CARD") ? atoi(getenv("FIRST_CARD")) : 0;
    FOR_CARD(sprintf(pci->busId, "00000000:%XA:00.0", first + device->card));
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) { FOR_CARD(*major = KIND == 'A' ? 8 : 9, *minor = 0); }
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) { FOR_CARD(*count = 7); }
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *now, unsigned *next) { FOR_CARD(*now = *next = KIND == 'M'); }
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) { GIVE(*id = device->instance); }

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *instance)
{
    if (index > 1)
        return NVML_ERROR_NOT_FOUND;
    FOR_CARD(*instance = handle(device->card, 3 + 2 * index));
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *millijoules)
{
    unsigned joules = 0;
    FILE *file = fopen("joules", "r");
    if (file && (fscanf(file, "%u", &joules), fclose(file)))
        abort();
    FOR_CARD(*millijoules = KNOWN(5000000000ull + 1000ull * joules * (device->card + 1)));
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) { FOR_CARD(*milliwatts = (unsigned)KNOWN(250500)); }
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) { FOR_CARD(rates->gpu = (unsigned)KNOWN(70 + device->card), rates->memory = 30); }
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock) { FOR_CARD(*clock = type == NVML_CLOCK_SM ? 1410 : type == NVML_CLOCK_MEM ? 1215 : 1); }
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) { FOR_CARD(*reasons = nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown); }
nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t way, unsigned *kilobytes) { FOR_CARD(usleep(20000), *kilobytes = way == NVML_PCIE_UTIL_RX_BYTES ? 2048 : 1024); }

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *degrees)
{
    if (KIND == 'A' || sensor != NVML_TEMPERATURE_GPU)
        return NVML_ERROR_NOT_SUPPORTED;
    FOR_CARD(*degrees = 61);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    if (memory->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    GIVE(memory->used = KNOWN((device->instance ? device->instance : 5000ull) << 20));
}

/* Fills one of the two lists. */
static nvmlReturn_t list(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos, nvmlProcessUtilizationSample_t *samples)
{
    FILE *file = fopen("processes", "r");
    unsigned room = *count, card, instance, pid, mebibytes, busy;
    for (*count = 0; file && fscanf(file, "%u %u %u %u %u", &card, &instance, &pid, &mebibytes, &busy) == 5;) {
        if (card != device->card || instance != device->instance || ++*count > room)
            continue;
        if (infos)
            infos[*count - 1] = (nvmlProcessInfo_t){.pid = pid, .usedGpuMemory = (unsigned long long)mebibytes << 20};
        if (samples)
            samples[*count - 1] = (nvmlProcessUtilizationSample_t){.pid = pid, .smUtil = (unsigned)KNOWN(busy)};
    }
    if (file)
        fclose(file);
    GIVE(if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) { return list(device, count, infos, NULL); }

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count, unsigned long long since)
{
    return KIND == 'M' || !since ? NVML_ERROR_NOT_SUPPORTED : list(device, count, NULL, samples);
}

nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, nvmlSamplingType_t type, unsigned long long since, nvmlValueType_t *kind, unsigned *count, nvmlSample_t *samples)
{
    static struct queue *queues;
    if (type != NVML_GPU_UTILIZATION_SAMPLES || access("queues", F_OK) != 0)
        return NVML_ERROR_NOT_SUPPORTED;
    queues = queues ? queues : map_queues();
    unsigned room = samples ? *count : 120, found = 0;
    for (unsigned long at = since * 1000 / PERIOD; samples && at < unix_time() / PERIOD && found < room; at++)
        samples[found++] = (nvmlSample_t){(at + 1) * (PERIOD / 1000), {.uiVal = 100 * queues[device->card].busy[at % PERIODS] / PERIOD}};
    FOR_CARD(*kind = NVML_VALUE_TYPE_UNSIGNED_INT, *count = samples ? found : room);
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) { FOR_CARD(support->isSupportedDevice = KIND != 'A'); }
nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) { GIVE(*sample = calloc(1, sizeof **sample)); }
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { return free(sample), NVML_SUCCESS; }
nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t sample) { FOR_CARD(sample->instance = instance); }

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample)
{
    if (getenv("NO_GPM"))
        return NVML_ERROR_NO_PERMISSION;
    FOR_CARD(sample->instance = 0);
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request)
{
    static const double values[NVML_GPM_METRIC_MAX] = {
        [NVML_GPM_METRIC_SM_UTIL] = 80,         [NVML_GPM_METRIC_SM_OCCUPANCY] = 45,
        [NVML_GPM_METRIC_FP64_UTIL] = 64,       [NVML_GPM_METRIC_FP32_UTIL] = 32,
        [NVML_GPM_METRIC_FP16_UTIL] = 16,       [NVML_GPM_METRIC_ANY_TENSOR_UTIL] = 8,
        [NVML_GPM_METRIC_DRAM_BW_UTIL] = 55,    [NVML_GPM_METRIC_PCIE_RX_PER_SEC] = 4,
        [NVML_GPM_METRIC_PCIE_TX_PER_SEC] = 3,
    };
    if (request->version != NVML_GPM_METRICS_GET_VERSION || request->sample1 == request->sample2)
        return NVML_ERROR_INVALID_ARGUMENT;
    GIVE(for (unsigned at = 0; at < request->numMetrics; at++) request->metrics[at].value =
             values[request->metrics[at].metricId] + request->sample2->instance);
}
