/* The library that CUDA's driver loads into a program. It only reports; perfrig adds up.
 * src/cupti/log.rs lists the lines. Nothing here may print, exit or change a call's result. */
#pragma once

#include <dlfcn.h>

#include "library.h"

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

struct outcome activity_start(void);
void activity_driver_call(const struct CUpti_CallbackData *);
void activity_end(void);

/* Both are lists with commas. No devices means all. */
struct outcome ranges_start(char *metrics, char *devices);
void ranges_driver_call(uint32_t id, const struct CUpti_CallbackData *);
void ranges_context_ends(void *context);
