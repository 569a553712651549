/* Going on from what another process knew of the node. */
#include <string.h>

#include "model/error.h"
#include "read/visit.h"

gpuvet_status gpuvet_context_inherit(gpuvet_context *context, const gpuvet_snapshot *last)
{
    struct session *session = context_session(context);
    const gpuvet_part *node = last->node;
    if (!session)
        return fail_no_memory();
    char buffer[VERSION_SIZE];
    const char *version = host_driver_version(session->root, buffer);
    if (version && part_has(node, F_DRIVER_VERSION) &&
        strcmp(version, part_text(node, F_DRIVER_VERSION)) != 0)
        return GPUVET_OK; /* Loading another driver has reset the GPUs. */

    part_free(session->inherited);
    session->inherited = part_clone(node);
    session->log = session->log ? session->log : log_follower_new();
    if (!session->inherited || !session->log)
        return fail_no_memory();
    session->manager = (struct manager_history){part_uint_or(node, F_MANAGER_PID, 0),
                                                part_has(node, F_MANAGER_PID),
                                                part_is(node, F_MANAGER_RESTARTED, true)};
    if (!part_has(node, F_EVENT_COUNT)) /* A kernel log is read again. */
        log_follower_inherit(session->log, node);
    return GPUVET_OK;
}

/* A GPU that has gone silent keeps its name and UUID, so that its series and alerts do. */
static void name_silent_gpu(gpuvet_part *gpu, const gpuvet_part *before)
{
    for (size_t i = 0; i < part_count(before, GPUVET_SCOPE_GPU); i++) {
        const gpuvet_part *known = part_child(before, GPUVET_SCOPE_GPU, i);
        if (!part_has(gpu, F_UUID) && part_has(gpu, F_BUS_ID) && part_has(known, F_BUS_ID) &&
            strcmp(part_text(gpu, F_BUS_ID), part_text(known, F_BUS_ID)) == 0) {
            part_copy(gpu, F_NAME, known, F_NAME);
            part_copy(gpu, F_UUID, known, F_UUID);
        }
    }
}

void add_inherited(const struct session *session, gpuvet_part *node)
{
    const gpuvet_part *before = session->inherited;
    uint64_t most = part_uint_or(before, F_GPU_COUNT_BEFORE, part_uint_or(before, F_GPU_COUNT, 0));
    if (most > part_uint_or(node, F_GPU_COUNT, 0))
        part_set_uint(node, F_GPU_COUNT_BEFORE, most);
    for (size_t i = 0; i < part_count(node, GPUVET_SCOPE_GPU); i++)
        name_silent_gpu(part_child(node, GPUVET_SCOPE_GPU, i), before);
}
