//! NVIDIA GPUs, through NVML and CUPTI.
