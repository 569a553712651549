/* gpuvet top */
#include "top/top.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_SIDE = 1000 };

static int load_file(struct view *view)
{
    struct source source;
    const gpuvet_part *node = NULL;
    gpuvet_snapshot *copy = NULL;
    int status = source_open(&source, view->options, "");
    source.is_quiet = true;
    if (status == EXIT_DONE)
        status = source_read(&source, &node);
    if (node && (status = report(gpuvet_snapshot_new(&copy))) == EXIT_DONE &&
        (status = report(gpuvet_snapshot_copy(copy, source.snapshot))) == EXIT_DONE) {
        view_take_load(view, &copy);
        view_take_health(view, &source.snapshot);
    }
    gpuvet_snapshot_free(copy);
    source_close(&source);
    return status;
}

static int print_frame(struct view *view, struct feed *feed, size_t width, size_t height)
{
    double seconds = child_patience(view->options);
    int patience = seconds < 1e6 ? (int)(1000 * seconds) : -1;
    int status = EXIT_DONE;
    while (status == EXIT_DONE && !view->report && feed->socket >= 0) {
        status = poll(&(struct pollfd){.fd = feed->socket, .events = POLLIN}, 1, patience) > 0
                     ? feed_read(feed, view)
                     : complain(EXIT_UNKNOWN, "the NVIDIA driver hung while it was being read");
    }
    if (status == EXIT_DONE) {
        char *frame = lay_out(view, width, height);
        print_captured(frame);
        free(frame);
    }
    return status;
}

static int parse_size(const char *text, size_t *width, size_t *height)
{
    char *end;
    *width = strtoul(text, &end, 10);
    *height = *end == 'x' || *end == 'X' ? strtoul(end + 1, &end, 10) : 0;
    return *width && *height && *width <= LARGEST_SIDE && *height <= LARGEST_SIDE && !*end
               ? EXIT_DONE
               : complain(EXIT_USAGE,
                          "--frame takes a size such as 80x24, of at most 1000x1000, not '%s'",
                          text);
}

static int run(struct options *options)
{
    const char *size = options->text[OPTION_FRAME];
    size_t width = 0;
    size_t height = 0;
    enum tab tab = TAB_OVERVIEW;
    if (options->argument_count && !tab_named(options->arguments[0], &tab))
        return complain(EXIT_USAGE,
                        "top has no tab '%s'; it has overview, gpus, links, topology and findings",
                        options->arguments[0]);
    if (size && parse_size(size, &width, &height) != EXIT_DONE)
        return EXIT_USAGE;
    if (!size && !isatty(STDOUT_FILENO))
        return complain(
            EXIT_USAGE,
            "top needs a terminal. For one frame use 'gpuvet top --frame 100x40', and for a log "
            "'gpuvet query -o index,utilization.gpu --loop 1'");
    struct view view;
    struct feed feed = {.socket = -1};
    int status = options->given & OPTION(FROM) ? EXIT_DONE : feed_start(&feed, options);
    int opened = view_open(&view, options);
    view.tab = tab;
    status = status == EXIT_DONE ? opened : status;
    if (status == EXIT_DONE && (options->given & OPTION(FROM)))
        status = load_file(&view);
    if (status == EXIT_DONE)
        status = size ? print_frame(&view, &feed, width, height) : run_screen(&view, &feed);
    if (status != EXIT_DONE && *view.trouble)
        complain(0, "%s", view.trouble);
    feed_end(&feed);
    view_close(&view);
    return status;
}

const struct command top_command = {
    .name = "top",
    .arguments = "[TAB]",
    .summary = "Watch the GPUs, their processes and the node's health",
    .examples = "The tabs are overview, gpus, links, topology and findings. '?' lists the keys.\n\n"
                "Examples:\n"
                "  gpuvet top\n"
                "  gpuvet top --demo\n"
                "  gpuvet top links --from node.json --frame 100x30\n",
    .options =
        OPTION(REFRESH) | OPTION(FRAME) | OPTION(GPU) | OPTION(FROM) | OPTION(DEMO) | LIVE_OPTIONS,
    .max_arguments = 1,
    .run = run,
};
