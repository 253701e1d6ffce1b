/* Starts to use CUPTI between its launches, as torch.profiler does, and prints how that went.
 * With an argument it finds cuptiSubscribe by name, as JAX does. */
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda_stand_in.h"

static int records;

static void on_call(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *call) {}
static void give(uint8_t **buffer, size_t *size, size_t *most) { *buffer = malloc(*size = 1 << 20), *most = 0; }

static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid)
{
    for (CUpti_Activity *record = NULL; !cuptiActivityGetNextRecord(buffer, valid, &record);)
        records++;
}

int main(int count, char **words)
{
    CUpti_SubscriberHandle subscriber;
    start_cuda();
    CUcontext context = create_context(0);
    for (int at = 0; at < 3; at++)
        launch(context, "before", 10);
    typeof(&cuptiSubscribe) by_name = dlsym(dlopen("libcupti.so.13", RTLD_NOW), "cuptiSubscribe");
    int code = count > 1 ? by_name(&subscriber, on_call, NULL) : cuptiSubscribe(&subscriber, on_call, NULL);
    if (!code)
        cuptiActivityRegisterCallbacks(give, take), cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    for (int at = 0; at < 5; at++)
        launch(context, "after", 10);
    cuptiActivityFlushAll(0);
    printf("%d %d\n", code, records);
}
