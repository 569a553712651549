/* Keeps one sampler running. The next starts only when the last is gone, so none pile up. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "serve/serve.h"

/* Seconds. Starting the driver is dear, so a failed start is not tried more often than this. */
static const double LEAST_PAUSE = 1;

static void set_timer(struct server *server, double seconds)
{
    struct timeval delay = to_timeval(seconds);
    evtimer_add(server->timer, &delay);
}

static void start_later(struct server *server)
{
    double interval = server->options->number[OPTION_INTERVAL];
    set_timer(server, interval > LEAST_PAUSE ? interval : LEAST_PAUSE);
}

/* By then a sampler has given up on a GPU, and on one more step, and sent the rest. */
static double longest_silence(const struct server *server)
{
    const double *seconds = server->options->number;
    return seconds[OPTION_INTERVAL] + 2 * seconds[OPTION_TIMEOUT] + 1;
}

static void stop_listening(struct server *server)
{
    socket_remove(server->sampling.folder, "query");
    if (!server->input)
        return;
    int socket = event_get_fd(server->input);
    event_free(server->input);
    close(socket);
    server->input = NULL;
    evbuffer_drain(server->received, evbuffer_get_length(server->received));
}

static void end_sampler(struct server *server)
{
    stop_listening(server);
    server->is_ending = true;
    if (server->sampler)
        kill(server->sampler, SIGKILL);
}

/* Returns whether there was a whole one. */
static bool take_sample(struct server *server)
{
    struct summary summary;
    if (evbuffer_copyout(server->received, &summary, sizeof summary) != sizeof summary ||
        evbuffer_get_length(server->received) < sizeof summary + summary.size)
        return false;
    struct evbuffer *page = must(evbuffer_new());
    evbuffer_drain(server->received, sizeof summary);
    evbuffer_remove_buffer(server->received, page, summary.size - summary.legacy_size);
    if (summary.legacy_size) {
        free(server->sampling.legacy);
        server->sampling.legacy = must(calloc(summary.legacy_size + 1, 1));
        evbuffer_remove(server->received, server->sampling.legacy, summary.legacy_size);
    }
    evbuffer_pullup(page, -1);
    server->summary = summary;
    server->is_ending = summary.is_last;
    server->is_late = false;
    publish(server, SAMPLER_RUNNING, page);
    set_timer(server, longest_silence(server));
    return true;
}

static void read_samples(struct server *server)
{
    int size;
    while ((size = evbuffer_read(server->received, event_get_fd(server->input), -1)) > 0)
        continue;
    bool is_open = size < 0 && errno == EAGAIN;
    while (take_sample(server))
        continue;
    if (!is_open)
        stop_listening(server);
}

static void on_input(evutil_socket_t socket, short what, void *server)
{
    (void)socket, (void)what;
    read_samples(server);
}

static void start_sampler(struct server *server)
{
    int socket;
    pid_t child = child_fork(&socket);
    if (child == 0)
        run_sampler(&server->sampling);
    if (child < 0) {
        complain(0, "cannot start a process: %s", strerror(errno));
        publish(server, SAMPLER_CRASHED, NULL);
        start_later(server);
        return;
    }
    server->sampler = child;
    server->is_ending = server->is_late = false;
    evutil_make_socket_nonblocking(socket);
    server->input = must(event_new(server->base, socket, EV_READ | EV_PERSIST, on_input, server));
    event_add(server->input, NULL);
    set_timer(server, longest_silence(server));
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct server *server = argument;
    if (!server->sampler) {
        start_sampler(server);
    } else if (!server->is_late) {
        /* Starting may take this long, and the library then says so itself. */
        server->is_late = true;
        set_timer(server, server->options->number[OPTION_START_TIMEOUT]);
        if (server->state != SAMPLER_STARTING)
            publish(server, SAMPLER_STALLED, NULL);
    } else {
        publish(server, SAMPLER_STALLED, NULL);
        end_sampler(server);
    }
}

void supervisor_start(struct server *server)
{
    server->received = must(evbuffer_new());
    server->timer = must(evtimer_new(server->base, on_timer, server));
    publish(server, SAMPLER_STARTING, NULL);
    start_sampler(server);
}

void supervisor_on_child(evutil_socket_t signal_number, short what, void *argument)
{
    (void)signal_number, (void)what;
    struct server *server = argument;
    if (!server->sampler || waitpid(server->sampler, NULL, WNOHANG) == 0)
        return;
    if (server->input) /* Its last sample may be unread. */
        read_samples(server);
    stop_listening(server);
    server->sampler = 0;
    control_announce_release(server->control);
    if (!server->is_ending)
        publish(server, SAMPLER_CRASHED, NULL);
    if (server->state != SAMPLER_RELEASED)
        start_later(server);
}

void supervisor_release(struct server *server)
{
    evtimer_del(server->timer);
    free(server->sampling.legacy); /* A reset or a repair may follow. */
    server->sampling.legacy = NULL;
    end_sampler(server);
    publish(server, SAMPLER_RELEASED, NULL);
    if (!server->sampler)
        control_announce_release(server->control);
}

void supervisor_resume(struct server *server)
{
    if (server->state != SAMPLER_RELEASED)
        return;
    publish(server, server->sampler ? SAMPLER_STALLED : SAMPLER_STARTING, NULL);
    if (!server->sampler)
        start_sampler(server);
}

void supervisor_end(struct server *server)
{
    stop_listening(server);
    if (server->sampler)
        child_kill(server->sampler);
    let_labels_expire(server);
    event_free(server->timer);
    evbuffer_free(server->received);
    if (server->page)
        evbuffer_free(server->page);
}
