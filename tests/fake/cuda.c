/* The calls of libcuda that say which ordinal it gives each GPU. */
#include "fake.h"

#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101 };

int cuInit(unsigned flags);
int cuDeviceGetByPCIBusId(int *ordinal, const char *bus_id);

/* The bus ids in CUDA's order, before any is hidden. */
static struct answer all_devices(void)
{
    const char *order = getenv("CUDA_DEVICE_ORDER");
    bool by_bus = order && strcmp(order, "PCI_BUS_ID") == 0;
    return ask_machine(NULL, by_bus ? "cuda_devices_by_bus" : "cuda_devices", false);
}

/* NULL past the last. CUDA_VISIBLE_DEVICES ends at its first entry that is not a valid index. */
static const char *visible_bus_id(struct answer devices, size_t ordinal)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    size_t position = ordinal;
    for (size_t i = 0; list && i <= ordinal; i++) {
        char *end;
        position = strtoul(list, &end, 10);
        if (end == list || position >= length_of(devices))
            return NULL;
        list = end + (*end == ',');
    }
    return position < length_of(devices) ? text_at(devices, position) : NULL;
}

/* Callers differ in case and in the width of the domain. */
static bool is_same_address(const char *first, const char *second)
{
    return strcasecmp(first + strspn(first, "0"), second + strspn(second, "0")) == 0;
}

int gpu_of_ordinal(int ordinal)
{
    const char *bus_id = visible_bus_id(all_devices(), (size_t)ordinal);
    struct answer by_index = ask_machine(NULL, "bus_ids", false);
    size_t gpu = 0;
    while (gpu < length_of(by_index) && !is_same_address(text_at(by_index, gpu), bus_id))
        gpu++;
    return (int)gpu;
}

int cuInit(unsigned flags)
{
    (void)flags;
    int code = (int)ask_machine(NULL, "cuInit", false).code;
    if (code != SUCCESS)
        return code;
    if (!visible_bus_id(all_devices(), 0))
        return NO_DEVICE;
    init_count = 1;
    return SUCCESS;
}

int cuDeviceGetByPCIBusId(int *ordinal, const char *bus_id)
{
    if (init_count == 0)
        return NOT_INITIALIZED;
    struct answer devices = all_devices();
    for (size_t i = 0;; i++) {
        const char *visible = visible_bus_id(devices, i);
        if (!visible)
            return INVALID_DEVICE;
        if (is_same_address(visible, bus_id)) {
            *ordinal = (int)i;
            return SUCCESS;
        }
    }
}
