/*
 * The process that holds the GPUs. It sends a message for each step of progress, and a last one
 * with the snapshot. To stop it, we shut our side of the socket.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "holds.h"
#include "probe/probe.h"

struct message {
    struct reply reply; /* Only of the last. */
    bool is_last;
    double share;
};

struct claims {
    int holds;
    bool force;
};

static const char *claim(void *data, const gpuvet_part *gpu)
{
    const struct claims *claims = data;
    if ((claims->holds >= 0 && hold(claims->holds, gpu)) || claims->force)
        return NULL;
    return claims->holds < 0 ? "whether a run holds it cannot be told"
                             : "a run or another probe holds it";
}

static bool send_progress(void *data, double share)
{
    (void)data;
    return child_send(&(struct message){.share = share}, sizeof(struct message), NULL, 0) &&
           poll(&(struct pollfd){.fd = CHILD_SOCKET, .events = POLLIN}, 1, 0) == 0;
}

static _Noreturn void run_child(const struct source *source, gpuvet_probe_settings settings,
                                gpuvet_snapshot *after)
{
    const struct options *options = source->options;
    struct claims claims = {holds_open(options->text[OPTION_SYSROOT], true), settings.force};
    settings.claim = claim;
    settings.progress = send_progress;
    settings.data = &claims;
    signal(SIGTERM, SIG_IGN);
    gpuvet_context *context;
    gpuvet_status status = gpuvet_context_new(options->text[OPTION_SYSROOT],
                                              options->text[OPTION_NVML_LIBRARY], &context);
    if (status == GPUVET_OK)
        status = gpuvet_probe(context, source->request, source->snapshot, &settings, after);
    struct message message = {{outcome_of(status)}, true};
    child_send_snapshot(&message.reply, sizeof message, after);
    _exit(0);
}

static volatile sig_atomic_t socket_to_shut = -1;

static void ask_to_stop(int signal_number)
{
    (void)signal_number;
    shutdown(socket_to_shut, SHUT_WR);
}

static void draw_progress(double share, double seconds)
{
    enum { WIDTH = 40 };
    char bar[WIDTH + 1] = "";
    memset(bar, '.', WIDTH);
    memset(bar, '#', (size_t)(share * WIDTH));
    fprintf(stderr, "\r[%s] %3.0f%%, %.0f s left \033[K", bar, 100 * share, (1 - share) * seconds);
}

static int await_results(struct source *source, gpuvet_snapshot *after)
{
    const struct options *options = source->options;
    bool draws = (options->given & OPTION(DURATION)) && isatty(STDERR_FILENO);
    struct message message = {0};
    bool is_alive = true;
    while (!message.is_last && (is_alive = child_receive(source, &message, sizeof message))) {
        if (draws && !message.is_last)
            draw_progress(message.share, options->number[OPTION_DURATION]);
    }
    fputs(draws ? "\r\033[K" : "", stderr);
    is_alive = is_alive && child_receive_snapshot(source, &message.reply, after);
    source->child_is_stuck = true; /* It has let go of every GPU that would let it. */
    if (!is_alive)
        return complain(EXIT_UNKNOWN,
                        "the NVIDIA driver %s during the probe. Look for Xid errors in 'dmesg', "
                        "and try each GPU alone with --gpu.",
                        errno == ETIMEDOUT ? "hung" : "crashed");
    if (message.reply.outcome.status == GPUVET_OK ||
        has_value(gpuvet_snapshot_node(after), "driver.problem"))
        return EXIT_DONE;
    return complain(exit_status_for(message.reply.outcome.status), "%s",
                    message.reply.outcome.message);
}

int probe_in_child(struct source *source, const unsigned *gpus, size_t gpu_count,
                   gpuvet_snapshot *after)
{
    const double *numbers = source->options->number;
    gpuvet_probe_settings settings = {numbers[OPTION_DURATION],
                                      numbers[OPTION_TIMEOUT],
                                      numbers[OPTION_START_TIMEOUT],
                                      gpus,
                                      gpu_count,
                                      source->options->given & OPTION(FORCE)};
    pid_t child = child_fork(&source->socket);
    if (child == 0)
        run_child(source, settings, after);
    if (child < 0)
        return complain(EXIT_UNKNOWN, "cannot start a process: %s", strerror(errno));
    source->child = child;
    socket_to_shut = source->socket;
    /* A second signal ends us at once, and the child with us. */
    struct sigaction action = {.sa_handler = ask_to_stop,
                               .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    int status = await_results(source, after);
    socket_to_shut = -1;
    child_end(source);
    return status;
}
