/* gpuvet snapshot */
#include "source.h"

static int save(const struct source *source)
{
    const struct options *options = source->options;
    gpuvet_snapshot *snapshot = source->snapshot;
    if (options->given & OPTION(ANONYMIZE))
        gpuvet_snapshot_anonymize(snapshot);
    return save_snapshot(snapshot, options->argument_count ? options->arguments[0] : NULL);
}

static int run(struct options *options)
{
    struct source source;
    const gpuvet_part *node = NULL;
    int status = source_open(&source, options, "*");
    if (status == EXIT_DONE)
        status = source_read(&source, &node);
    /* Why a driver did not start is worth sending to 'gpuvet fleet', but not a good file's place.
     */
    bool is_sent =
        !options->argument_count && status == EXIT_UNKNOWN && source_can_be_judged(&source);
    int saved = node || is_sent ? save(&source) : EXIT_DONE;
    source_close(&source);
    return saved != EXIT_DONE ? saved : status;
}

const struct command snapshot_command = {
    .name = "snapshot",
    .arguments = "[FILE]",
    .summary = "Save everything about the node, for any command to read with --from",
    .examples = "A snapshot never holds a process's arguments or environment.\n\n"
                "Examples:\n"
                "  gpuvet snapshot node.json\n"
                "  gpuvet snapshot --anonymize > for-the-ticket.json\n"
                "  ssh node17 gpuvet snapshot | gpuvet nvlink --from -\n",
    .options = SOURCE_OPTIONS | OPTION(KERNEL_LOG) | OPTION(ANONYMIZE) | OPTION(JSON),
    .max_arguments = 1,
    .run = run,
};
