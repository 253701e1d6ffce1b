/* What CUPTI can tell perfrig without a GPU. Answers are lines of fields, separated by tabs. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"

static struct outcome list_chips(const struct cupti *cupti, FILE *out)
{
    PARAMS(CUpti_Profiler_Host_GetSupportedChips_Params, chips);
    TRY(cupti_call(cupti, "cuptiProfilerHostGetSupportedChips", &chips));
    for (size_t at = 0; at < chips.numChips; at++)
        fprintf(out, "%s\n", chips.ppChipNames[at]);
    return SUCCESS;
}

static struct outcome describe(const struct cupti *cupti, void *host, const char *name, FILE *out)
{
    PARAMS(CUpti_Profiler_Host_GetMetricProperties_Params, it, .pHostObject = host,
           .pMetricName = name);
    TRY(cupti_call(cupti, "cuptiProfilerHostGetMetricProperties", &it));
    const char *help = it.pDescription ? it.pDescription : "";
    fprintf(out, "%s\t%u\t%s\t%.*s\n", name, it.metricType, it.pDimUnit ? it.pDimUnit : "",
            (int)strcspn(help, "\n"), help);
    return SUCCESS;
}

static struct outcome list_metrics(const struct cupti *cupti, void *host, FILE *out)
{
    for (uint32_t type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++) {
        PARAMS(CUpti_Profiler_Host_GetBaseMetrics_Params, all, .pHostObject = host,
               .metricType = type);
        TRY(cupti_call(cupti, "cuptiProfilerHostGetBaseMetrics", &all));
        for (size_t at = 0; at < all.numMetrics; at++)
            if (describe(cupti, host, all.ppMetricNames[at], out).code)
                fprintf(out, "%s\t%u\t\t\n", all.ppMetricNames[at], type);
    }
    return SUCCESS;
}

static struct outcome check(const struct cupti *cupti, struct schedule *schedule, char *list,
                            FILE *out)
{
    const char *metrics[MAX_METRICS];
    size_t count = cupti_split_metrics(list, metrics);
    TRY(cupti_schedule(cupti, metrics, count, schedule));
    fprintf(out, "%zu\n", schedule->passes);
    for (size_t at = 0; at < count; at++)
        TRY(describe(cupti, schedule->host, metrics[at], out));
    return SUCCESS;
}

static struct outcome answer(struct cupti *cupti, char *files, char *chip, char *list, FILE *out)
{
    struct link_map *map = NULL;
    TRY(cupti_open(cupti, files));
    dlinfo(cupti->handle, RTLD_DI_LINKMAP, &map);
    fprintf(out, "%u\t%s\n", cupti->version, map ? map->l_name : "");
    cupti_open_neighbours(cupti);
    /* Up to 13.1 these questions need no set-up, which would fail without a driver. */
    PARAMS(CUpti_Profiler_Host_GetSupportedChips_Params, trial);
    PARAMS(CUpti_Profiler_Initialize_Params, start);
    if (cupti_call(cupti, "cuptiProfilerHostGetSupportedChips", &trial).code > 0)
        cupti_call(cupti, "cuptiProfilerInitialize", &start);
    if (!*chip)
        return list_chips(cupti, out);

    struct schedule schedule = {0};
    TRY(cupti_open_chip(cupti, chip, NULL, &schedule));
    struct outcome outcome =
        *list ? check(cupti, &schedule, list, out) : list_metrics(cupti, schedule.host, out);
    PARAMS(CUpti_Profiler_Host_Deinitialize_Params, end, .pHostObject = schedule.host);
    cupti_call(cupti, "cuptiProfilerHostDeinitialize", &end);
    free(schedule.image);
    return outcome;
}

/* Gives the version and the file, and then: with no chip, the chips; with no list, the chip's
 * metrics; else the passes that the list needs, and its metrics. The last line is the outcome.
 * The caller frees the text. */
char *perfrig_cupti_ask(char *files, char *chip, char *list)
{
    struct cupti cupti = {0};
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    struct outcome outcome = answer(&cupti, files, chip, list, out);
    fprintf(out, "%d %u %s %s\n", outcome.code, cupti.version, outcome.where,
            cupti_describe(&cupti, outcome.code));
    fclose(out);
    return text;
}
