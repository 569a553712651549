/* gpuvet fabric */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "source.h"
#include "views.h"

#define ITEM(field, title) {{field, title, COLUMN_OPTIONAL}, field}

static const struct part_column columns[] = {
    {{"gpu", "GPU"}, "index"},
    {{"fabric.state", "State"}, "fabric.state"},
    ITEM("fabric.status", "Status"),
    ITEM("fabric.clusterUuid", "Cluster UUID"),
    ITEM("fabric.cliqueId", "Clique"),
    ITEM("fabric.health.summary", "Health"),
    ITEM("fabric.health.bandwidth", "Bandwidth"),
    ITEM("fabric.health.route_recovery_in_progress", "Route recovery in progress"),
    ITEM("fabric.health.route_unhealthy", "Route unhealthy"),
    ITEM("fabric.health.access_timeout_recovery", "Access timeout recovery"),
    ITEM("fabric.health.incorrect_configuration", "Incorrect configuration"),
    ITEM("fabric.health.partition_assigned", "Partition assigned"),
    ITEM("fabric.health.manager", "Global fabric manager"),
    ITEM("fabric.health.access_capacity", "Access capacity"),
    ITEM("fabric.health.mask", "Health mask"),
};

static void append_value(struct cell *line, const gpuvet_part *gpu, const char *before,
                         const char *field)
{
    struct cell cell = {0};
    cell_from_field(&cell, gpu, field_named(field));
    cell_append(line, "%s%s", before, cell_for_people(&cell));
}

/* Adds each health item that is there and is not as it should be. */
static void append_faults(struct cell *line, const gpuvet_part *gpu)
{
    static const struct {
        const char *field, *good, *before;
    } items[] = {
        {"fabric.status", "success", ", status "},
        {"fabric.health.summary", "healthy", ", "},
        {"fabric.health.bandwidth", "full", ", bandwidth "},
        {"fabric.health.route_recovery_in_progress", "false", ", route recovery "},
        {"fabric.health.route_unhealthy", "false", ", route unhealthy "},
        {"fabric.health.access_timeout_recovery", "false", ", timeout recovery "},
        {"fabric.health.incorrect_configuration", "none", ", "},
        {"fabric.health.manager", "connected", ", manager "},
        {"fabric.health.access_capacity", "full", ", capacity "},
    };
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        if (has_value(gpu, items[i].field) && !value_is(gpu, items[i].field, items[i].good)) {
            append_value(line, gpu, items[i].before, items[i].field);
            line->tone = TONE_WARNING;
        }
    }
}

bool describe_fabric(const gpuvet_part *gpu, struct cell *cell)
{
    gpuvet_reason reason = gpuvet_get_reason(gpu, field_named("fabric.state"));
    if (reason == GPUVET_UNSUPPORTED || reason == GPUVET_NOT_COLLECTED ||
        !has_value(gpu, "reachable"))
        return false;
    append_value(cell, gpu, "", "fabric.state");
    cell->tone = value_is(gpu, "fabric.state", "completed") ? TONE_PLAIN : TONE_WARNING;
    append_faults(cell, gpu);
    if (value_is(gpu, "fabric.health.summary", "healthy") && cell->tone == TONE_PLAIN)
        cell_append(cell, ", Healthy");
    if (value_is(gpu, "fabric.health.partition_assigned", "false"))
        cell_append(cell, ", in no partition");
    const char *cluster = text_or(gpu, "fabric.clusterUuid", "");
    if (names_a_cluster(cluster)) {
        append_value(cell, gpu, ", clique ", "fabric.cliqueId");
        cell_append(cell, " of cluster %.8s", cluster);
    } else if (*cluster && value_is(gpu, "fabric.status", "success")) {
        cell_append(cell, ", this node alone");
    }
    return true;
}

static int show(const struct source *source, const gpuvet_part *node)
{
    const struct options *options = source->options;
    struct part_rows gpus = collect_parts(node, GPUVET_SCOPE_GPU);
    bool any_fabric = false;
    for (size_t i = 0; i < gpus.count; i++)
        any_fabric |=
            gpuvet_get_reason(gpus.parts[i], field_named("fabric.state")) != GPUVET_UNSUPPORTED;
    struct table style = table_style(options, node);
    style.layout = LAYOUT_RECORDS;
    if (any_fabric || options->format != FORMAT_TABLE) {
        render_parts(style, options->format, columns, COUNT_OF(columns), gpus);
    } else {
        print_simulated_notice(style.simulated);
        puts("No GPU here reports an NVLink fabric. Those behind NVSwitches do, from Hopper on.");
    }
    free(gpus.parts);
    return EXIT_DONE;
}

static int run(struct options *options)
{
    return show_once(options, "fabric.*", show);
}

const struct command fabric_command = {
    .name = "fabric",
    .summary = "Show each GPU's registration with the NVLink fabric, and its health",
    .examples = "The table leaves out items that the driver does not report.\n\n"
                "Examples:\n"
                "  gpuvet fabric\n"
                "  gpuvet fabric --demo=gb200 --json\n",
    .options = SOURCE_OPTIONS | FORMAT_OPTIONS,
    .run = run,
};
