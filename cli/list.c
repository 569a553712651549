/* gpuvet list */
#include <stdio.h>
#include <stdlib.h>

#include "render/render.h"
#include "source.h"

static void fill_instances(const gpuvet_part *gpu, struct cell *cell)
{
    for (size_t i = 0; i < gpuvet_part_count(gpu, GPUVET_SCOPE_MIG); i++)
        cell_append(cell, "%s%s", i ? "," : "",
                    text_or(gpuvet_part_child(gpu, GPUVET_SCOPE_MIG, i), "mig.uuid", "unknown"));
    if (cell->reason == GPUVET_PRESENT)
        cell_from_text(cell, cell->label ? cell->label : "");
}

static const struct part_column gpu_columns[] = {
    {{"index", "GPU"}, "index"},
    {{"name", "Name", COLUMN_ELASTIC}, "name"},
    {{"uuid", "UUID"}, "uuid"},
    {{"pci.bus_id", "Bus id"}, "pci.bus_id"},
    {{"minor_number"}, "minor_number"},
    {{"mig.count"}, "mig.count"},
    {{"mig.uuids"}, "mig.count", fill_instances},
};

static const struct part_column mig_columns[] = {
    {{NULL, "GPU"}, "index"},
    {{NULL, "MIG"}, "mig.index"},
    {{NULL, "Profile"}, "mig.profile"},
    {{NULL, "UUID"}, "mig.uuid"},
};

static int show(const struct source *source, const gpuvet_part *node)
{
    const struct options *options = source->options;
    struct table style = table_style(options, node);
    struct part_rows gpus = collect_parts(node, GPUVET_SCOPE_GPU);
    struct part_rows instances = collect_parts(node, GPUVET_SCOPE_MIG);
    render_parts(style, options->format, gpu_columns, COUNT_OF(gpu_columns), gpus);
    if (instances.count && options->format == FORMAT_TABLE) {
        putchar('\n');
        style.simulated = NULL;
        render_parts(style, FORMAT_TABLE, mig_columns, COUNT_OF(mig_columns), instances);
    }
    free(gpus.parts);
    free(instances.parts);
    return EXIT_DONE;
}

static int run(struct options *options)
{
    struct source source;
    int status =
        source_open(&source, options, "name,uuid,pci.bus_id,minor_number,mig.profile,mig.uuid");
    source.brief = true;
    return source_show_and_close(&source, status, show);
}

const struct command list_command = {
    .name = "list",
    .summary = "List the GPUs and their MIG instances",
    .examples = "Examples:\n"
                "  gpuvet list\n"
                "  gpuvet list -i cuda:0 --json    the GPU that CUDA calls device 0\n",
    .options = SOURCE_OPTIONS | FORMAT_OPTIONS,
    .run = run,
};
