"""Training loops for a real GPU. The first argument names one, and the second gives its seconds.

With 0 seconds it takes turns with other processes on one core. For each line of the pipe NAME.in
it runs that many steps, and writes their seconds to NAME.out. The third argument is NAME.
"""

import os
import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Pictures(Dataset):
    def __len__(self):
        return 1 << 20

    def __getitem__(self, index):
        start = time.thread_time()
        while time.thread_time() - start < 1e-3:
            sum(range(100))
        return torch.full((3, 64, 64), 0.5), index % 10


def convolutions():
    block = [(nn.Conv2d(256, 256, 3, padding=1), nn.BatchNorm2d(256), nn.ReLU()) for _ in range(16)]
    last = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10)]
    return nn.Sequential(nn.Conv2d(3, 256, 3, stride=2), *sum(block, ()), *last)


def perceptron():
    return nn.Sequential(*[layer for _ in range(6) for layer in (nn.Linear(64, 64), nn.ReLU())])


def step(inputs, labels):
    with torch.autocast("cuda", torch.bfloat16, enabled=inputs.dim() > 2):
        loss = nn.functional.cross_entropy(model(inputs), labels)
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.sub_(parameter.grad, alpha=1e-3)
            parameter.grad = None


def fixed():
    while True:
        yield inputs, labels


def loaded(workers):
    for pictures, labels in DataLoader(Pictures(), 64, num_workers=workers, pin_memory=True):
        yield pictures.cuda(non_blocking=True), labels.cuda(non_blocking=True)


def copied():
    cache = torch.ones(64 << 20)
    while True:
        cache.cuda()
        yield inputs, labels


def logged():
    while True:
        for parameter in model.parameters():
            parameter.norm().item(), parameter.mean().item(), parameter.max().item()
        yield inputs, labels


def profiled():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(5):
            step(inputs, labels)
        torch.cuda.synchronize()
    events = [event for event in profile.events() if event.device_type.name == "CUDA"]
    print(len(events), sum(event.device_time for event in events))


mode, seconds = sys.argv[1], float(sys.argv[2])
is_small = mode in ("tiny", "graph")
model = (perceptron() if is_small else convolutions()).cuda()
inputs = torch.randn(*((64, 64) if is_small else (64, 3, 64, 64)), device="cuda")
labels = torch.zeros(64, dtype=torch.long, device="cuda")
workers = {"loader": 0, "one-worker": 1, "workers": 8}.get(mode)
batches = {"pageable": copied, "item": logged}.get(mode, fixed)() if workers is None else loaded(workers)

with torch.cuda.stream(torch.cuda.Stream() if mode == "graph" else None):
    for _ in range(3):
        step(*next(batches))
torch.cuda.synchronize()
if mode == "profiler":
    profiled()
    sys.exit()
if mode == "graph":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(inputs, labels)

if seconds == 0:
    core = max(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), [core])
    with open(f"{sys.argv[3]}.in") as turns, open(f"{sys.argv[3]}.out", "w") as times:
        for line in turns:
            start = time.perf_counter()
            for _ in range(int(line)):
                step(inputs, labels)
            torch.cuda.synchronize()
            print(time.perf_counter() - start, file=times, flush=True)
    sys.exit()

steps, start = 0, time.perf_counter()
for batch in batches:
    with torch.cuda.nvtx.range("step"):
        graph.replay() if mode == "graph" else step(*batch)
    steps += 1
    if time.perf_counter() - start > seconds:
        break
torch.cuda.synchronize()
print((time.perf_counter() - start) / steps)
