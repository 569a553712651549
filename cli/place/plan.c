/* From options to a placement. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "check/check.h"
#include "holds.h"
#include "place/place.h"

static int describe_caller(gpuvet_job *job, const struct options *options)
{
    static const char *const variables[] = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"};
    gpuvet_status status = GPUVET_OK;
    for (size_t i = 0; i < COUNT_OF(variables) && status == GPUVET_OK; i++) {
        const char *value = getenv(variables[i]);
        status = value ? gpuvet_job_set(job, variables[i], value) : GPUVET_OK;
    }
    /* Our own CPUs say nothing of another machine's. */
    char *cpus = NULL;
    if (status == GPUVET_OK && !(options->given & (OPTION(FROM) | OPTION(DEMO))))
        status = gpuvet_cpus_of_process(0, &cpus);
    if (cpus)
        status = gpuvet_job_set(job, "cpus", cpus);
    gpuvet_text_free(cpus);
    return report(status);
}

int plan_open(struct plan *plan, const struct options *options)
{
    *plan = (struct plan){options, *options};
    plan->reading.text[OPTION_GPU] = NULL;
    int status = source_open(&plan->source, &plan->reading, "");
    if (status == EXIT_DONE)
        status = make_policy(options, &plan->policy);
    if (status == EXIT_DONE)
        status = report(gpuvet_job_new(&plan->job));
    if (status == EXIT_DONE)
        status = describe_caller(plan->job, options);
    for (enum option_id id = OPTION_GPUS; id <= OPTION_CPUS && status == EXIT_DONE; id++) {
        if (options->given >> id & 1)
            status = report(gpuvet_job_set(plan->job, option_name(id),
                                           options->text[id] ? options->text[id] : "yes"));
    }
    return status;
}

void plan_close(struct plan *plan)
{
    gpuvet_placement_free(plan->placement);
    gpuvet_job_free(plan->job);
    gpuvet_policy_free(plan->policy);
    source_close(&plan->source);
}

static int exclude_unselected(struct plan *plan, const gpuvet_part *node)
{
    unsigned *indexes;
    size_t count;
    struct source selecting = {.options = plan->options, .snapshot = plan->source.snapshot};
    gpuvet_status status = select_gpus(&selecting, &indexes, &count);
    for (size_t i = 0; i < gpuvet_part_count(node, GPUVET_SCOPE_GPU) && status == GPUVET_OK; i++) {
        const gpuvet_part *gpu = gpuvet_part_child(node, GPUVET_SCOPE_GPU, i);
        size_t at = 0;
        while (at < count && indexes[at] != uint_or(gpu, "index", 0))
            at++;
        if (at == count)
            status = gpuvet_job_exclude(plan->job, gpu, "it is not in --gpu");
    }
    free(indexes);
    return report(status);
}

/* Starting CUDA takes ten times as long as all the rest, so it is asked only where it must be. */
static bool needs_cuda(const struct plan *plan)
{
    const gpuvet_part *gpu;
    bool order_matters = plan->options->given & OPTION(PER_RANK) || getenv("CUDA_VISIBLE_DEVICES");
    return order_matters && !(plan->options->given & (OPTION(FROM) | OPTION(DEMO))) &&
           gpuvet_snapshot_find_gpu(plan->source.snapshot, "cuda:0", &gpu) ==
               GPUVET_ERROR_UNCERTAIN;
}

int plan_read(struct plan *plan)
{
    struct source *source = &plan->source;
    const gpuvet_part *node;
    gpuvet_request_add_placement(source->request, plan->job, plan->policy);
    gpuvet_request_add(source->request, plan->options->text[OPTION_GPU] ? "serial" : "");
    source->is_quiet = true;
    int status = source_read(source, &node);
    child_end(source);
    if (node && needs_cuda(plan)) {
        gpuvet_request_add(source->request, "cuda.ordinal");
        status = source_read(source, &node);
        child_end(source);
    }
    if (!node)
        return status;
    return plan->options->text[OPTION_GPU] ? exclude_unselected(plan, node) : EXIT_DONE;
}

static void exclude_held(struct plan *plan, int holds, gpuvet_scope scope)
{
    struct part_rows devices = collect_parts(gpuvet_snapshot_node(plan->source.snapshot), scope);
    for (size_t i = 0; i < devices.count; i++) {
        char reason[64];
        int pid;
        if (!is_held(holds, devices.parts[i], &pid))
            continue;
        snprintf(reason, sizeof reason, pid ? "a run holds it: process %d" : "a run holds it", pid);
        if (gpuvet_job_exclude(plan->job, devices.parts[i], reason) != GPUVET_OK)
            must(NULL);
    }
    free(devices.parts);
}

void append_device(struct cell *cell, const gpuvet_part *device)
{
    cell_append(cell, "GPU %" PRIu64, uint_or(device, "index", 0));
    if (has_value(device, "mig.index"))
        cell_append(cell, ", MIG %" PRIu64, uint_or(device, "mig.index", 0));
}

int plan_place(struct plan *plan, int holds)
{
    if (holds >= 0) {
        exclude_held(plan, holds, GPUVET_SCOPE_GPU);
        exclude_held(plan, holds, GPUVET_SCOPE_MIG);
    }
    gpuvet_placement_free(plan->placement);
    int status =
        report(gpuvet_place(plan->source.snapshot, plan->job, plan->policy, &plan->placement));
    const char *reason;
    const gpuvet_part *device;
    for (size_t i = 0; status == EXIT_UNFIT &&
                       (device = gpuvet_placement_passed_over(plan->placement, i, &reason));
         i++) {
        struct cell name = {0};
        append_device(&name, device);
        complain(0, "  %s: %s", name.label, reason);
    }
    return status;
}
