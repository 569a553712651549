#include "host/host.h"

void host_read_kernel_log(const char *root, gpuvet_part *node)
{
    (void)root;
    part_set_reason(node, F_EVENT_COUNT, GPUVET_UNSUPPORTED, 0);
}

gpuvet_status gpuvet_snapshot_read_kernel_log(gpuvet_snapshot *snapshot, int descriptor)
{
    (void)snapshot, (void)descriptor;
    return GPUVET_ERROR_INPUT;
}
