/* Score-P's annotations for Fortran, as perfrig records them. See docs/from-scorep.md.
 *
 * Include it with the preprocessor. They are empty unless SCOREP_USER_ENABLE is defined, which the
 * flag --user does. No expansion has the file's name, which could make the line too long. */
#ifdef SCOREP_USER_ENABLE
#define SCOREP_USER_REGION_DEFINE(h) integer*8, save :: h = -1
#define SCOREP_USER_REGION_INIT(h,name,kind) call SCOREP_F_Init(h,name,kind,"",__LINE__)
#define SCOREP_USER_REGION_BEGIN(h,name,kind) call SCOREP_F_Begin(h,name,kind,"",__LINE__)
#define SCOREP_USER_REGION_ENTER(h) call SCOREP_F_RegionEnter(h)
#define SCOREP_USER_REGION_END(h) call SCOREP_F_RegionEnd(h)
#define SCOREP_USER_REGION_BY_NAME_BEGIN(name,kind) call SCOREP_F_RegionByNameBegin(name,kind,"",0)
#define SCOREP_USER_REGION_BY_NAME_END(name) call SCOREP_F_RegionByNameEnd(name)
#define SCOREP_RECORDING_ON() call SCOREP_F_EnableRecording()
#define SCOREP_RECORDING_OFF() call SCOREP_F_DisableRecording()
#define PERFRIG_UNRECORDED call perfrig_unrecorded()
#define SCOREP_RECORDING_IS_ON(answer) call SCOREP_F_RecordingEnabled(answer)
#else
#define SCOREP_USER_REGION_DEFINE(h)
#define SCOREP_USER_REGION_INIT(h,name,kind)
#define SCOREP_USER_REGION_BEGIN(h,name,kind)
#define SCOREP_USER_REGION_ENTER(h)
#define SCOREP_USER_REGION_END(h)
#define SCOREP_USER_REGION_BY_NAME_BEGIN(name,kind)
#define SCOREP_USER_REGION_BY_NAME_END(name)
#define SCOREP_RECORDING_ON()
#define SCOREP_RECORDING_OFF()
#define PERFRIG_UNRECORDED
#define SCOREP_RECORDING_IS_ON(answer) answer = .false.
#endif

#define SCOREP_USER_REGION_HANDLE integer*8
#define SCOREP_USER_INVALID_REGION -1
#define SCOREP_USER_REGION_TYPE_COMMON 0
#define SCOREP_USER_REGION_TYPE_FUNCTION 1
#define SCOREP_USER_REGION_TYPE_LOOP 2
#define SCOREP_USER_REGION_TYPE_DYNAMIC 4
#define SCOREP_USER_REGION_TYPE_PHASE 8

#define SCOREP_USER_FUNC_DEFINE() SCOREP_USER_REGION_DEFINE(prgfh)
#define SCOREP_USER_FUNC_BEGIN(name) SCOREP_USER_REGION_BEGIN(prgfh,name,1)
#define SCOREP_USER_FUNC_END() SCOREP_USER_REGION_END(prgfh)
#define SCOREP_USER_OA_PHASE_BEGIN(h,name,kind) SCOREP_USER_REGION_BEGIN(h,name,8)
#define SCOREP_USER_OA_PHASE_END(h) SCOREP_USER_REGION_END(h)
#define SCOREP_USER_GLOBAL_REGION_DEFINE(h)
#define SCOREP_USER_GLOBAL_REGION_EXTERNAL(h)

/* The rest compiles, but is not recorded. */
#define SCOREP_USER_PARAMETER_HANDLE integer*8
#define SCOREP_USER_INVALID_PARAMETER -1
#define SCOREP_USER_PARAMETER_DEFINE(h)
#define SCOREP_USER_PARAMETER_INT64(h,name,number) PERFRIG_UNRECORDED
#define SCOREP_USER_PARAMETER_UINT64(h,name,number) PERFRIG_UNRECORDED
#define SCOREP_USER_PARAMETER_STRING(h,name,text) PERFRIG_UNRECORDED

#define SCOREP_USER_METRIC_HANDLE integer*8
#define SCOREP_USER_INVALID_METRIC -1
#define SCOREP_USER_METRIC_LOCAL(h)
#define SCOREP_USER_METRIC_GLOBAL(h)
#define SCOREP_USER_METRIC_EXTERNAL(h)
#define SCOREP_USER_METRIC_INIT(h,name,unit,kind,context)
#define SCOREP_USER_METRIC_INT64(h,number) PERFRIG_UNRECORDED
#define SCOREP_USER_METRIC_UINT64(h,number) PERFRIG_UNRECORDED
#define SCOREP_USER_METRIC_DOUBLE(h,number) PERFRIG_UNRECORDED

#define SCOREP_USER_REWIND_DEFINE(h)
#define SCOREP_USER_REWIND_POINT(h,name)
#define SCOREP_USER_REWIND_CHECK(h,condition)

#define SCOREP_USER_TOPOLOGY_HANDLE integer*8
#define SCOREP_USER_INVALID_TOPOLOGY -1
#define SCOREP_USER_CARTESIAN_TOPOLOGY_DEFINE(h)
#define SCOREP_USER_CARTESIAN_TOPOLOGY_CREATE(h,name,dimensions)
#define SCOREP_USER_CARTESIAN_TOPOLOGY_ADD_DIM(h,length,periodic,name)
#define SCOREP_USER_CARTESIAN_TOPOLOGY_INIT(h)
#define SCOREP_USER_CARTESIAN_TOPOLOGY_SET_COORDS(h,dimensions,place)
