// Planted causes for a real GPU, each with a healthy twin. The first argument names one.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <nvtx3/nvToolsExt.h>
#include <string>

const size_t BYTES = 64 << 20;
static char *on_gpu;

static void must(cudaError_t error)
{
    if (error != cudaSuccess)
        fprintf(stderr, "%s\n", cudaGetErrorString(error)), exit(1);
}

static double now()
{
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

__device__ void take(long microseconds)
{
    unsigned long long start, time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    while (time - start < 1000 * microseconds);
}

__global__ void work(long microseconds) { take(microseconds); }
template <class Number> __global__ void bump(Number *value) { ++*value; }

#define STEP static __attribute__((noinline)) void

STEP prepare(double seconds)
{
    for (double start = now(); now() - start < seconds;)
        ;
}

STEP solve(long microseconds, cudaStream_t stream = 0)
{
    work<<<1, 1, 0, stream>>>(microseconds);
    must(cudaPeekAtLastError());
}

STEP update(cudaStream_t stream = 0)
{
    for (int at = 0; at < 1000; at++)
        bump<<<1, 1, 0, stream>>>((int *)on_gpu);
}

STEP await_step() { must(cudaDeviceSynchronize()); }
STEP upload(const void *from) { must(cudaMemcpy(on_gpu, from, BYTES, cudaMemcpyHostToDevice)); }
STEP send(const void *from, cudaStream_t stream) { must(cudaMemcpyAsync(on_gpu, from, BYTES, cudaMemcpyHostToDevice, stream)); }

STEP fetch_residual()
{
    int value;
    must(cudaMemcpy(&value, on_gpu, sizeof value, cudaMemcpyDeviceToHost));
}

STEP use_scratch()
{
    void *scratch;
    must(cudaMalloc(&scratch, 8 << 20));
    solve(100);
    must(cudaFree(scratch));
}

// Four streams run 50 kernels of 4 ms side by side, a graph runs 1,000 kernels three times, and
// 10 copies follow.
static void known_work(cudaStream_t *streams, cudaGraphExec_t graph, const void *pinned)
{
    nvtxRangePushA("whole");
    nvtxRangePushA("streams");
    for (int at = 0; at < 200; at++)
        solve(4000, streams[at % 4]);
    await_step();
    nvtxRangePop();
    for (int at = 0; at < 3; at++)
        must(cudaGraphLaunch(graph, streams[0]));
    await_step();
    for (int at = 0; at < 10; at++)
        upload(pinned);
    nvtxRangePop();
}

int main(int, char **words)
{
    std::string mode = words[1];
    char *pageable = (char *)memset(malloc(BYTES), 1, BYTES), *pinned;
    cudaStream_t streams[4];
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    must(cudaMalloc(&on_gpu, BYTES)), must(cudaMallocHost(&pinned, BYTES));
    for (cudaStream_t &stream : streams)
        must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    must(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
    update(streams[0]);
    must(cudaStreamEndCapture(streams[0], &graph)), must(cudaGraphInstantiate(&replay, graph));
    if (mode == "known")
        return known_work(streams, replay, pinned), 0;

    long steps = 0;
    double start = now();
    for (; now() - start < 3; steps++) {
        if (mode == "starved")
            prepare(0.02), solve(5000);
        else if (mode == "fed")
            solve(10000), prepare(0.005), await_step();
        else if (mode == "tiny")
            update();
        else if (mode == "graph")
            must(cudaGraphLaunch(replay, streams[0])), steps % 50 ? void() : await_step();
        else if (mode == "wait")
            prepare(40e-6), solve(50), await_step();
        else if (mode == "value")
            prepare(40e-6), solve(50), fetch_residual();
        else if (mode == "free")
            use_scratch();
        else if (mode == "queued")
            prepare(40e-6), solve(50);
        else if (mode == "pageable")
            upload(pageable), solve(2000);
        else if (mode == "pinned")
            upload(pinned), solve(1000);
        else if (mode == "in-stream")
            send(pinned, streams[0]), solve(1000, streams[0]), await_step();
        else if (mode == "overlapped")
            solve(4000, streams[0]), send(pinned, streams[1]), await_step();
        else
            return 2;
    }
    await_step();
    printf("%g\n", (now() - start) / steps);
}
