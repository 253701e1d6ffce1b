/* The times of kernels and copies, from CUPTI's activity records. */
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "inject.h"

/* Some 5,000 kernels. */
enum { BUFFER_BYTES = 1 << 20 };

static int (*next_record)(uint8_t *, size_t, void **);
static int (*count_dropped)(void *, uint32_t, size_t *);
static int (*flush_all)(uint32_t);
static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool has_ended;
static const uint32_t kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                 CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = calloc(1, BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

#define ADD_WORK(letter, record, which, bytes)                                                     \
    add_line(batch, letter, "%u %u %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,      \
             record->deviceId, record->streamId, record->start, record->end, (uint64_t)(which),    \
             (uint64_t)(bytes), origins_add(record->correlationId, length(record->start, record->end)))

static uint64_t length(uint64_t start, uint64_t end)
{
    return start && end > start ? end - start : 0;
}

static void add_record(struct batch *batch, const void *record)
{
    const struct CUpti_ActivityKernel *kernel = record;
    const struct CUpti_ActivityMemcpy *copy = record;
    const struct CUpti_ActivityMemcpyPtoP *peer = record;
    const struct CUpti_ActivityMemset *fill = record;
    switch (*(const uint32_t *)record) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        ADD_WORK('k', kernel, add_name(batch, kernel->name), 0);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        ADD_WORK('c', copy, copy->copyKind, copy->bytes);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        ADD_WORK('c', peer, peer->copyKind, peer->bytes);
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        ADD_WORK('m', fill, 0, fill->bytes);
    }
}

static void add_dropped(struct batch *batch, void *context, uint32_t stream)
{
    size_t dropped = 0;
    if (count_dropped(context, stream, &dropped) == 0 && dropped)
        add_line(batch, 'x', "%zu", dropped);
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid)
{
    struct batch batch = {0};
    (void)size;
    for (void *record = NULL; valid && next_record(buffer, valid, &record) == 0;)
        add_record(&batch, record);
    add_dropped(&batch, context, stream);
    send_batch(&batch);
    /* The last buffers may have records of work that is still running. */
    if (!has_ended)
        free(buffer);
}

/* CUPTI keeps a buffer until it is full, and a crash or _exit would lose it. */
static void *flush_each_second(void *unused)
{
    for (bool goes_on = true; goes_on;) {
        sleep(1);
        pthread_mutex_lock(&flushing);
        if ((goes_on = !has_ended))
            flush_all(0);
        pthread_mutex_unlock(&flushing);
        nvtx_flush();
    }
    return unused;
}

/* The program's signals are not for this thread. */
static void start_flushing(void)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, flush_each_second, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

struct outcome activity_start(void)
{
    int (*set_callbacks)(void *, void *) = dlsym(cupti.handle, "cuptiActivityRegisterCallbacks");
    int (*enable)(uint32_t) = dlsym(cupti.handle, "cuptiActivityEnable");
    next_record = dlsym(cupti.handle, "cuptiActivityGetNextRecord");
    count_dropped = dlsym(cupti.handle, "cuptiActivityGetNumDroppedRecords");
    flush_all = dlsym(cupti.handle, "cuptiActivityFlushAll");
    if (!set_callbacks || !enable || !next_record || !count_dropped || !flush_all)
        return (struct outcome){NO_FUNCTION, "cuptiActivityEnable"};

    origins_start();
    TRY(listen_to_driver());
    int code = set_callbacks(give_buffer, take_buffer);
    if (code)
        return (struct outcome){code, "cuptiActivityRegisterCallbacks"};
    for (size_t at = 0; at < sizeof kinds / sizeof *kinds; at++)
        if ((code = enable(kinds[at])))
            return (struct outcome){code, "cuptiActivityEnable"};
    start_flushing();
    return SUCCESS;
}

void activity_driver_call(uint32_t id, const struct CUpti_CallbackData *call)
{
    if (call->callbackSite != CUPTI_API_ENTER)
        return;
    /* A context is about to go, and its records with it. */
    if (id == DRIVER(cuCtxDestroy_v2) || id == DRIVER(cuDevicePrimaryCtxReset) ||
        id == DRIVER(cuDevicePrimaryCtxReset_v2))
        flush_all(0);
    else
        origins_note(call);
}

void activity_end(void)
{
    struct batch batch = {0};
    pthread_mutex_lock(&flushing);
    has_ended = true;
    pthread_mutex_unlock(&flushing);
    int (*disable)(uint32_t) = dlsym(cupti.handle, "cuptiActivityDisable");
    for (size_t at = 0; disable && at < sizeof kinds / sizeof *kinds; at++)
        disable(kinds[at]);
    int code = flush_all(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    if (code)
        report_failure(-1, (struct outcome){code, "cuptiActivityFlushAll"});
    add_dropped(&batch, NULL, 0);
    send_batch(&batch);
}
