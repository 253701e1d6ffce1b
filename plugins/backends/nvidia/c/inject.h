/* The library that CUDA's driver loads into a program. It only reports; perfrig adds up.
 * src/cupti/log.rs lists the lines. Nothing here may print, exit or change a call's result. */
#pragma once

#include <dlfcn.h>

#include "library.h"

#define EXPORTED __attribute__((visibility("default")))

extern struct cupti cupti;
extern char *log_path;
extern int log_process;

/* Lines on their way to perfrig. Those of one batch stay together. */
struct batch {
    char *text;
    size_t used, size;
};

/* Adds a line: the tag, the process id, and then the rest. */
__attribute__((format(printf, 3, 4))) void add_line(struct batch *, char tag, const char *, ...);
uint64_t hash_text(uint64_t start, const char *text);
/* Gives the number that stands for a kernel, and adds a line with its name if that is needed. */
uint64_t add_name(struct batch *, const char *name);
void send_batch(struct batch *);
/* `device` is -1 if the failure concerns all. */
void report_failure(int device, struct outcome);

struct outcome listen_to(uint32_t domain, const uint32_t *ids, size_t count);
#define LISTEN_TO(domain, ...)                                                                     \
    listen_to(domain, (const uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 4)
#define DRIVER(function) CUPTI_DRIVER_TRACE_CBID_##function
/* CUDA's number of a context's device, or -1. */
int device_of(void *context);

struct outcome listen_to_driver(void);
/* False if this process has none, and so must report nothing. */
bool read_orders(void);

struct outcome activity_start(void);
void activity_driver_call(uint32_t id, const struct CUpti_CallbackData *);
void activity_end(void);

void origins_start(void);
void origins_note(const struct CUpti_CallbackData *);
/* Tells the runtime how long a call's work has taken, and gives its range. */
uint64_t origins_add(uint32_t correlation, uint64_t nanoseconds);
/* Some work will not be timed. */
void origins_give_up(void);

/* The calling thread's innermost NVTX range, or 0. */
uint64_t nvtx_range(void);
void nvtx_flush(void);

/* Whether the program may have begun to use CUPTI in a way that subscribing does not reveal. */
bool may_use_cupti_already(void);
/* `leave` runs before the program itself takes CUPTI into use. */
void watch_for_rivals(void (*leave)(void));

/* Both are lists with commas. No devices means all. */
struct outcome ranges_start(char *metrics, char *devices);
void ranges_driver_call(uint32_t id, const struct CUpti_CallbackData *);
void ranges_context_ends(void *context);
void ranges_end(void);
