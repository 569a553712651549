#include "read/request.h"

#include <fnmatch.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "health/health.h"
#include "host/host.h"
#include "model/error.h"
#include "model/snapshot.h"
#include "model/text.h"
#include "place/job.h"
#include "read/visit.h"

enum { MAX_NAME_SIZE = 128, MAX_TIMEOUT = 1000 * 1000 };

static void replan(gpuvet_request *request)
{
    static atomic_uint_fast64_t last_serial;
    request->serial = ++last_serial;
    nvml_make_plan(&request->plan, &request->named);
    request->has_steps = has_steps(&request->plan.wanted, BOTH_SIDES);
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

static void add_ranges(gpuvet_request *request, const enum field_id ranges[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (enum field_id id = ranges[i][0]; id <= ranges[i][1]; id++)
            add(request, id);
    }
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
    add_ranges(request, ranges, COUNT_OF(ranges));
}

static void add_counters(gpuvet_request *request)
{
    static const enum field_id counters[][2] = {
        {F_PCIE_REPLAYS, F_PCIE_REPLAYS},
        {F_ECC_UNCORRECTED_LIFETIME_TOTAL, F_ECC_UNCORRECTED_LIFETIME_TOTAL},
        {F_LINK_REPLAYS, F_LINK_SYMBOL},
        {F_HOP_AER_CORRECTABLE, F_HOP_AER_FATAL},
        {F_PORT_DOWNED, F_PORT_DOWNED},
    };
    add_ranges(request, counters, COUNT_OF(counters));
}

void gpuvet_request_add_checks(gpuvet_request *request, const gpuvet_policy *policy)
{
    /* Most readings are a millisecond's round trip to the firmware, so none is here to spare. */
    static const enum field_id always[][2] = {
        {F_HOST_NAME, F_HOST_NAME},
        {F_HOST_UPTIME, F_HOST_UPTIME},
        {F_EVENT_COUNT, F_MANAGER_MODE},
        {F_REACHABLE, F_UUID},
        {F_GPU_HOP, F_GPU_HOP},
        {F_GPU_RDMA, F_GPU_RDMA},

        {F_TEMP_MARGIN, F_TEMP_MARGIN},

        {F_EVENTS_ACTIVE, F_SLOWDOWN_LASTING},

        {F_PCIE_WIDTH, F_PCIE_WIDTH_MAX},
        {F_ECC_CORRECTED_TOTAL, F_ECC_CORRECTED_TOTAL},
        {F_ECC_UNCORRECTED_TOTAL, F_ECC_UNCORRECTED_TOTAL},
        {F_SRAM_THRESHOLD, F_REMAP_FAILURE},
        {F_RECOVERY_ACTION, F_RECOVERY_ACTION},
        {F_MIG_MODE, F_MIG_MODE},
        {F_C2C_MODE, F_C2C_MODE},
        {F_FABRIC_STATE, F_NVLINK_UP},
        {F_LINK_REMOTE_TYPE, F_LINK_REMOTE_BUS_ID},
        {F_LINK_EFFECTIVE_BER, F_LINK_EFFECTIVE_BER},
        {F_HOP_GEN, F_HOP_WIDTH},
        {F_HOP_ACS, F_HOP_IOMMU},
        {F_PORT_PHYSICAL, F_PORT_PHYSICAL},
    };
    static const enum field_id imex[][2] = {{F_IMEX_CHANNEL, F_IMEX_RUNNING}};
    request->plan.for_checks = true;
    add_ranges(request, always, COUNT_OF(always));
    if (policy && policy->baseline)
        add_counters(request);
    if (policy && policy->imex)
        add_ranges(request, imex, COUNT_OF(imex));
}

void gpuvet_request_add_probe(gpuvet_request *request)
{
    static const enum field_id fields[][2] = {
        {F_KUBELET_PODS, F_SLURM_JOBS},       {F_MEMORY_TOTAL, F_MEMORY_FREE},
        {F_PID, F_PROCESS_COMPUTE_INSTANCE},  {F_COMPUTE_CAP, F_COMPUTE_CAP},
        {F_POWER_ENFORCED, F_POWER_ENFORCED}, {F_C2C_SPEED, F_C2C_SPEED},
        {F_C2C_STATE, F_C2C_STATE},           {F_PCIE_GEN_MAX, F_PCIE_GEN_MAX},
    };
    gpuvet_request_add_checks(request, NULL);
    gpuvet_request_add_topology(request);
    add_counters(request);
    add_ranges(request, fields, COUNT_OF(fields));
}

void gpuvet_request_add_placement(gpuvet_request *request, const gpuvet_job *job,
                                  const gpuvet_policy *policy)
{
    static const enum field_id seating[][2] = {
        {F_CPU_CORES, F_CPU_CORES}, {F_NAME, F_UUID},         {F_GPU_HOP, F_GPU_HOP},
        {F_MIG_MODE, F_MIG_MODE},   {F_MIG_UUID, F_MIG_UUID},
    };
    static const enum field_id choosing[][2] = {
        {F_MEMORY_TOTAL, F_MEMORY_FREE},         {F_COMPUTE_MODE, F_COMPUTE_MODE},
        {F_MIG_MEMORY_TOTAL, F_MIG_MEMORY_FREE}, {F_PID, F_PROCESS_COMPUTE_INSTANCE},
        {F_COMPUTE_CAP, F_COMPUTE_CAP},          {F_LINK_PEER_TRAFFIC, F_LINK_PEER_TRAFFIC},
    };
    add_ranges(request, seating, COUNT_OF(seating));
    if (job->ranks)
        return;
    add_ranges(request, choosing, COUNT_OF(choosing));
    gpuvet_request_add_checks(request, policy);
    if (job->gpus > 1 || job->requirements)
        gpuvet_request_add_topology(request);
}

static gpuvet_status fail_unknown_field(const char *name)
{
    struct nearest nearest = {name};
    for (enum field_id id = 0; id < FIELD_COUNT; id++)
        nearest_consider(&nearest, field_table[id].name);
    if (nearest.is_close)
        return fail(GPUVET_ERROR_NOT_FOUND, "there is no field '%s'; did you mean '%s'?", name,
                    nearest.name);
    return fail(GPUVET_ERROR_NOT_FOUND, "there is no field '%s'; 'gpuvet fields' lists them", name);
}

static gpuvet_status add_matching(gpuvet_request *request, const char *pattern)
{
    const gpuvet_field *field = gpuvet_field_find(pattern);
    if (field) {
        add(request, field_id(field));
        return GPUVET_OK;
    }
    if (strcasecmp(pattern, "checks") == 0) {
        gpuvet_request_add_checks(request, NULL);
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

void gpuvet_request_follow(gpuvet_request *request)
{
    request->plan.follows = true;
    replan(request);
}

/* As "name,memory.used,checks;0,3". */
gpuvet_status gpuvet_request_encode(const gpuvet_request *request, char **text)
{
    size_t size;
    *text = NULL;
    FILE *stream = open_memstream(text, &size);
    if (!stream)
        return fail_no_memory();
    for (size_t i = 0; i < request->field_count; i++)
        fprintf(stream, "%s,", field_table[request->order[i]].name);
    fputs(request->plan.for_checks ? "checks;" : ";", stream);
    for (size_t i = 0; i < request->gpu_count; i++)
        fprintf(stream, "%u,", request->gpus[i]);
    return fclose(stream) == 0 && *text ? GPUVET_OK : fail_no_memory();
}

static gpuvet_status decode_gpus(gpuvet_request *request, char *list)
{
    enum { MAX_GPUS = 256 };
    unsigned indexes[MAX_GPUS];
    size_t count = 0;
    for (const char *word; (word = strsep(&list, ",")) && *word;) {
        uint64_t index;
        if (count == MAX_GPUS || !text_to_uint(word, &index) || index > UINT16_MAX)
            return fail(GPUVET_ERROR_INPUT, "a request names at most %d GPUs, by index", MAX_GPUS);
        indexes[count++] = (unsigned)index;
    }
    return gpuvet_request_set_gpus(request, indexes, count);
}

gpuvet_status gpuvet_request_decode(const char *text, gpuvet_request **request)
{
    *request = NULL;
    char *fields = strdup(text);
    char *gpus = fields;
    gpuvet_status status = fields ? gpuvet_request_new(request) : fail_no_memory();
    if (status == GPUVET_OK)
        status = gpuvet_request_add(*request, strsep(&gpus, ";"));
    if (status == GPUVET_OK)
        status = decode_gpus(*request, gpus);
    free(fields);
    if (status != GPUVET_OK) {
        gpuvet_request_free(*request);
        *request = NULL;
    }
    return status;
}

bool gpuvet_get_numbers(const gpuvet_snapshot *snapshot, const gpuvet_request *request,
                        gpuvet_number *numbers, size_t count)
{
    if (count != part_count(snapshot->node, GPUVET_SCOPE_GPU) * request->field_count)
        return false;
    for (size_t i = 0; i < count; i++) {
        const gpuvet_part *gpu =
            part_child(snapshot->node, GPUVET_SCOPE_GPU, i / request->field_count);
        enum field_id id = request->order[i % request->field_count];
        if (field_table[id].scope != GPUVET_SCOPE_GPU || field_table[id].type == GPUVET_TYPE_TEXT ||
            !part_has(gpu, id))
            return false;
        numbers[i].uint = part_value(gpu, id)->uint;
    }
    return true;
}
