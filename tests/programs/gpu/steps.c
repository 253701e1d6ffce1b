/* Uses CUDA's driver as its runtime and its libraries do. Tests find lines by their comments. */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MUST(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(1)) : (void)0)
#define LAUNCH(function, kernel, microseconds, stream) MUST(function(kernel, microseconds, 1, 1, 1, 1, 1, 0, stream, NULL, NULL))
#define STEP static __attribute__((noinline)) void

static CUfunction solve, halo;
static CUdeviceptr on_gpu;
static char pageable[1 << 20], *pinned;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

STEP prepare(double seconds)
{
    for (double start = now(); now() - start < seconds;) for (volatile int at = 0; at < 1000; at++); /* prepare */
}

STEP launch_three_ways(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    typeof(&cuGetProcAddress) find = dlsym(driver, "cuGetProcAddress_v2");
    typeof(&cuLaunchKernel) by_name = dlsym(driver, "cuLaunchKernel"), from_driver;
    MUST(find("cuGetProcAddress", (void **)&find, 12000, 0, NULL));
    MUST(find("cuLaunchKernel", (void **)&from_driver, 4000, 0, NULL));
    for (int at = 0; at < 300; at++) {
        LAUNCH(cuLaunchKernel, at % 3 ? solve : halo, 100, NULL); /* linked */
        LAUNCH(by_name, solve, 200, NULL); /* by name */
        LAUNCH(from_driver, solve, 300, NULL); /* from the driver */
    }
    if (cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL) != CUDA_ERROR_INVALID_HANDLE)
        abort();
}

STEP use_graph(void)
{
    CUgraph graph;
    CUgraphExec replay;
    CUlaunchConfig config = {.gridDimX = 10, .hStream = (CUstream)16};
    MUST(cuStreamBeginCapture(config.hStream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int at = 0; at < 5; at++)
        MUST(cuLaunchKernelEx(&config, halo, NULL, NULL));
    LAUNCH(cuLaunchKernel, halo, 70, NULL); /* beside the capture */
    MUST(cuStreamEndCapture(config.hStream, &graph)), MUST(cuGraphInstantiate(&replay, graph, 0));
    for (int at = 0; at < 4; at++)
        MUST(cuGraphLaunch(replay, NULL)); /* graph */
}

STEP copy(void)
{
    CUDA_MEMCPY2D flat = {.srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = pinned, .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .WidthInBytes = 30, .Height = 7};
    CUDA_MEMCPY3D solid = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = on_gpu, .dstMemoryType = CU_MEMORYTYPE_HOST,
                           .dstHost = pageable, .WidthInBytes = 30, .Height = 7, .Depth = 2};
    MUST(cuMemcpyHtoD(on_gpu, pageable, 1000)); /* pageable in */
    MUST(cuMemcpyDtoH(pinned, on_gpu, 2000)); /* pinned out */
    MUST(cuMemcpyAsync(on_gpu, (CUdeviceptr)pinned, 3000, NULL)); /* pinned in */
    MUST(cuMemcpy2D(&flat)); /* flat */
    MUST(cuMemcpy3D(&solid)); /* solid */
}

STEP known_work(void)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("mine");
    nvtxEventAttributes_t range = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    range.message.registered = nvtxDomainRegisterStringA(domain, "graphs");
    nvtxRangePushA("all");
    launch_three_ways();
    nvtxDomainRangePushEx(domain, &range);
    use_graph();
    nvtxDomainRangePop(domain);
    nvtxRangePop();
    nvtxRangePushW(L"copies");
    copy();
    nvtxRangePop();
    prepare(0.2);
}

/* The arguments are a mode, and the device or else 0. */
int main(int count, char **words)
{
    CUcontext context;
    MUST(cuInit(0)), MUST(cuDevicePrimaryCtxRetain(&context, count > 2 ? atoi(words[2]) : 0));
    MUST(cuModuleGetFunction(&solve, NULL, "_Z5solveIdEvPT_")), MUST(cuModuleGetFunction(&halo, NULL, "halo"));
    MUST(cuMemAlloc(&on_gpu, sizeof pageable)), MUST(cuMemAllocHost((void **)&pinned, sizeof pageable));
    if (!strcmp(words[1], "known"))
        known_work();
    if (!strcmp(words[1], "stray")) {
        LAUNCH(cuLaunchKernel, halo, 5, NULL);
        MUST(cuDevicePrimaryCtxRetain(&context, 1));
    }
    /* UCX rewrites the code of this function, and so must find the driver's own. */
    Dl_info holder;
    if (!dladdr(dlsym(RTLD_DEFAULT, "cuMemFree_v2"), &holder) || !strstr(holder.dli_fname, "libcuda"))
        abort();
    for (double start = now(); strcmp(words[1], "known") && now() - start < 2;) {
        LAUNCH(cuLaunchKernel, solve, strcmp(words[1], "starved") ? 100000 : 2000, NULL); /* step */
        prepare(0.02);
        MUST(cuStreamSynchronize(NULL)); /* wait */
    }
    puts("done");
}
