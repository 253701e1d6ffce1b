#include "inject.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct cupti cupti;
static void *subscriber;
static bool counts_ranges;
static atomic_bool is_running;
/* The log, CUPTI's possible files, the metrics and the devices. */
static char *orders[4];

struct outcome listen_to(uint32_t domain, const uint32_t *ids, size_t count)
{
    int (*enable)(uint32_t, void *, uint32_t, uint32_t) = dlsym(cupti.handle, "cuptiEnableCallback");
    int code = enable ? 0 : NO_FUNCTION;
    for (size_t at = 0; !code && at < count; at++)
        code = enable(1, subscriber, domain, ids[at]);
    return (struct outcome){code, "cuptiEnableCallback"};
}

struct outcome listen_to_driver(void)
{
    int (*enable)(uint32_t, void *, uint32_t) = dlsym(cupti.handle, "cuptiEnableDomain");
    int code = enable ? enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API) : NO_FUNCTION;
    return (struct outcome){code, "cuptiEnableDomain"};
}

int device_of(void *context)
{
    int (*find)(void *, uint32_t *) = dlsym(cupti.handle, "cuptiGetDeviceId");
    uint32_t device;
    return find && context && find(context, &device) == 0 ? (int)device : -1;
}

/* Each process may number the devices in its own way. */
static void report_device(void *context)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*find)(char *, int, int) = driver ? dlsym(driver, "cuDeviceGetPCIBusId") : NULL;
    int device = device_of(context);
    char address[32];
    struct batch batch = {0};
    if (find && device >= 0 && find(address, sizeof address, device) == 0)
        add_line(&batch, 'd', "%d %s", device, address);
    send_batch(&batch);
}

static void on_callback(void *unused, uint32_t domain, uint32_t id, const void *data)
{
    (void)unused;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
        counts_ranges ? ranges_driver_call(id, data) : activity_driver_call(id, data);
    } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        void *context = ((const struct CUpti_ResourceData *)data)->context;
        id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED ? report_device(context)
                                                  : ranges_context_ends(context);
    } else if (domain == CUPTI_CB_DOMAIN_STATE) {
        /* CUPTI has given up. Its data start with the reason. */
        report_failure(-1, (struct outcome){*(const int *)data, "CUPTI"});
    }
}

static void send_mark(char tag)
{
    struct batch batch = {0};
    add_line(&batch, tag, "-");
    send_batch(&batch);
}

static void on_exit_of_program(void)
{
    /* A forked child has a copy of its parent's records. */
    if (getpid() != log_process)
        return;
    if (atomic_exchange(&is_running, false) && !counts_ranges)
        activity_end();
    send_mark('e');
}

/* CUPTI serves one profiler in a process, and the program's own goes first. */
static void leave_cupti(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (getpid() != log_process)
        return;
    pthread_mutex_lock(&lock);
    if (atomic_exchange(&is_running, false)) {
        if (counts_ranges) {
            ranges_end();
        } else {
            activity_end();
            origins_give_up();
        }
        cupti_call(&cupti, "cuptiUnsubscribe", subscriber);
        send_mark('a');
    }
    pthread_mutex_unlock(&lock);
}

static struct outcome start(char *files, char *metrics, char *devices)
{
    /* A framework may have brought its own, and two in one process get in each other's way. */
    void *own = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
    own = own ? own : dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD);
    TRY(own ? cupti_adopt(&cupti, own) : cupti_open(&cupti, files));

    /* Subscribing is also how profilers find out about each other. */
    int (*subscribe)(void **, void *, void *) = dlsym(cupti.handle, "cuptiSubscribe");
    counts_ranges = *metrics;
    int code = subscribe ? subscribe(&subscriber, on_callback, NULL) : NO_FUNCTION;
    if (code)
        return (struct outcome){code, "cuptiSubscribe"};
    TRY(LISTEN_TO(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED));
    /* Older versions lack this. */
    LISTEN_TO(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
    return counts_ranges ? ranges_start(metrics, devices) : activity_start();
}

static void read_once(void)
{
    const char *path = getenv("PERFRIG_NVIDIA_ORDERS");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return;
    char *text = NULL;
    size_t size = 0;
    bool is_read = getdelim(&text, &size, '\0', file) > 0;
    fclose(file);
    for (size_t at = 0; is_read && at < 4; at++)
        orders[at] = strsep(&text, "\n");
    log_path = orders[0], log_process = getpid();
}

bool read_orders(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_once);
    return orders[3];
}

/* The driver calls this inside cuInit. */
EXPORTED int InitializeInjection(void)
{
    static atomic_flag was_called = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&was_called) || !read_orders())
        return 1;
    log_process = getpid();
    send_mark('b');
    struct outcome outcome = may_use_cupti_already() ? (struct outcome){CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, "cuInit"}
                                                  : start(orders[1], orders[2], orders[3]);
    is_running = !outcome.code;
    if (is_running) {
        watch_for_rivals(leave_cupti);
    } else {
        report_failure(-1, outcome);
        if (subscriber)
            cupti_call(&cupti, "cuptiUnsubscribe", subscriber);
    }
    /* Handlers run in reverse order, so this comes before those of CUPTI and of CUDA's runtime. */
    atexit(on_exit_of_program);
    return 1;
}
