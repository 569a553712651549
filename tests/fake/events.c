/* Xids. A GPU's answer "xids" lists all so far, and a listener gets those that are added. */
#include "fake.h"

#include <stdlib.h>

enum { MAX_LISTENED = 64 };

struct nvmlEventSet_st {
    size_t count;
    nvmlDevice_t devices[MAX_LISTENED];
    size_t taken[MAX_LISTENED];
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
    *set = calloc(1, sizeof **set);
    return *set ? NVML_SUCCESS : NVML_ERROR_MEMORY;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set)
{
    free(set);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                      nvmlEventSet_t set)
{
    struct answer xids = ASK(device, "xids");
    if (xids.code == NVML_ERROR_UNKNOWN) /* The header calls the set undefined after this. */
        set->count = 0;
    if (xids.code != NVML_SUCCESS)
        return xids.code;
    if (types != nvmlEventTypeXidCriticalError || set->count == MAX_LISTENED)
        return NVML_ERROR_INVALID_ARGUMENT;
    set->devices[set->count] = device;
    set->taken[set->count++] = length_of(xids);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned milliseconds)
{
    for (size_t i = 0; i < set->count; i++) {
        struct answer xids = ask(NULL, set->devices[i], "xids");
        if (set->taken[i] < length_of(xids)) {
            *event = (nvmlEventData_t){set->devices[i], nvmlEventTypeXidCriticalError,
                                       number_at(xids, set->taken[i]++), ~0U, ~0U};
            return NVML_SUCCESS;
        }
    }
    pass_time(milliseconds / 1000.0);
    return NVML_ERROR_TIMEOUT;
}
