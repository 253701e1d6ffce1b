/* perfrig's own declarations of Score-P's user interface. SCOREP_User.h has the macros for them. */
#ifndef SCOREP_USER_FUNCTIONS_H
#define SCOREP_USER_FUNCTIONS_H

#include <stddef.h>
#include <stdint.h>
#ifndef __cplusplus
#include <stdbool.h>
#endif

typedef struct SCOREP_User_Region *SCOREP_User_RegionHandle;
typedef struct SCOREP_User_Topology *SCOREP_User_CartesianTopologyHandle;
typedef uint32_t SCOREP_User_RegionType;
typedef uint32_t SCOREP_User_MetricType;
typedef uint32_t SCOREP_SourceFileHandle;
typedef uint32_t SCOREP_SamplingSetHandle;
typedef uint64_t SCOREP_User_ParameterHandle;

#define SCOREP_USER_INVALID_REGION NULL
#define SCOREP_USER_INVALID_CARTESIAN_TOPOLOGY NULL
#define SCOREP_USER_INVALID_PARAMETER (~(SCOREP_User_ParameterHandle)0)
#define SCOREP_INVALID_SOURCE_FILE 0
#define SCOREP_INVALID_SAMPLING_SET 0

/* These can be combined with '|'. */
#define SCOREP_USER_REGION_TYPE_COMMON 0
#define SCOREP_USER_REGION_TYPE_FUNCTION 1
#define SCOREP_USER_REGION_TYPE_LOOP 2
#define SCOREP_USER_REGION_TYPE_DYNAMIC 4
#define SCOREP_USER_REGION_TYPE_PHASE 8

#define SCOREP_USER_METRIC_TYPE_INT64 0
#define SCOREP_USER_METRIC_TYPE_UINT64 1
#define SCOREP_USER_METRIC_TYPE_DOUBLE 2
#define SCOREP_USER_METRIC_CONTEXT_GLOBAL 0
#define SCOREP_USER_METRIC_CONTEXT_CALLPATH 1

/* Code that calls the functions itself passes the addresses of these. perfrig never looks at them. */
static const char *SCOREP_User_LastFileName __attribute__((unused));
static SCOREP_SourceFileHandle SCOREP_User_LastFileHandle __attribute__((unused));

#ifdef __cplusplus
extern "C" {
#endif

/* Init gives a handle its name, and Enter begins a visit. Begin does both. */
void SCOREP_User_RegionInit(SCOREP_User_RegionHandle *handle, const char **unused_name,
                            SCOREP_SourceFileHandle *unused_file, const char *name,
                            SCOREP_User_RegionType type, const char *file, uint32_t line);
void SCOREP_User_RegionBegin(SCOREP_User_RegionHandle *handle, const char **unused_name,
                             SCOREP_SourceFileHandle *unused_file, const char *name,
                             SCOREP_User_RegionType type, const char *file, uint32_t line);
void SCOREP_User_RegionEnter(SCOREP_User_RegionHandle handle);
void SCOREP_User_RegionEnd(SCOREP_User_RegionHandle handle);
void SCOREP_User_RegionByNameBegin(const char *name, SCOREP_User_RegionType type, const char *file,
                                   uint32_t line);
void SCOREP_User_RegionByNameEnd(const char *name);

void SCOREP_User_EnableRecording(void);
void SCOREP_User_DisableRecording(void);
bool SCOREP_User_RecordingEnabled(void);

/* These values are not recorded, and the profile says so. */
void SCOREP_User_ParameterInt64(SCOREP_User_ParameterHandle *handle, const char *name, int64_t value);
void SCOREP_User_ParameterUint64(SCOREP_User_ParameterHandle *handle, const char *name, uint64_t value);
void SCOREP_User_ParameterString(SCOREP_User_ParameterHandle *handle, const char *name, const char *value);
void SCOREP_User_TriggerMetricInt64(SCOREP_SamplingSetHandle metric, int64_t value);
void SCOREP_User_TriggerMetricUint64(SCOREP_SamplingSetHandle metric, uint64_t value);
void SCOREP_User_TriggerMetricDouble(SCOREP_SamplingSetHandle metric, double value);

/* These have no effect. */
void SCOREP_User_RegionSetGroup(SCOREP_User_RegionHandle handle, const char *group);
void SCOREP_User_InitMetric(SCOREP_SamplingSetHandle *metric, const char *name, const char *unit,
                            SCOREP_User_MetricType type, int8_t context);
void SCOREP_User_RewindRegionBegin(SCOREP_User_RegionHandle *handle, const char **unused_name,
                                   SCOREP_SourceFileHandle *unused_file, const char *name,
                                   SCOREP_User_RegionType type, const char *file, uint32_t line);
void SCOREP_User_RewindRegionEnter(SCOREP_User_RegionHandle handle);
void SCOREP_User_RewindRegionEnd(SCOREP_User_RegionHandle handle, bool rewinds);
void SCOREP_User_CartTopologyCreate(SCOREP_User_CartesianTopologyHandle *topology, const char *name,
                                    uint32_t dimensions);
void SCOREP_User_CartTopologyAddDim(SCOREP_User_CartesianTopologyHandle topology, uint32_t size,
                                    bool is_periodic, const char *name);
void SCOREP_User_CartTopologyInit(SCOREP_User_CartesianTopologyHandle topology);
void SCOREP_User_CartTopologySetCoords(SCOREP_User_CartesianTopologyHandle topology, uint32_t dimensions, ...);

#ifdef __cplusplus
}

/* A region that lasts as long as the object. It is always inlined, since a region ends at the latest
 * with the measured function that began it. */
class SCOREP_User_RegionClass {
public:
    __attribute__((always_inline, no_instrument_function))
    SCOREP_User_RegionClass(SCOREP_User_RegionHandle *handle, const char *name, SCOREP_User_RegionType type,
                            const char **unused_name, SCOREP_SourceFileHandle *unused_file, const char *file,
                            uint32_t line)
        : handle_(handle)
    {
        SCOREP_User_RegionBegin(handle, unused_name, unused_file, name, type, file, line);
    }

    __attribute__((always_inline, no_instrument_function)) ~SCOREP_User_RegionClass()
    {
        SCOREP_User_RegionEnd(*handle_);
    }

private:
    SCOREP_User_RegionClass(const SCOREP_User_RegionClass &);
    SCOREP_User_RegionClass &operator=(const SCOREP_User_RegionClass &);

    SCOREP_User_RegionHandle *handle_;
};
#endif

#endif
