/* gpuvet place */
#include "place/place.h"

#include <string.h>

#include "holds.h"

enum { EXPLANATION_WIDTH = 80, NAME_WIDTH = 16 };
enum { INDEX, INSTANCE, BUS_ID, UUID, NIC, NIC_PATH, CPUS, MEMORY_NODE };

static const struct column seat_columns[] = {
    [INDEX] = {"index", "GPU"},
    [INSTANCE] = {"mig.profile", "MIG", COLUMN_OPTIONAL},
    [BUS_ID] = {"pci.bus_id", "Bus id"},
    [UUID] = {"uuid"},
    [NIC] = {"nic", "NIC"},
    [NIC_PATH] = {"nic_path", "Path", COLUMN_OPTIONAL},
    [CPUS] = {"cpus", "CPUs"},
    [MEMORY_NODE] = {"memory_node", "NUMA", COLUMN_OPTIONAL},
};

static void fill_seat(const void *placement, size_t seat, size_t column, struct cell *cell)
{
    const gpuvet_part *device = gpuvet_placement_device(placement, seat);
    const gpuvet_part *port = gpuvet_placement_port(placement, seat, 0);
    int node = gpuvet_placement_memory_node(placement, seat);
    const char *const texts[] = {
        [INSTANCE] = text_or(device, "mig.profile", NULL),
        [BUS_ID] = text_or(device, "pci.bus_id", NULL),
        [UUID] = text_or(device, "mig.uuid", text_or(device, "uuid", NULL)),
        [NIC] = port ? text_or(port, "port.name", NULL) : NULL,
        [NIC_PATH] = gpuvet_placement_port_label(placement, seat),
        [CPUS] = gpuvet_placement_cpus(placement, seat),
        [MEMORY_NODE] = NULL,
    };
    if (column == INDEX || (column == MEMORY_NODE && node >= 0))
        cell_from_uint(cell, column == INDEX ? uint_or(device, "index", 0) : (uint64_t)node);
    else
        cell_from_text(cell, texts[column]);
}

static void fill_passed_over(const void *placement, size_t row, size_t column, struct cell *cell)
{
    const char *reason;
    const gpuvet_part *device = gpuvet_placement_passed_over(placement, row, &reason);
    if (column == 0)
        cell_from_field(cell, device, field_named("index"));
    else
        cell_from_text(cell, column == 1 ? text_or(device, "mig.uuid", NULL) : reason);
}

static void print_json_nics(const gpuvet_placement *placement)
{
    const char *separator = "";
    for (size_t seat = 0; gpuvet_placement_device(placement, seat); seat++) {
        const gpuvet_part *port = gpuvet_placement_port(placement, seat, 0);
        for (size_t earlier = 0; earlier < seat; earlier++)
            port = gpuvet_placement_port(placement, earlier, 0) == port ? NULL : port;
        if (port) {
            print_plain(separator);
            print_json_string(text_or(port, "port.name", ""));
            separator = ",";
        }
    }
}

static void print_json_rest(const gpuvet_placement *placement, struct table style)
{
    static const struct column columns[] = {{"index"}, {"mig.uuid"}, {"reason"}};
    const char *text = gpuvet_placement_cpus(placement, GPUVET_ALL_SEATS);
    print_plain(",\n\"nics\":[");
    print_json_nics(placement);
    print_plain(text ? "],\"cpus\":" : "],\"cpus\":null");
    if (text)
        print_json_string(text);
    printf(",\"exact\":%s,%s\"notes\":[", gpuvet_placement_is_exact(placement) ? "true" : "false",
           style.simulated ? "\"simulated\":true," : "");
    for (size_t i = 0; (text = gpuvet_placement_note(placement, i)); i++) {
        print_plain(i ? "," : "");
        print_json_string(text);
    }
    print_plain("],\n\"passed_over\":");
    size_t count = 0;
    while (gpuvet_placement_passed_over(placement, count, &text))
        count++;
    render_rows(style, FORMAT_JSON, columns, COUNT_OF(columns), count, fill_passed_over, placement);
    puts("}");
}

/* Neighbours that were passed over for one reason share a line. */
static void print_explanation(const gpuvet_placement *placement)
{
    size_t width = wrapping_width(NAME_WIDTH, EXPLANATION_WIDTH);
    const char *text;
    putchar('\n');
    for (size_t i = 0; (text = gpuvet_placement_note(placement, i)); i++)
        print_wrapped(TONE_PLAIN, text, 0, width);
    const gpuvet_part *first;
    for (size_t i = 0; (first = gpuvet_placement_passed_over(placement, i, &text)); i++) {
        if (i == 0)
            print_toned(TONE_STRONG, "\nPassed over\n");
        struct cell name = {0};
        const char *other;
        const gpuvet_part *next;
        uint64_t last = uint_or(first, "index", 0);
        append_device(&name, first);
        for (; (next = gpuvet_placement_passed_over(placement, i + 1, &other)) &&
               !has_value(first, "mig.index") && !has_value(next, "mig.index") &&
               uint_or(next, "index", 0) == last + 1 && strcmp(text, other) == 0;
             i++)
            last++;
        if (last != uint_or(first, "index", 0))
            cell_append(&name, "-%llu", (unsigned long long)last);
        printf("  %-*s", NAME_WIDTH - 2, name.label);
        print_wrapped(TONE_PLAIN, text, NAME_WIDTH, width);
    }
}

static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++)
        print_plain(*value == '\'' ? "'\\''" : (char[]){*value, '\0'});
    puts("'");
}

static int show(const struct plan *plan)
{
    const gpuvet_placement *placement = plan->placement;
    enum format format = plan->options->format;
    struct table style = table_style(plan->options, gpuvet_snapshot_node(plan->source.snapshot));
    if (format == FORMAT_ENV) {
        int status = plan_variables(plan, GPUVET_ALL_SEATS, print_export);
        if (style.simulated && status == EXIT_DONE)
            print_export("GPUVET_SIMULATED", style.simulated);
        return status;
    }
    size_t seats = 0;
    while (gpuvet_placement_device(placement, seats))
        seats++;
    style.nested = format == FORMAT_JSON;
    print_plain(style.nested ? "{\"gpus\":" : "");
    render_rows(style, format, seat_columns, COUNT_OF(seat_columns), seats, fill_seat, placement);
    if (format == FORMAT_JSON)
        print_json_rest(placement, style);
    if (format == FORMAT_TABLE && !style.no_header)
        print_explanation(placement);
    return EXIT_DONE;
}

static int run(struct options *options)
{
    struct plan plan;
    int status = plan_open(&plan, options);
    if (status == EXIT_DONE)
        status = plan_read(&plan);
    bool is_live = !(options->given & (OPTION(FROM) | OPTION(DEMO)));
    if (status == EXIT_DONE)
        status = plan_place(&plan, is_live ? holds_open(options->text[OPTION_SYSROOT], false) : -1);
    if (status == EXIT_DONE)
        status = show(&plan);
    plan_close(&plan);
    return status;
}

const struct command place_command = {
    .name = "place",
    .summary = "Choose GPUs, NICs and CPUs for a job",
    .examples = "It holds no GPU; 'gpuvet run' does. A request that cannot be met is exit 1.\n\n"
                "Examples:\n"
                "  gpuvet place -n 4\n"
                "  gpuvet place -n 2 --require nvlink --min-memory 40GiB --json\n"
                "  vars=$(gpuvet place -n 2 --format env) && eval \"$vars\"\n",
    .options = JOB_OPTIONS | SOURCE_OPTIONS | FORMAT_OPTIONS | OPTION(CONFIG) | OPTION(IGNORE),
    .more_formats = 1 << FORMAT_ENV,
    .run = run,
};
