// Each mode prints the numbers that perfrig should find.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cuda_fp16.h>
#include <string>

const int BLOCKS = 1024, THREADS = 256, STEPS = 4096, LAUNCHES = 10;

static void must(cudaError_t error)
{
    if (error != cudaSuccess)
        fprintf(stderr, "%s\n", cudaGetErrorString(error)), exit(1);
}

__device__ double step(double x, double a) { return __fma_rn(x, a, a); }
__device__ float step(float x, float a) { return __fmaf_rn(x, a, a); }
__device__ __half2 step(__half2 x, __half2 a) { return __hfma2(x, a, a); }

template <class Number> __global__ void arithmetic(Number *data)
{
    Number *own = data + 2 * (blockIdx.x * THREADS + threadIdx.x), x = own[0], a = own[1];
#pragma unroll 64
    for (int at = 0; at < STEPS; at++)
        x = step(x, a);
    *own = x;
}

extern "C" __global__ void stream(const float *from, float *to)
{
    size_t at = (size_t)blockIdx.x * THREADS + threadIdx.x;
    to[at] = from[at];
}

extern "C" __global__ void spin(unsigned long long nanoseconds)
{
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < nanoseconds);
}

template <class Number> static Number *allocate(size_t count)
{
    Number *data;
    must(cudaMalloc(&data, count * sizeof(Number)));
    must(cudaMemset(data, 0, count * sizeof(Number)));
    return data;
}

template <class Number> static void operations(int lanes)
{
    Number *data = allocate<Number>(2 * BLOCKS * THREADS);
    for (int at = 0; at < LAUNCHES; at++)
        arithmetic<<<BLOCKS, THREADS>>>(data);
    printf("%d %f\n", LAUNCHES, 2e-6 * lanes * BLOCKS * THREADS * STEPS * LAUNCHES);
}

static double now()
{
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int main(int, char **words)
{
    std::string mode = words[1];
    if (mode == "uuid") {
        cudaDeviceProp device;
        must(cudaGetDeviceProperties(&device, 0));
        printf("GPU");
        for (int at = 0; at < 16; at++)
            printf("%s%02x", at == 0 || (at >= 4 && at <= 10 && at % 2 == 0) ? "-" : "",
                   (unsigned char)device.uuid.bytes[at]);
        puts("");
    } else if (mode == "DP") {
        operations<double>(1);
    } else if (mode == "SP") {
        operations<float>(1);
    } else if (mode == "HP") {
        operations<__half2>(2);
    } else if (mode == "bytes") {
        // So large that what stays in the L2 cache is below 1%.
        size_t room, total;
        must(cudaMemGetInfo(&room, &total));
        size_t blocks = std::min(room / 3, (size_t)12 << 30) / (THREADS * sizeof(float));
        float *from = allocate<float>(blocks * THREADS), *to = allocate<float>(blocks * THREADS);
        for (int at = 0; at < LAUNCHES; at++)
            stream<<<blocks, THREADS>>>(from, to);
        double elements = 1.0 * blocks * THREADS * LAUNCHES;
        printf("%f %f %.0f\n", 4e-9 * elements, 4e-9 * elements, elements / 32);
    } else if (mode == "events") {
        const int bytes = 64 << 20, launches = 50;
        cudaEvent_t start, end;
        float milliseconds;
        must(cudaEventCreate(&start)), must(cudaEventCreate(&end));
        must(cudaMemcpy(allocate<char>(bytes), calloc(1, bytes), bytes, cudaMemcpyHostToDevice));
        // The first launch also loads the kernel.
        spin<<<1, 1>>>(0);
        must(cudaEventRecord(start));
        for (int at = 0; at < launches; at++)
            spin<<<1, 1>>>(20000000);
        must(cudaEventRecord(end)), must(cudaEventSynchronize(end));
        must(cudaEventElapsedTime(&milliseconds, start, end));
        printf("%d %f %d\n", 1 + launches, milliseconds / 1e3, bytes);
    } else if (mode == "load") {
        float *data = allocate<float>(2 * BLOCKS * THREADS);
        for (double start = now(); now() - start < 20; must(cudaDeviceSynchronize()))
            for (int at = 0; at < 100; at++)
                arithmetic<<<BLOCKS, THREADS>>>(data);
    }
    must(cudaGetLastError()), must(cudaDeviceSynchronize());
}
