/* Score-P's annotations for C and C++, as perfrig records them. See docs/from-scorep.md.
 *
 * They are empty unless SCOREP_USER_ENABLE is defined, which the flag --user does. Each brings its
 * own semicolon. */
#ifndef SCOREP_USER_H
#define SCOREP_USER_H

#ifdef SCOREP_USER_ENABLE
#include <scorep/SCOREP_User_Functions.h>
#define PERFRIG_IF_USER(...) __VA_ARGS__
#define SCOREP_RECORDING_IS_ON() SCOREP_User_RecordingEnabled()
#else
#define PERFRIG_IF_USER(...)
#define SCOREP_RECORDING_IS_ON() 0
#endif

#define PERFRIG_PASTE(a, b) a##b
#define PERFRIG_ON_LINE(name, line) PERFRIG_PASTE(name, line)
#define PERFRIG_PLACE __FILE__, __LINE__
#define PERFRIG_LAST_FILE &SCOREP_User_LastFileName, &SCOREP_User_LastFileHandle
#define PERFRIG_PARAMETER(kind, name, value) \
    PERFRIG_IF_USER(SCOREP_User_Parameter##kind(NULL, name, value);)

#ifndef SCOREP_USER_FUNCTION_NAME
#define SCOREP_USER_FUNCTION_NAME __func__
#endif

#define SCOREP_USER_REGION_DEFINE(handle) PERFRIG_IF_USER(static SCOREP_User_RegionHandle handle = NULL;)
#define SCOREP_USER_GLOBAL_REGION_DEFINE(handle) PERFRIG_IF_USER(SCOREP_User_RegionHandle handle = NULL;)
#define SCOREP_USER_GLOBAL_REGION_EXTERNAL(handle) PERFRIG_IF_USER(extern SCOREP_User_RegionHandle handle;)
#define SCOREP_USER_REGION_INIT(handle, name, type) \
    PERFRIG_IF_USER(SCOREP_User_RegionInit(&handle, PERFRIG_LAST_FILE, name, type, PERFRIG_PLACE);)
#define SCOREP_USER_REGION_BEGIN(handle, name, type) \
    PERFRIG_IF_USER(SCOREP_User_RegionBegin(&handle, PERFRIG_LAST_FILE, name, type, PERFRIG_PLACE);)
#define SCOREP_USER_REGION_ENTER(handle) PERFRIG_IF_USER(SCOREP_User_RegionEnter(handle);)
#define SCOREP_USER_REGION_END(handle) PERFRIG_IF_USER(SCOREP_User_RegionEnd(handle);)
#define SCOREP_USER_REGION_BY_NAME_BEGIN(name, type) \
    PERFRIG_IF_USER(SCOREP_User_RegionByNameBegin(name, type, PERFRIG_PLACE);)
#define SCOREP_USER_REGION_BY_NAME_END(name) PERFRIG_IF_USER(SCOREP_User_RegionByNameEnd(name);)
#define SCOREP_USER_OA_PHASE_BEGIN(handle, name, type) \
    SCOREP_USER_REGION_BEGIN(handle, name, (type) | SCOREP_USER_REGION_TYPE_PHASE)
#define SCOREP_USER_OA_PHASE_END(handle) SCOREP_USER_REGION_END(handle)

/* C++ only: a region until the end of the scope. */
#define SCOREP_USER_REGION(name, type) \
    SCOREP_USER_REGION_DEFINE(PERFRIG_ON_LINE(perfrig_handle_, __LINE__)) \
    PERFRIG_IF_USER(SCOREP_User_RegionClass PERFRIG_ON_LINE(perfrig_scope_, __LINE__)( \
        &PERFRIG_ON_LINE(perfrig_handle_, __LINE__), name, type, PERFRIG_LAST_FILE, PERFRIG_PLACE);)

#define SCOREP_USER_FUNC_DEFINE()
#define SCOREP_USER_FUNC_BEGIN() \
    SCOREP_USER_REGION_DEFINE(perfrig_function) \
    SCOREP_USER_REGION_BEGIN(perfrig_function, SCOREP_USER_FUNCTION_NAME, SCOREP_USER_REGION_TYPE_FUNCTION)
#define SCOREP_USER_FUNC_END() SCOREP_USER_REGION_END(perfrig_function)

#define SCOREP_RECORDING_ON() PERFRIG_IF_USER(SCOREP_User_EnableRecording();)
#define SCOREP_RECORDING_OFF() PERFRIG_IF_USER(SCOREP_User_DisableRecording();)

/* The rest compiles, but is not recorded. */
#define SCOREP_USER_PARAMETER_INT64(name, value) PERFRIG_PARAMETER(Int64, name, value)
#define SCOREP_USER_PARAMETER_UINT64(name, value) PERFRIG_PARAMETER(Uint64, name, value)
#define SCOREP_USER_PARAMETER_STRING(name, value) PERFRIG_PARAMETER(String, name, value)

#define SCOREP_USER_METRIC_LOCAL(metric) PERFRIG_IF_USER(static SCOREP_SamplingSetHandle metric = 0;)
#define SCOREP_USER_METRIC_GLOBAL(metric) PERFRIG_IF_USER(SCOREP_SamplingSetHandle metric = 0;)
#define SCOREP_USER_METRIC_EXTERNAL(metric) PERFRIG_IF_USER(extern SCOREP_SamplingSetHandle metric;)
#define SCOREP_USER_METRIC_INIT(metric, name, unit, type, context) \
    PERFRIG_IF_USER(SCOREP_User_InitMetric(&metric, name, unit, type, context);)
#define SCOREP_USER_METRIC_INT64(metric, value) PERFRIG_IF_USER(SCOREP_User_TriggerMetricInt64(metric, value);)
#define SCOREP_USER_METRIC_UINT64(metric, value) PERFRIG_IF_USER(SCOREP_User_TriggerMetricUint64(metric, value);)
#define SCOREP_USER_METRIC_DOUBLE(metric, value) PERFRIG_IF_USER(SCOREP_User_TriggerMetricDouble(metric, value);)

#define SCOREP_USER_REWIND_DEFINE(handle) SCOREP_USER_REGION_DEFINE(handle)
#define SCOREP_USER_REWIND_POINT(handle, name) \
    PERFRIG_IF_USER(SCOREP_User_RewindRegionBegin(&handle, PERFRIG_LAST_FILE, name, 0, PERFRIG_PLACE);)
#define SCOREP_USER_REWIND_CHECK(handle, value) PERFRIG_IF_USER(SCOREP_User_RewindRegionEnd(handle, value);)

#define SCOREP_USER_CARTESIAN_TOPOLOGY_DEFINE(topology)
#define SCOREP_USER_CARTESIAN_TOPOLOGY_CREATE(topology, name, dimensions) \
    PERFRIG_IF_USER(SCOREP_User_CartesianTopologyHandle topology = NULL; \
                    SCOREP_User_CartTopologyCreate(&topology, name, dimensions);)
#define SCOREP_USER_CARTESIAN_TOPOLOGY_ADD_DIM(topology, size, is_periodic, name) \
    PERFRIG_IF_USER(SCOREP_User_CartTopologyAddDim(topology, size, is_periodic, name);)
#define SCOREP_USER_CARTESIAN_TOPOLOGY_INIT(topology) PERFRIG_IF_USER(SCOREP_User_CartTopologyInit(topology);)
#define SCOREP_USER_CARTESIAN_TOPOLOGY_SET_COORDS(topology, ...) \
    PERFRIG_IF_USER(SCOREP_User_CartTopologySetCoords(topology, __VA_ARGS__);)

#endif
