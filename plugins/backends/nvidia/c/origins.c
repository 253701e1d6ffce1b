/* Where each launch and copy was asked for: at which site of perfrig's runtime, which knows the call
 * path, and in which NVTX range. CUPTI gives the call and the records of its work one number. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "inject.h"

/* Every call of CUDA takes a number, and a record comes up to a second after its call. */
enum { ORIGINS = 1 << 19 };

static struct origin {
    _Atomic uint32_t correlation;
    const void *site;
    uint64_t range;
} origins[ORIGINS];

/* core/runtime/injected/src/cuda/record.rs has these. */
static const void *(*current_site)(void);
static void (*add_time)(const void *site, uint64_t nanoseconds);
static void (*give_up)(void);

void origins_start(void)
{
    const char *setting = getenv("PERFRIG_RUNTIME");
    char *path = setting ? strndup(setting, strcspn(setting, ":")) : NULL;
    void *runtime = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    free(path);
    if (runtime) {
        current_site = dlsym(runtime, "perfrig_gpu_site");
        add_time = dlsym(runtime, "perfrig_gpu_time");
        give_up = dlsym(runtime, "perfrig_gpu_untimed");
    }
}

void origins_note(const struct CUpti_CallbackData *call)
{
    struct origin *origin = &origins[call->correlationId % ORIGINS];
    const void *site = current_site ? current_site() : NULL;
    uint64_t range = nvtx_range();
    if (site || range) {
        origin->site = site, origin->range = range;
        origin->correlation = call->correlationId;
    }
}

uint64_t origins_add(uint32_t correlation, uint64_t nanoseconds)
{
    const struct origin *origin = &origins[correlation % ORIGINS];
    bool is_known = origin->correlation == correlation;
    if (add_time)
        add_time(is_known ? origin->site : NULL, nanoseconds);
    return is_known ? origin->range : 0;
}

void origins_give_up(void)
{
    if (give_up)
        give_up();
}
