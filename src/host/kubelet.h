/* Which container has which device, from the kubelet's pod resources service. */
#ifndef GPUVET_HOST_KUBELET_H
#define GPUVET_HOST_KUBELET_H

#include "gpuvet.h"

struct allocation {
    char pod_namespace[256];
    char pod[256];
    char container[256];
    char device[256];
};

typedef void allocation_handler(const struct allocation *allocation, void *data);

/* Calls `handle` for each device of each container. Returns why it cannot, or GPUVET_PRESENT. */
gpuvet_reason kubelet_list(const char *root, allocation_handler *handle, void *data,
                           size_t *pod_count);

#endif
