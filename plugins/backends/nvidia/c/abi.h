/* The part of CUPTI's binary interface that perfrig uses, so that building needs no CUDA.
 * Names are NVIDIA's, and a test holds each line against NVIDIA's headers: keep one item on a line.
 * Of a structure that only CUPTI makes, the start is declared, which all its versions share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CUPTI_ACTIVITY_KIND_MEMCPY = 1,
    CUPTI_ACTIVITY_KIND_MEMSET = 2,
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = 10,
    CUPTI_ACTIVITY_KIND_MEMCPY2 = 22,
    CUPTI_ACTIVITY_FLAG_FLUSH_FORCED = 1,
    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39,
    CUPTI_API_ENTER = 0,
    CUPTI_CB_DOMAIN_DRIVER_API = 1,
    CUPTI_CB_DOMAIN_RESOURCE = 3,
    CUPTI_CB_DOMAIN_STATE = 6,
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED = 1,
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING = 2,
    CUPTI_CBID_STATE_FATAL_ERROR = 1,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel = 307,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz = 442,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel = 477,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz = 478,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx = 652,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz = 653,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernelMultiDevice = 480,
    CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch = 514,
    CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz = 515,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture = 495,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_ptsz = 496,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2 = 539,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2_ptsz = 540,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph = 720,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph_ptsz = 721,
    CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture = 497,
    CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture_ptsz = 498,
    CUPTI_DRIVER_TRACE_CBID_cuCtxDestroy_v2 = 322,
    CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset = 389,
    CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2 = 545,
    CUPTI_METRIC_TYPE__COUNT = 3,
    CUPTI_PROFILER_TYPE_RANGE_PROFILER = 0,
    CUPTI_AutoRange = 1,
    CUPTI_KernelReplay = 2,
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901,
    CUDA_ERROR_STREAM_CAPTURE_UNJOINED = 904,
};

struct CUpti_ActivityKernel {
    uint32_t kind;
    uint32_t skipped1[3];
    uint64_t start;
    uint64_t end;
    uint64_t completed;
    uint32_t deviceId;
    uint32_t contextId;
    uint32_t streamId;
    uint32_t skipped2[10];
    uint32_t correlationId;
    uint64_t skipped3;
    const char *name;
};

struct CUpti_ActivityMemcpy {
    uint32_t kind;
    uint8_t copyKind;
    uint64_t bytes;
    uint64_t start;
    uint64_t end;
    uint32_t deviceId;
    uint32_t contextId;
    uint32_t streamId;
    uint32_t correlationId;
};

struct CUpti_ActivityMemcpyPtoP {
    uint32_t kind;
    uint8_t copyKind;
    uint64_t bytes;
    uint64_t start;
    uint64_t end;
    uint32_t deviceId;
    uint32_t contextId;
    uint32_t streamId;
    uint32_t skipped[4];
    uint32_t correlationId;
};

struct CUpti_ActivityMemset {
    uint32_t kind;
    uint64_t bytes;
    uint64_t start;
    uint64_t end;
    uint32_t deviceId;
    uint32_t contextId;
    uint32_t streamId;
    uint32_t correlationId;
};

struct CUpti_CallbackData {
    uint32_t callbackSite;
    const char *functionName;
    const void *functionParams;
    void *functionReturnValue;
    const char *symbolName;
    void *context;
    uint32_t contextUid;
    uint64_t *correlationData;
    uint32_t correlationId;
};

struct CUpti_ResourceData {
    void *context;
};

/* In these, `end_` marks the size by which CUPTI tells their versions apart. */
struct CUpti_Profiler_Initialize_Params {
    size_t structSize;
    void *pPriv;
    char end_[0];
};

struct CUpti_Device_GetChipName_Params {
    size_t structSize;
    void *pPriv;
    size_t deviceIndex;
    const char *pChipName;
    char end_[0];
};

struct CUpti_Profiler_GetCounterAvailability_Params {
    size_t structSize;
    void *pPriv;
    void *ctx;
    size_t counterAvailabilityImageSize;
    uint8_t *pCounterAvailabilityImage;
    char end_[0];
};

struct CUpti_Profiler_Host_Initialize_Params {
    size_t structSize;
    void *pPriv;
    uint32_t profilerType;
    const char *pChipName;
    const uint8_t *pCounterAvailabilityImage;
    void *pHostObject;
    char end_[0];
};

struct CUpti_Profiler_Host_Deinitialize_Params {
    size_t structSize;
    void *pPriv;
    void *pHostObject;
    char end_[0];
};

struct CUpti_Profiler_Host_GetSupportedChips_Params {
    size_t structSize;
    void *pPriv;
    size_t numChips;
    const char *const *ppChipNames;
    char end_[0];
};

struct CUpti_Profiler_Host_GetBaseMetrics_Params {
    size_t structSize;
    void *pPriv;
    void *pHostObject;
    uint32_t metricType;
    const char **ppMetricNames;
    size_t numMetrics;
    char end_[0];
};

struct CUpti_Profiler_Host_GetMetricProperties_Params {
    size_t structSize;
    void *pPriv;
    void *pHostObject;
    const char *pMetricName;
    const char *pDescription;
    const char *pHwUnit;
    const char *pDimUnit;
    uint32_t metricType;
    char end_[0];
};

struct CUpti_Profiler_Host_ConfigAddMetrics_Params {
    size_t structSize;
    void *pPriv;
    void *pHostObject;
    const char **ppMetricNames;
    size_t numMetrics;
    char end_[0];
};

struct CUpti_Profiler_Host_GetConfigImageSize_Params {
    size_t structSize;
    void *pPriv;
    void *pHostObject;
    size_t configImageSize;
    char end_[0];
};

struct CUpti_Profiler_Host_GetConfigImage_Params {
    size_t structSize;
    void *pPriv;
    void *pHostObject;
    size_t configImageSize;
    uint8_t *pConfigImage;
    char end_[0];
};

struct CUpti_Profiler_Host_GetNumOfPasses_Params {
    size_t structSize;
    void *pPriv;
    size_t configImageSize;
    uint8_t *pConfigImage;
    size_t numOfPasses;
    char end_[0];
};

struct CUpti_Profiler_Host_EvaluateToGpuValues_Params {
    size_t structSize;
    void *pPriv;
    void *pHostObject;
    const uint8_t *pCounterDataImage;
    size_t counterDataImageSize;
    size_t rangeIndex;
    const char **ppMetricNames;
    size_t numMetrics;
    double *pMetricValues;
    char end_[0];
};

struct CUpti_RangeProfiler_Enable_Params {
    size_t structSize;
    void *pPriv;
    void *ctx;
    void *pRangeProfilerObject;
    char end_[0];
};

struct CUpti_RangeProfiler_Disable_Params {
    size_t structSize;
    void *pPriv;
    void *pRangeProfilerObject;
    char end_[0];
};

struct CUpti_RangeProfiler_GetCounterDataSize_Params {
    size_t structSize;
    void *pPriv;
    void *pRangeProfilerObject;
    const char **pMetricNames;
    size_t numMetrics;
    size_t maxNumOfRanges;
    uint32_t maxNumRangeTreeNodes;
    size_t counterDataSize;
    char end_[0];
};

struct CUpti_RangeProfiler_CounterDataImage_Initialize_Params {
    size_t structSize;
    void *pPriv;
    void *pRangeProfilerObject;
    size_t counterDataSize;
    uint8_t *pCounterData;
    char end_[0];
};

struct CUpti_RangeProfiler_SetConfig_Params {
    size_t structSize;
    void *pPriv;
    void *pRangeProfilerObject;
    size_t configSize;
    const uint8_t *pConfig;
    size_t counterDataImageSize;
    uint8_t *pCounterDataImage;
    uint32_t range;
    uint32_t replayMode;
    size_t maxRangesPerPass;
    uint16_t numNestingLevels;
    uint16_t minNestingLevel;
    size_t passIndex;
    uint16_t targetNestingLevel;
    char end_[0];
};

struct CUpti_RangeProfiler_Start_Params {
    size_t structSize;
    void *pPriv;
    void *pRangeProfilerObject;
    char end_[0];
};

struct CUpti_RangeProfiler_Stop_Params {
    size_t structSize;
    void *pPriv;
    void *pRangeProfilerObject;
    size_t passIndex;
    size_t targetNestingLevel;
    uint8_t isAllPassSubmitted;
    char end_[0];
};

struct CUpti_RangeProfiler_DecodeData_Params {
    size_t structSize;
    void *pPriv;
    void *pRangeProfilerObject;
    size_t numOfRangeDropped;
    char end_[0];
};

struct CUpti_RangeProfiler_GetCounterDataInfo_Params {
    size_t structSize;
    void *pPriv;
    const uint8_t *pCounterDataImage;
    size_t counterDataImageSize;
    size_t numTotalRanges;
    char end_[0];
};
