/* Finding GPUs by the many names that users and CUDA have for them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "model/error.h"
#include "model/snapshot.h"
#include "model/text.h"

/* Shorter numbers are indexes; serial numbers have 13 digits. */
enum { MAX_INDEX_DIGITS = 4 };

static gpuvet_status fail_no_such_gpu(const char *selector, size_t gpu_count)
{
    return fail(GPUVET_ERROR_NOT_FOUND,
                "no GPU matches '%.64s' among the %zu here; give an index, a UUID, a bus id or "
                "cuda:N (see 'gpuvet list')",
                selector, gpu_count);
}

gpuvet_status fail_no_such_index(unsigned index, size_t gpu_count)
{
    char selector[16];
    snprintf(selector, sizeof selector, "%u", index);
    return fail_no_such_gpu(selector, gpu_count);
}

gpuvet_status gpuvet_snapshot_keep_gpus(gpuvet_snapshot *snapshot, const unsigned *indexes,
                                        size_t count)
{
    struct part_list *gpus = &snapshot->node->children[GPUVET_SCOPE_GPU];
    for (size_t i = 0; i < count; i++) {
        if (!part_find(snapshot->node, GPUVET_SCOPE_GPU, indexes[i]))
            return fail_no_such_index(indexes[i], gpus->count);
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t at = kept; at < gpus->count; at++) {
            gpuvet_part *gpu = gpus->items[at];
            if (part_is(gpu, F_INDEX, indexes[i])) {
                gpus->items[at] = gpus->items[kept];
                gpus->items[kept++] = gpu;
                break;
            }
        }
    }
    part_resize(snapshot->node, GPUVET_SCOPE_GPU, kept);
    snapshot->request_serial = 0;
    return GPUVET_OK;
}

/* The "GPU-" or "MIG-" in front is optional. */
static bool uuid_starts_with(const char *uuid, const char *start)
{
    size_t length = strlen(start);
    const char *digits = uuid ? strchr(uuid, '-') : NULL;
    if (!digits || length == 0)
        return false;
    return (length > 4 && strncasecmp(uuid, start, length) == 0) ||
           strncasecmp(digits + 1, start, length) == 0;
}

static bool matches(const gpuvet_part *gpu, const char *selector)
{
    uint64_t index;
    if (strlen(selector) <= MAX_INDEX_DIGITS && text_to_uint(selector, &index))
        return part_is(gpu, F_INDEX, index);

    bus_address wanted;
    bus_address address;
    const char *bus_id = part_text(gpu, F_BUS_ID);
    if (bus_id_parse(selector, &wanted))
        return bus_id && bus_id_parse(bus_id, &address) && address == wanted;

    for (size_t i = 0; i < part_count(gpu, GPUVET_SCOPE_MIG); i++) {
        if (uuid_starts_with(part_text(part_child(gpu, GPUVET_SCOPE_MIG, i), F_MIG_UUID), selector))
            return true;
    }
    const char *serial = part_text(gpu, F_SERIAL);
    return uuid_starts_with(part_text(gpu, F_UUID), selector) ||
           (serial && strcmp(serial, selector) == 0);
}

static gpuvet_status find_named(const gpuvet_part *node, const char *selector,
                                const gpuvet_part **gpu)
{
    size_t count = part_count(node, GPUVET_SCOPE_GPU);
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        if (matches(part_child(node, GPUVET_SCOPE_GPU, i), selector) && found++ == 0)
            *gpu = part_child(node, GPUVET_SCOPE_GPU, i);
    }
    if (found > 1)
        return fail(GPUVET_ERROR_ARGUMENT, "'%.64s' matches %zu GPUs; give more of the UUID",
                    selector, found);
    for (size_t i = 0; i < count && !found && strncasecmp(selector, "GPU-", 4) == 0; i++) {
        const gpuvet_part *silent = part_child(node, GPUVET_SCOPE_GPU, i);
        if (!part_has(silent, F_UUID) && part_reason(silent, F_UUID) != GPUVET_NOT_COLLECTED)
            return fail(
                GPUVET_ERROR_UNCERTAIN,
                "no GPU that answers matches '%.64s'; it may be GPU %u, whose UUID is unknown (%s)",
                selector, (unsigned)part_uint_or(silent, F_INDEX, i),
                gpuvet_reason_name(part_reason(silent, F_UUID)));
    }
    return found ? GPUVET_OK : fail_no_such_gpu(selector, count);
}

/*
 * Whether CUDA's indexes are NVML's. It puts the fastest GPU first unless told otherwise, leaves
 * out those it cannot open, and has rules for MIG that changed from release to release.
 */
static bool cuda_keeps_order(const gpuvet_part *node)
{
    const char *order = getenv("CUDA_DEVICE_ORDER");
    bool by_bus = order && strcmp(order, "PCI_BUS_ID") == 0;
    for (size_t i = 0; i < part_count(node, GPUVET_SCOPE_GPU); i++) {
        const gpuvet_part *gpu = part_child(node, GPUVET_SCOPE_GPU, i);
        const char *name = part_text(gpu, F_NAME);
        const char *first_name = part_text(part_child(node, GPUVET_SCOPE_GPU, 0), F_NAME);
        if (!name || part_is(gpu, F_MIG_MODE, true) || (!by_bus && strcmp(name, first_name) != 0))
            return false;
    }
    return true;
}

/* CUDA takes the entries of CUDA_VISIBLE_DEVICES in order, up to the first that names no GPU. */
static gpuvet_status find_visible(const gpuvet_part *node, uint64_t ordinal,
                                  const gpuvet_part **gpu)
{
    const char *rest = getenv("CUDA_VISIBLE_DEVICES");
    char entry[128];
    snprintf(entry, sizeof entry, "%u", (unsigned)ordinal);
    for (uint64_t seen = 0; rest && seen <= ordinal; seen++) {
        size_t length = strcspn(rest, ",");
        snprintf(entry, sizeof entry, "%.*s", (int)length, rest);
        rest += length + (rest[length] == ',');
        uint64_t index;
        char *name = text_trim(entry);
        bool known_form = text_to_uint(name, &index) || text_starts_with(name, "GPU-") ||
                          text_starts_with(name, "MIG-");
        if (!known_form || find_named(node, name, gpu) != GPUVET_OK)
            return GPUVET_ERROR_NOT_FOUND;
    }
    const char *name = text_trim(entry);
    if (!strchr(name, '-') && !cuda_keeps_order(node))
        return fail(GPUVET_ERROR_UNCERTAIN,
                    "only CUDA can tell which GPU is cuda:%u, as the GPUs differ or use MIG; give "
                    "its UUID or index instead",
                    (unsigned)ordinal);
    return find_named(node, name, gpu);
}

static gpuvet_status find_by_ordinal(const gpuvet_part *node, uint64_t ordinal,
                                     const gpuvet_part **gpu)
{
    bool cuda_answered = false;
    for (size_t i = 0; i < part_count(node, GPUVET_SCOPE_GPU); i++) {
        *gpu = part_child(node, GPUVET_SCOPE_GPU, i);
        if (part_is(*gpu, F_CUDA_ORDINAL, ordinal))
            return GPUVET_OK;
        cuda_answered |= part_has(*gpu, F_CUDA_ORDINAL) ||
                         part_reason(*gpu, F_CUDA_ORDINAL) == GPUVET_NOT_APPLICABLE;
    }
    return cuda_answered ? GPUVET_ERROR_NOT_FOUND : find_visible(node, ordinal, gpu);
}

gpuvet_status gpuvet_snapshot_find_gpu(const gpuvet_snapshot *snapshot, const char *selector,
                                       const gpuvet_part **gpu)
{
    uint64_t ordinal;
    if (strncasecmp(selector, "cuda:", 5) != 0 || !text_to_uint(selector + 5, &ordinal) ||
        ordinal > UINT16_MAX)
        return find_named(snapshot->node, selector, gpu);

    gpuvet_status status = find_by_ordinal(snapshot->node, ordinal, gpu);
    if (status != GPUVET_ERROR_NOT_FOUND)
        return status;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return fail(status, "CUDA has no device %u here (CUDA_VISIBLE_DEVICES is %.200s)",
                (unsigned)ordinal,
                !visible   ? "not set"
                : *visible ? visible
                           : "empty");
}
