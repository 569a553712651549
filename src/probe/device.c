/* A lane's context, memory, kernels and timer. */
#include "probe/probe.h"

#include <string.h>

#include "probe/kernels.inc"

enum { FIRST_WITH_TENSOR_CORES = 7, PATTERN_BLOCKS_EACH = 2 };

static bool load_kernels(struct lane *lane)
{
    void *module;
    bool has_tensor_cores = lane->generation >= FIRST_WITH_TENSOR_CORES;
    return CUDA(lane, cuModuleLoadData, &module,
                has_tensor_cores ? ptx_for_sm_70 : ptx_for_sm_35) &&
           CUDA(lane, cuModuleGetFunction, &lane->fill, module, "fill") &&
           CUDA(lane, cuModuleGetFunction, &lane->verify, module, "verify") &&
           (!has_tensor_cores ||
            CUDA(lane, cuModuleGetFunction, &lane->multiply, module, "multiply"));
}

bool device_open(struct lane *lane)
{
    bool is_open =
        CUDA(lane, cuInit, 0) && CUDA(lane, cuDeviceGetByPCIBusId, &lane->device, lane->bus_id) &&
        CUDA(lane, cuDeviceGetAttribute, &lane->multiprocessors,
             CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, lane->device) &&
        CUDA(lane, cuDeviceGetAttribute, &lane->generation,
             CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, lane->device) &&
        CUDA(lane, cuCtxCreate_v2, &lane->context, CU_CTX_SCHED_BLOCKING_SYNC, lane->device) &&
        load_kernels(lane) && CUDA(lane, cuStreamCreate, &lane->stream, CU_STREAM_NON_BLOCKING) &&
        CUDA(lane, cuStreamCreate, &lane->side_stream, CU_STREAM_NON_BLOCKING) &&
        CUDA(lane, cuEventCreate, &lane->events[0], 0) &&
        CUDA(lane, cuEventCreate, &lane->events[1], 0) &&
        CUDA(lane, cuMemHostAlloc, (void **)&lane->tally, sizeof *lane->tally,
             CU_MEMHOSTALLOC_DEVICEMAP);
    if (is_open)
        memset(lane->tally, 0, sizeof *lane->tally);
    return is_open;
}

bool device_allocate(struct lane *lane, size_t most)
{
    const size_t spare = 256 * MIB; /* For the driver's own needs. */
    size_t free_size;
    size_t total;
    if ((lane->memory && !CUDA(lane, cuMemFree_v2, lane->memory)) ||
        !CUDA(lane, cuMemGetInfo_v2, &free_size, &total))
        return false;
    size_t size = free_size > 2 * PEER_COPY_SIZE + spare ? free_size - spare : 2 * PEER_COPY_SIZE;
    lane->memory_size = (size < most ? size : most) / (4 * MIB) * (4 * MIB);
    return CUDA(lane, cuMemAlloc_v2, &lane->memory, lane->memory_size);
}

bool device_launch(struct lane *lane, struct launch launch)
{
    void *arguments[] = {&launch.memory, &launch.size, &launch.mask, &launch.tally};
    return CUDA(lane, cuLaunchKernel, launch.kernel, launch.blocks, 1, 1, BLOCK_THREADS, 1, 1, 0,
                launch.stream, arguments, NULL);
}

struct launch pattern_launch(const struct lane *owner, void *kernel, size_t offset, size_t size,
                             uint64_t mask)
{
    return (struct launch){kernel,
                           owner->stream,
                           (unsigned)owner->multiprocessors * PATTERN_BLOCKS_EACH,
                           owner->memory + offset,
                           size,
                           mask,
                           owner->tally};
}

uint64_t new_mask(struct lane *lane)
{
    return ((uint64_t)lane->index << 40 | ++lane->masks_used) * UINT64_C(0xd1342543de82ef95);
}

bool timer_start(struct lane *lane)
{
    return CUDA(lane, cuEventRecord, lane->events[0], lane->stream);
}

double timer_stop(struct lane *lane)
{
    float milliseconds;
    bool is_timed = CUDA(lane, cuEventRecord, lane->events[1], lane->stream) &&
                    CUDA(lane, cuStreamSynchronize, lane->stream) &&
                    CUDA(lane, cuEventElapsedTime, &milliseconds, lane->events[0], lane->events[1]);
    return is_timed ? milliseconds / 1e3 : 0;
}
