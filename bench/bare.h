/* NVML called directly, with nothing around it: what gpuvet is measured against. */
#ifndef GPUVET_BENCH_BARE_H
#define GPUVET_BENCH_BARE_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "nvml/abi.h"

static struct {
#define FUNCTION(name, ...)                                               \
    nv_return (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) \
                                     */
#include "nvml/functions.def"
#undef FUNCTION
} bare;

#define BIND(library, name) (bare.name = dlsym(library, "nvml" #name))

static inline void expect_success(nv_return code)
{
    if (code != NV_SUCCESS) {
        fprintf(stderr, "NVML failed with code %u\n", code);
        exit(1);
    }
}

/* Starts NVML and returns GPU 0. */
static inline nv_device bare_start(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library || !BIND(library, Init_v2) || !BIND(library, DeviceGetHandleByIndex_v2) ||
        !BIND(library, DeviceGetUtilizationRates) || !BIND(library, DeviceGetMemoryInfo_v2) ||
        !BIND(library, DeviceGetTemperature) || !BIND(library, DeviceGetPowerUsage) ||
        !BIND(library, DeviceGetClockInfo) || !BIND(library, DeviceGetName) ||
        !BIND(library, DeviceGetUUID)) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    nv_device device;
    expect_success(bare.Init_v2());
    expect_success(bare.DeviceGetHandleByIndex_v2(0, &device));
    return device;
}

/* Utilisation, memory, temperature, power and the SM clock; returns something of each. */
static inline uint64_t bare_read_five(nv_device device)
{
    struct nv_utilization utilization;
    struct nv_memory_v2 memory = {.version = NV_VERSION_OF(memory, 2)};
    unsigned celsius;
    unsigned milliwatts;
    unsigned megahertz;
    expect_success(bare.DeviceGetUtilizationRates(device, &utilization));
    expect_success(bare.DeviceGetMemoryInfo_v2(device, &memory));
    expect_success(bare.DeviceGetTemperature(device, NV_TEMPERATURE_GPU, &celsius));
    expect_success(bare.DeviceGetPowerUsage(device, &milliwatts));
    expect_success(bare.DeviceGetClockInfo(device, NV_CLOCK_SM, &megahertz));
    return utilization.gpu + memory.used + celsius + milliwatts + megahertz;
}

#endif
