/* Score-P's user interface, for C and Fortran. It is linked in beside the hooks, and does nothing
 * unless those have loaded the runtime.
 *
 * Programs keep this code for years, so perfrig_user_1, its actions and struct region never change. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include <scorep/SCOREP_User_Functions.h>

/* A program may have its own. */
#define OFFERED __attribute__((weak))

enum action { DEFINE, BEGIN, END, RECORDING_OFF, RECORDING_ON, UNRECORDED };

struct region {
    const char *name;
    size_t name_length;
    const char *file;
    size_t file_length;
    uint32_t line, type;
};

extern __attribute__((visibility("hidden"))) void *perfrig_runtime;

/* DEFINE takes a region and gives a handle. BEGIN and END take that handle. */
static void *(*runtime)(uint32_t action, const void *subject);
/* Kept here, so that the program sees the same whether it is measured or not. */
static bool is_off;

static void connect_runtime(void)
{
    int saved = errno;
    if (perfrig_runtime && !(runtime = dlsym(perfrig_runtime, "perfrig_user_1")))
        dlerror();
    errno = saved;
}

/* Just after the hooks have begun. */
__attribute__((used, section(".init_array.00002"))) static void (*second)(void) = connect_runtime;

static void *ask(enum action action, const void *subject) { return runtime ? runtime(action, subject) : NULL; }

static void *define(const char *name, uint32_t type, const char *file, uint32_t line)
{
    if (!runtime || !name)
        return NULL;
    return ask(DEFINE, &(struct region){name, strlen(name), file, file ? strlen(file) : 0, line, type});
}

OFFERED void SCOREP_User_RegionInit(SCOREP_User_RegionHandle *handle, const char **unused_name,
                                    SCOREP_SourceFileHandle *unused_file, const char *name, uint32_t type,
                                    const char *file, uint32_t line)
{
    if (runtime && !__atomic_load_n(handle, __ATOMIC_ACQUIRE))
        __atomic_store_n(handle, define(name, type, file, line), __ATOMIC_RELEASE);
}

OFFERED void SCOREP_User_RegionBegin(SCOREP_User_RegionHandle *handle, const char **unused_name,
                                     SCOREP_SourceFileHandle *unused_file, const char *name, uint32_t type,
                                     const char *file, uint32_t line)
{
    SCOREP_User_RegionInit(handle, unused_name, unused_file, name, type, file, line);
    ask(BEGIN, *handle);
}

OFFERED void SCOREP_User_RegionEnter(SCOREP_User_RegionHandle handle) { ask(BEGIN, handle); }
OFFERED void SCOREP_User_RegionEnd(SCOREP_User_RegionHandle handle) { ask(END, handle); }
OFFERED void SCOREP_User_RegionByNameEnd(const char *name) { ask(END, define(name, 0, NULL, 0)); }

OFFERED void SCOREP_User_RegionByNameBegin(const char *name, uint32_t type, const char *file, uint32_t line)
{
    ask(BEGIN, define(name, type, file, line));
}

OFFERED void SCOREP_User_DisableRecording(void) { is_off = true, ask(RECORDING_OFF, NULL); }
OFFERED void SCOREP_User_EnableRecording(void) { is_off = false, ask(RECORDING_ON, NULL); }
OFFERED bool SCOREP_User_RecordingEnabled(void) { return !is_off; }

#define UNRECORDED(name, ...) OFFERED void SCOREP_User_##name(__VA_ARGS__) { ask(UNRECORDED, NULL); }
UNRECORDED(ParameterInt64, uint64_t *handle, const char *name, int64_t value)
UNRECORDED(ParameterUint64, uint64_t *handle, const char *name, uint64_t value)
UNRECORDED(ParameterString, uint64_t *handle, const char *name, const char *value)
UNRECORDED(TriggerMetricInt64, uint32_t metric, int64_t value)
UNRECORDED(TriggerMetricUint64, uint32_t metric, uint64_t value)
UNRECORDED(TriggerMetricDouble, uint32_t metric, double value)

#define WITHOUT_EFFECT(name, ...) OFFERED void SCOREP_User_##name(__VA_ARGS__) {}
WITHOUT_EFFECT(RegionSetGroup, SCOREP_User_RegionHandle handle, const char *group)
WITHOUT_EFFECT(InitMetric, uint32_t *metric, const char *name, const char *unit, uint32_t type, int8_t context)
WITHOUT_EFFECT(RewindRegionBegin, SCOREP_User_RegionHandle *handle, const char **unused_name,
               uint32_t *unused_file, const char *name, uint32_t type, const char *file, uint32_t line)
WITHOUT_EFFECT(RewindRegionEnter, SCOREP_User_RegionHandle handle)
WITHOUT_EFFECT(RewindRegionEnd, SCOREP_User_RegionHandle handle, bool rewinds)
WITHOUT_EFFECT(CartTopologyCreate, SCOREP_User_CartesianTopologyHandle *topology, const char *name, uint32_t count)
WITHOUT_EFFECT(CartTopologyAddDim, SCOREP_User_CartesianTopologyHandle topology, uint32_t size, bool is_periodic,
               const char *name)
WITHOUT_EFFECT(CartTopologyInit, SCOREP_User_CartesianTopologyHandle topology)
WITHOUT_EFFECT(CartTopologySetCoords, SCOREP_User_CartesianTopologyHandle topology, uint32_t count, ...)

/* Compilers add up to two underscores to a name. The strings' lengths follow the arguments. They are
 * an int or a size_t, whose lower half serves as well. */
#define FORTRAN(name, ...) \
    OFFERED void name(__VA_ARGS__); \
    OFFERED void name##_(__VA_ARGS__) __attribute__((alias(#name))); \
    OFFERED void name##__(__VA_ARGS__) __attribute__((alias(#name))); \
    void name(__VA_ARGS__)

/* A handle starts as -1. */
static void *known(const intptr_t *handle)
{
    intptr_t value = __atomic_load_n(handle, __ATOMIC_ACQUIRE);
    return value == -1 ? NULL : (void *)value;
}

static size_t trimmed(const char *text, int length)
{
    while (length > 0 && (text[length - 1] == ' ' || !text[length - 1]))
        length--;
    return length > 0 ? length : 0;
}

static void *define_padded(const char *name, int name_length, int type, const char *file, int file_length, int line)
{
    return ask(DEFINE, &(struct region){name, trimmed(name, name_length), file, trimmed(file, file_length), line, type});
}

FORTRAN(scorep_f_init, intptr_t *handle, const char *name, int *type, const char *file, int *line, int name_length,
        int file_length)
{
    if (runtime && !known(handle)) {
        void *defined = define_padded(name, name_length, *type, file, file_length, *line);
        __atomic_store_n(handle, (intptr_t)defined, __ATOMIC_RELEASE);
    }
}

FORTRAN(scorep_f_begin, intptr_t *handle, const char *name, int *type, const char *file, int *line, int name_length,
        int file_length)
{
    scorep_f_init(handle, name, type, file, line, name_length, file_length);
    ask(BEGIN, known(handle));
}

FORTRAN(scorep_f_regionbynamebegin, const char *name, int *type, const char *file, int *line, int name_length,
        int file_length)
{
    ask(BEGIN, define_padded(name, name_length, *type, file, file_length, *line));
}

FORTRAN(scorep_f_regionbynameend, const char *name, int length) { ask(END, define_padded(name, length, 0, "", 0, 0)); }
FORTRAN(scorep_f_regionenter, intptr_t *handle) { ask(BEGIN, known(handle)); }
FORTRAN(scorep_f_regionend, intptr_t *handle) { ask(END, known(handle)); }
FORTRAN(scorep_f_enablerecording, void) { SCOREP_User_EnableRecording(); }
FORTRAN(scorep_f_disablerecording, void) { SCOREP_User_DisableRecording(); }
FORTRAN(scorep_f_recordingenabled, int *answer) { *answer = SCOREP_User_RecordingEnabled(); }
FORTRAN(perfrig_unrecorded, void) { ask(UNRECORDED, NULL); }
