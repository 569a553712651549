/* From options to a placement, and from that to the job's environment. */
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

/* A list with commas, in which nothing comes twice. */
struct list {
    char *text;
    size_t size;
    FILE *stream;
};

static void list_add(struct list *list, const char *item)
{
    if (!list->stream)
        list->stream = must(open_memstream(&list->text, &list->size));
    fflush(list->stream);
    for (const char *at = list->text; *at; at += strcspn(at, ","), at += *at == ',') {
        if (strcspn(at, ",") == strlen(item) && strncmp(at, item, strlen(item)) == 0)
            return;
    }
    fprintf(list->stream, "%s%s", list->size ? "," : "", item);
}

/* Sets the variable, with `prefix` in front, unless the list is empty. */
static void list_finish(struct list *list, variable_setter *set, const char *name,
                        const char *prefix)
{
    char *value;
    if (!list->stream)
        return;
    close_memory(list->stream);
    if (asprintf(&value, "%s%s", prefix, list->text) < 0)
        value = NULL;
    set(name, must(value));
    free(value);
    free(list->text);
}

/* An instance has no index that CUDA takes, and NCCL's XML has no UUIDs. */
static void set_devices(const struct plan *plan, variable_setter *set)
{
    struct list list = {0};
    bool by_index = plan->options->given & OPTION(INDEXES);
    const gpuvet_part *device;
    for (size_t i = 0; (device = gpuvet_placement_device(plan->placement, i)); i++)
        by_index = !has_value(device, "mig.uuid") && (by_index || !has_value(device, "uuid"));
    for (size_t i = 0; (device = gpuvet_placement_device(plan->placement, i)); i++) {
        char index[24];
        snprintf(index, sizeof index, "%" PRIu64, uint_or(device, "index", 0));
        list_add(&list,
                 by_index ? index : text_or(device, "mig.uuid", text_or(device, "uuid", "")));
    }
    list_finish(&list, set, "CUDA_VISIBLE_DEVICES", "");
    if (by_index)
        set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
}

/* All of each GPU's nearest ports, since NCCL uses several. The "=" asks for whole names. */
static void set_nccl_nics(const gpuvet_placement *placement, variable_setter *set)
{
    struct list list = {0};
    const gpuvet_part *port;
    for (size_t seat = 0; gpuvet_placement_device(placement, seat); seat++) {
        for (size_t i = 0; (port = gpuvet_placement_port(placement, seat, i)); i++)
            list_add(&list, text_or(port, "port.name", ""));
    }
    bool is_socket = value_is(gpuvet_placement_port(placement, 0, 0), "port.kind", "ethernet");
    list_finish(&list, set, is_socket ? "NCCL_SOCKET_IFNAME" : "NCCL_IB_HCA", "=");
}

int plan_variables(const struct plan *plan, size_t seat, variable_setter *set)
{
    const gpuvet_placement *placement = plan->placement;
    const gpuvet_part *port = gpuvet_placement_port(placement, 0, 0);
    bool names_nics = plan->options->given & OPTION(NCCL_NICS);
    if (names_nics && port && !has_value(port, "port.kind"))
        return complain(EXIT_UNKNOWN,
                        "the file does not say what kind of NIC %s is; use a snapshot, "
                        "or leave out --nccl-nics",
                        text_or(port, "port.name", "this"));
    if (names_nics &&
        (!port || value_is(port, "port.kind", "efa") || value_is(port, "port.kind", "slingshot")))
        return complain(
            EXIT_UNFIT,
            "there is no NIC that NCCL's own variables can name; leave out --nccl-nics");
    if (seat == GPUVET_ALL_SEATS)
        set_devices(plan, set);
    if (names_nics)
        set_nccl_nics(placement, set);

    struct list nics = {0};
    for (size_t i = 0; gpuvet_placement_device(placement, i); i++) {
        port = gpuvet_placement_port(placement, i, 0);
        if (port && (seat == GPUVET_ALL_SEATS || seat == i))
            list_add(&nics, text_or(port, "port.name", ""));
    }
    if (!nics.stream)
        set("GPUVET_NICS", "");
    list_finish(&nics, set, "GPUVET_NICS", "");
    const char *cpus = gpuvet_placement_cpus(placement, seat);
    char node[16] = "";
    if (gpuvet_placement_memory_node(placement, seat) >= 0)
        snprintf(node, sizeof node, "%d", gpuvet_placement_memory_node(placement, seat));
    set("GPUVET_CPUS", cpus ? cpus : "");
    set("GPUVET_MEMORY_NODE", node);
    return EXIT_DONE;
}
