/* Loads CUPTI, and calls it. Both perfrig and the injected library have this. */
#pragma once

#include <stdbool.h>

#include "abi.h"

/* Failures besides CUPTI's own, which are positive. src/cupti/failure.rs explains them all. */
enum { NOT_FOUND = -1, BAD_VERSION = -2, NO_FUNCTION = -3, NO_MEMORY = -4, NEEDS_DRIVER = -5 };
enum { MAX_METRICS = 64 };

struct cupti {
    void *handle;
    uint32_t version;
};

/* The outcome of a step: 0, or what failed and where. */
struct outcome {
    int code;
    const char *where;
};

/* A chip's metrics, and how the hardware is set up to count them. */
struct schedule {
    void *host;
    uint8_t *image;
    size_t size, passes;
};

#define TRY(step)                                                                                  \
    do {                                                                                           \
        struct outcome tried = (step);                                                             \
        if (tried.code)                                                                            \
            return tried;                                                                          \
    } while (0)
#define SUCCESS ((struct outcome){0, ""})
#define PARAMS(type, name, ...)                                                                    \
    struct type name = {.structSize = offsetof(struct type, end_), __VA_ARGS__}

/* Takes the first of `files`, separated by colons, that loads. It changes that text. */
struct outcome cupti_open(struct cupti *, char *files);
struct outcome cupti_adopt(struct cupti *, void *handle);
/* For metrics, CUPTI asks the loader for two libraries beside it, which may not look there. */
void cupti_open_neighbours(const struct cupti *);
/* Calls a function whose one argument is a pointer. */
struct outcome cupti_call(const struct cupti *, const char *function, void *params);
const char *cupti_describe(const struct cupti *, int code);
struct outcome cupti_open_chip(const struct cupti *, const char *chip, const uint8_t *availability,
                               struct schedule *);
struct outcome cupti_schedule(const struct cupti *, const char **metrics, size_t count,
                              struct schedule *);
/* Splits a list at its commas, in place. */
size_t cupti_split_metrics(char *list, const char *metrics[MAX_METRICS]);
