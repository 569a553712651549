#include "read/request.h"

#include <fnmatch.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/host.h"
#include "model/error.h"
#include "model/text.h"

enum { MAX_NAME_SIZE = 128, MAX_TIMEOUT = 1000 * 1000 };

static void replan(gpuvet_request *request)
{
    static atomic_uint_fast64_t last_serial;
    request->serial = ++last_serial;
    nvml_make_plan(&request->plan, &request->named);
    request->procfs_may_do = host_can_list(&request->plan.wanted);
}

gpuvet_status gpuvet_request_new(gpuvet_request **request)
{
    *request = calloc(1, sizeof **request);
    if (!*request)
        return fail_no_memory();
    replan(*request);
    return GPUVET_OK;
}

void gpuvet_request_free(gpuvet_request *request)
{
    if (request)
        free(request->gpus);
    free(request);
}

static void add(gpuvet_request *request, enum field_id id)
{
    if (!field_set_has(&request->named, id))
        request->order[request->field_count++] = (uint16_t)id;
    field_set_add(&request->named, id);
}

void gpuvet_request_add_field(gpuvet_request *request, const gpuvet_field *field)
{
    add(request, field_id(field));
    replan(request);
}

void gpuvet_request_add_topology(gpuvet_request *request)
{
    static const enum field_id ranges[][2] = {
        {F_NAME, F_UUID},
        {F_COMPUTE_CAP, F_COMPUTE_CAP},
        {F_GPU_HOP, F_PEERS},
        {F_LINK_STATE, F_LINK_PEER_TRAFFIC},
        {F_LINK_REMOTE_TYPE, F_LINK_REMOTE_BUS_ID},
        {F_C2C_STATE, F_C2C_SPEED},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        for (enum field_id id = ranges[i][0]; id <= ranges[i][1]; id++)
            add(request, id);
    }
    replan(request);
}

/* Edits to turn one name into the other, ignoring letter case. */
static size_t edit_distance(const char *from, const char *to)
{
    size_t length = strlen(from);
    size_t row[MAX_NAME_SIZE];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *to; to++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + ((from[i - 1] | 0x20) != (*to | 0x20));
            size_t moved = 1 + (row[i] < row[i - 1] ? row[i] : row[i - 1]);
            diagonal = row[i];
            row[i] = replaced < moved ? replaced : moved;
        }
    }
    return row[length];
}

static gpuvet_status fail_unknown_field(const char *name)
{
    const char *nearest = NULL;
    size_t fewest_edits = strlen(name) / 3 + 2;
    for (enum field_id id = 0; id < FIELD_COUNT; id++) {
        const char *candidate = field_table[id].name;
        size_t edits = edit_distance(name, candidate);
        if (edits < fewest_edits || (!nearest && strcasestr(candidate, name))) {
            nearest = candidate;
            fewest_edits = edits < fewest_edits ? edits : fewest_edits;
        }
    }
    if (nearest)
        return fail(GPUVET_ERROR_NOT_FOUND, "there is no field '%s'; did you mean '%s'?", name,
                    nearest);
    return fail(GPUVET_ERROR_NOT_FOUND, "there is no field '%s'; 'gpuvet fields' lists them", name);
}

static gpuvet_status add_matching(gpuvet_request *request, const char *pattern)
{
    const gpuvet_field *field = gpuvet_field_find(pattern);
    if (field) {
        add(request, field_id(field));
        return GPUVET_OK;
    }
    bool everything = strcmp(pattern, "*") == 0;
    bool found = false;
    for (enum field_id id = 0; id < FIELD_COUNT; id++) {
        if (everything ? !(field_table[id].flags & GPUVET_FIELD_SLOW)
                       : fnmatch(pattern, field_table[id].name, FNM_CASEFOLD) == 0) {
            add(request, id);
            found = true;
        }
    }
    return found ? GPUVET_OK : fail_unknown_field(pattern);
}

gpuvet_status gpuvet_request_add(gpuvet_request *request, const char *names)
{
    static const char separators[] = ", \t\r\n";
    gpuvet_request changed = *request;
    for (names += strspn(names, separators); *names; names += strspn(names, separators)) {
        char name[MAX_NAME_SIZE];
        size_t length = strcspn(names, separators);
        snprintf(name, sizeof name, "%.*s", (int)length, names);
        gpuvet_status status = add_matching(&changed, name);
        if (status != GPUVET_OK)
            return status;
        names += length;
    }
    *request = changed;
    replan(request);
    return GPUVET_OK;
}

const gpuvet_field *gpuvet_request_field(const gpuvet_request *request, size_t position)
{
    return position < request->field_count ? &field_table[request->order[position]] : NULL;
}

gpuvet_status gpuvet_request_set_gpus(gpuvet_request *request, const unsigned *indexes,
                                      size_t count)
{
    unsigned *gpus = count ? calloc(count, sizeof *gpus) : NULL;
    if (count && !gpus)
        return fail_no_memory();
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        size_t earlier = 0;
        while (earlier < kept && gpus[earlier] != indexes[i])
            earlier++;
        if (earlier == kept)
            gpus[kept++] = indexes[i];
    }
    free(request->gpus);
    request->gpus = gpus;
    request->gpu_count = kept;
    replan(request);
    return GPUVET_OK;
}

gpuvet_status gpuvet_request_set_timeouts(gpuvet_request *request, double reading, double starting)
{
    bool neither = reading == 0 && starting == 0;
    if (!neither &&
        !(reading > 0 && reading <= MAX_TIMEOUT && starting > 0 && starting <= MAX_TIMEOUT))
        return fail(GPUVET_ERROR_ARGUMENT,
                    "timeouts must both be above 0 and at most %d seconds, or both be 0",
                    MAX_TIMEOUT);
    request->reading_timeout = reading;
    request->starting_timeout = starting;
    return GPUVET_OK;
}
