/* gpuvet ps */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "source.h"
#include "views.h"

static void fill_user(const gpuvet_part *process, struct cell *cell)
{
    if (cell->reason != GPUVET_PRESENT && has_value(process, "process.uid"))
        cell_append(cell, "%" PRIu64, uint_or(process, "process.uid", 0));
    else if (cell->reason == GPUVET_NO_PERMISSION)
        cell->label = "?";
}

/* A saved snapshot has only the short name. */
static void fill_command(const gpuvet_part *process, struct cell *cell)
{
    if (cell->reason != GPUVET_PRESENT)
        cell->label = text_or(process, "process.name", NULL);
    if (cell->reason == GPUVET_NO_PERMISSION && !cell->label) {
        cell->label = "(not visible from here)";
        cell->tone = TONE_FAINT;
    }
}

void render_processes(struct table style, enum format format, struct part_rows processes)
{
    static const struct part_column columns[] = {
        {{"gpu", "GPU"}, "index"},
        {{"gpu_instance", "GI", COLUMN_OPTIONAL}, "process.gpu_instance"},
        {{"compute_instance", "CI", COLUMN_OPTIONAL}, "process.compute_instance"},
        {{"pid", "PID"}, "process.pid"},
        {{"uid"}, "process.uid"},
        {{"user", "User", COLUMN_OPTIONAL}, "process.user", fill_user},
        {{"type", "Type"}, "process.type"},
        {{"used_memory", "Memory"}, "process.used_memory"},
        {{"name"}, "process.name"},
        {{"command", "Command", COLUMN_ELASTIC | COLUMN_OPTIONAL}, "process.command", fill_command},
    };
    render_parts(style, format, columns, COUNT_OF(columns), processes);
}

void print_no_processes(const gpuvet_part *node)
{
    size_t count = gpuvet_part_count(node, GPUVET_SCOPE_GPU);
    size_t listed = 0;
    for (size_t i = 0; i < count; i++)
        listed += has_value(gpuvet_part_child(node, GPUVET_SCOPE_GPU, i), "process.count");
    if (listed)
        puts(listed == count ? "No processes." : "No processes on the GPUs that could list them.");
}

static int show(const struct options *options, const gpuvet_part *node)
{
    struct part_rows processes = collect_parts(node, GPUVET_SCOPE_PROCESS);
    struct table style = table_style(options, node);
    if (processes.count || options->format != FORMAT_TABLE) {
        render_processes(style, options->format, processes);
    } else if (!style.no_header) {
        print_simulated_notice(style.simulated);
        print_no_processes(node);
    }
    free(processes.parts);
    return report_unlisted(node, GPUVET_SCOPE_PROCESS);
}

static int run(struct options *options)
{
    return show_once(options, PROCESS_FIELDS, show);
}

const struct command ps_command = {
    .name = "ps",
    .summary = "List the processes that use the GPUs",
    .examples = "Type is C for compute, G for graphics and M for an MPS client. GI and CI are\n"
                "the MIG GPU instance and compute instance.\n\n"
                "Examples:\n"
                "  gpuvet ps\n"
                "  gpuvet ps -i 0 --json\n",
    .options = SOURCE_OPTIONS | FORMAT_OPTIONS,
    .run = run,
};
