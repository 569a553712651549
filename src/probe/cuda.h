/* The calls of libcuda that the probe makes. Handles are opaque pointers, and a device an int. */
#ifndef GPUVET_PROBE_CUDA_H
#define GPUVET_PROBE_CUDA_H

#include <stddef.h>

typedef unsigned long long device_address;

#define CUDA_FUNCTIONS(X)                                                                       \
    X(cuInit, unsigned flags)                                                                   \
    X(cuGetErrorName, int code, const char **name)                                              \
    X(cuDeviceGetByPCIBusId, int *device, const char *bus_id)                                   \
    X(cuDeviceGetAttribute, int *value, int attribute, int device)                              \
    X(cuDeviceCanAccessPeer, int *can, int device, int peer)                                    \
    X(cuCtxCreate_v2, void **context, unsigned flags, int device)                               \
    X(cuCtxDestroy_v2, void *context)                                                           \
    X(cuCtxSetCurrent, void *context)                                                           \
    X(cuCtxEnablePeerAccess, void *peer, unsigned flags)                                        \
    X(cuCtxDisablePeerAccess, void *peer)                                                       \
    X(cuModuleLoadData, void **module, const void *ptx)                                         \
    X(cuModuleGetFunction, void **function, void *module, const char *name)                     \
    X(cuMemGetInfo_v2, size_t *free, size_t *total)                                             \
    X(cuMemAlloc_v2, device_address *address, size_t size)                                      \
    X(cuMemFree_v2, device_address address)                                                     \
    X(cuMemHostAlloc, void **address, size_t size, unsigned flags)                              \
    X(cuMemcpyAsync, device_address to, device_address from, size_t size, void *stream)         \
    X(cuStreamCreate, void **stream, unsigned flags)                                            \
    X(cuStreamQuery, void *stream)                                                              \
    X(cuStreamSynchronize, void *stream)                                                        \
    X(cuEventCreate, void **event, unsigned flags)                                              \
    X(cuEventRecord, void *event, void *stream)                                                 \
    X(cuEventElapsedTime, float *milliseconds, void *start, void *end)                          \
    X(cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,        \
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size, void *stream, \
      void **arguments, void **extra)

struct cuda {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the name is being declared.
#define X(name, ...) int (*name)(__VA_ARGS__);
    CUDA_FUNCTIONS(X)
#undef X
};

enum {
    CU_DEVICE_ATTRIBUTE_CLOCK_RATE = 13, /* kHz */
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE = 36,
    CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH = 37,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,

    CU_CTX_SCHED_BLOCKING_SYNC = 4,
    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_STREAM_NON_BLOCKING = 1,

    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_STUB_LIBRARY = 34,
    CUDA_ERROR_DEVICE_UNAVAILABLE = 46,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_DEVICE = 101,
    CUDA_ERROR_DEVICE_NOT_LICENSED = 102,
    CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
    CUDA_ERROR_INVALID_PTX = 218,
    CUDA_ERROR_JIT_COMPILER_NOT_FOUND = 221,
    CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    CUDA_ERROR_JIT_COMPILATION_DISABLED = 223,
    CUDA_ERROR_OPERATING_SYSTEM = 304,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_NOT_PERMITTED = 800,
    CUDA_ERROR_NOT_SUPPORTED = 801,
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803,
    CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE = 804,
};

#endif
