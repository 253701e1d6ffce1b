// The driver's own functions for the stand-in in cuda.cpp, with NVIDIA's declarations. Each of the
// cards in $GPUS has one queue, whose work takes real time. A kernel's handle is its name, and its
// grid's width the microseconds that it takes. A copy takes 50 microseconds.
#include <cuda.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <set>
#include <string>
#include <vector>

#include "cuda_stand_in.h"
#include "queues.h"

struct CUgraph_st {
    std::vector<std::pair<const char *, long>> kernels;
};

static queue *queues;
static CUcontext context;
static int device;
static CUgraph capture;
static CUstream capturing;
static std::set<CUdeviceptr> pinned;
const CUdeviceptr DEVICE_MEMORY = 1ull << 60;

static void enqueue(long microseconds)
{
    queue &own = queues[device];
    unsigned long before = own.end, length = 1000 * microseconds;
    do
        next_start = std::max(before, unix_time());
    while (!__atomic_compare_exchange_n(&own.end, &before, next_start + length, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    for (unsigned long at = next_start, end = at + length; at < end; at += PERIOD - at % PERIOD)
        __atomic_fetch_add(&own.busy[at / PERIOD % PERIODS], std::min(end - at, PERIOD - at % PERIOD), __ATOMIC_SEQ_CST);
}

static CUresult await_queue()
{
    for (unsigned long end = queues[device].end; unix_time() < end;)
        ;
    return CUDA_SUCCESS;
}

static CUresult transfer(char direction, size_t bytes, bool blocks)
{
    enqueue(50), copy(context, direction, bytes);
    return blocks ? await_queue() : CUDA_SUCCESS;
}

#define SUCCEED(...) { __VA_ARGS__; return CUDA_SUCCESS; }
CUresult cuInit(unsigned) SUCCEED(queues = map_queues(), start_cuda())
CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice which) SUCCEED(*out = context = create_context(device = which))
CUresult cuCtxGetDevice(CUdevice *out) SUCCEED(*out = device)
CUresult cuMemAlloc(CUdeviceptr *out, size_t) SUCCEED(*out = DEVICE_MEMORY)
CUresult cuMemFree(CUdeviceptr) { return await_queue(); }
CUresult cuMemAllocHost(void **out, size_t bytes) SUCCEED(pinned.insert((CUdeviceptr)(*out = malloc(bytes))))
CUresult cuModuleGetFunction(CUfunction *out, CUmodule, const char *name) SUCCEED(*out = (CUfunction)strdup(name))
CUresult cuFuncGetName(const char **name, CUfunction kernel) SUCCEED(*name = (const char *)kernel)
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) SUCCEED(capture = new CUgraph_st, capturing = stream)
CUresult cuStreamEndCapture(CUstream, CUgraph *out) SUCCEED(*out = capture, capture = nullptr)
CUresult cuGraphInstantiate(CUgraphExec *out, CUgraph graph, unsigned long long) SUCCEED(*out = (CUgraphExec)graph)
CUresult cuStreamSynchronize(CUstream) { return await_queue(); }
CUresult cuMemcpyHtoD(CUdeviceptr, const void *, size_t bytes) { return transfer('i', bytes, true); }
CUresult cuMemcpyDtoH(void *, CUdeviceptr, size_t bytes) { return transfer('o', bytes, true); }
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr, size_t bytes, CUstream) { return transfer(to == DEVICE_MEMORY ? 'i' : 'o', bytes, false); }
CUresult cuMemcpy2D(const CUDA_MEMCPY2D *it) { return transfer('i', it->WidthInBytes * it->Height, true); }
CUresult cuMemcpy3D(const CUDA_MEMCPY3D *it) { return transfer('o', it->WidthInBytes * it->Height * it->Depth, true); }

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
    SUCCEED(*status = capture && stream == capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE)

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice which)
{
    memset(uuid, 0xc0 + which, sizeof *uuid);
    return which < strlen(getenv("GPUS")) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *questions, void **answers, CUdeviceptr address)
{
    if (count != 1 || *questions != CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        abort();
    SUCCEED(*(unsigned *)*answers = address == DEVICE_MEMORY ? CU_MEMORYTYPE_DEVICE : pinned.count(address) ? CU_MEMORYTYPE_HOST : 0)
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned width, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        CUstream stream, void **, void **)
{
    if (!kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    if (capture && stream == capturing)
        SUCCEED(capture->kernels.emplace_back((const char *)kernel, width))
    SUCCEED(enqueue(width), launch(context, (const char *)kernel, width))
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction kernel, void **, void **)
{
    return cuLaunchKernel(kernel, config->gridDimX, 1, 1, 1, 1, 1, 0, config->hStream, nullptr, nullptr);
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream)
    SUCCEED(for (auto [name, width] : ((CUgraph)graph)->kernels) enqueue(width), launch(context, name, width))

// Like the real one, it gives the addresses of the exported functions without asking the loader.
CUresult cuGetProcAddress(const char *name, void **out, int, cuuint64_t, CUdriverProcAddressQueryResult *)
{
    *out = !strcmp(name, "cuGetProcAddress") ? (void *)cuGetProcAddress
           : !strcmp(name, "cuLaunchKernel") ? (void *)cuLaunchKernel
                                             : nullptr;
    return *out ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
