/* From a placement to the job's environment. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "place/place.h"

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
    if (!list->stream)
        return;
    close_memory(list->stream);
    char *value = format_text("%s%s", prefix, list->text);
    set(name, value);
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
