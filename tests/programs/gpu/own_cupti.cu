// Uses the real CUPTI, and prints its answers and how many records it got of five kernels.
// With "l" in the argument it launches before, and with "s" it subscribes.
#include <cstdio>
#include <cstring>
#include <cupti.h>

static int records;

__global__ void nothing() {}

static void on_call(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) {}
static void give(uint8_t **buffer, size_t *size, size_t *most) { *buffer = (uint8_t *)calloc(1, *size = 1 << 20), *most = 0; }

static void take(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t valid)
{
    for (CUpti_Activity *record = nullptr; valid && !cuptiActivityGetNextRecord(buffer, valid, &record);)
        records++;
}

int main(int, char **words)
{
    CUpti_SubscriberHandle subscriber;
    if (strchr(words[1], 'l'))
        nothing<<<1, 1>>>();
    printf("%d", strchr(words[1], 's') ? cuptiSubscribe(&subscriber, on_call, nullptr) : 0);
    printf(" %d", cuptiActivityRegisterCallbacks(give, take));
    printf(" %d", cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    for (int at = 0; at < 5; at++)
        nothing<<<1, 1>>>();
    cudaDeviceSynchronize();
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    printf(" %d\n", records);
}
