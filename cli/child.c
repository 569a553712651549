/*
 * A process that talks to the driver.
 *
 * A thread that is stuck in the kernel keeps its process from ending, and so from closing the
 * pipe that a script is waiting on. So a child does the reading, holding nothing of ours but a
 * socket, and is left behind if it cannot end.
 */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "source.h"

enum { TICKS_A_SECOND = 4 };

/* Seconds that a killed child gets to end. One that needs more is stuck in the kernel. */
static const double KILL_PATIENCE = 0.05;

static void keep_only_the_socket(int socket)
{
    int kept = fcntl(socket, F_DUPFD, CHILD_SOCKET + 1);
    int nothing = open("/dev/null", O_RDWR);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (dup2(nothing, stream) < 0)
            close(stream);
    }
    dup2(kept, CHILD_SOCKET);
#ifdef SYS_close_range
    if (syscall(SYS_close_range, CHILD_SOCKET + 1, ~0U, 0) == 0)
        return;
#endif
    for (int descriptor = CHILD_SOCKET + 1; descriptor < FD_SETSIZE; descriptor++)
        close(descriptor);
}

pid_t child_fork(int *socket)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return -1;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGINT, SIG_IGN);
        unsetenv("NVML_MPS_DEVICE_ENUMERATION"); /* It would hide the GPUs. */
        keep_only_the_socket(sockets[1]);
        mallopt(M_ARENA_MAX, 1); /* Setting up an arena for a worker costs more than sharing one. */
        return 0;
    }
    close(sockets[1]);
    if (child < 0)
        close(sockets[0]);
    *socket = sockets[0];
    return child;
}

bool child_send(const void *header, size_t header_size, const char *text, size_t text_size)
{
    struct iovec pieces[] = {{(void *)header, header_size}, {(void *)text, text_size}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = COUNT_OF(pieces)};
    ssize_t sent = sendmsg(CHILD_SOCKET, &message, MSG_NOSIGNAL);
    /* A stop and continue can cut the call short. */
    while (sent >= (ssize_t)header_size && (size_t)sent < header_size + text_size) {
        size_t done = (size_t)sent - header_size;
        ssize_t more = send(CHILD_SOCKET, text + done, text_size - done, MSG_NOSIGNAL);
        sent = more < 0 ? more : sent + more;
    }
    return sent > 0;
}

bool child_send_snapshot(struct reply *reply, size_t header_size, const gpuvet_snapshot *snapshot)
{
    char *json = NULL;
    if (gpuvet_snapshot_save(snapshot, GPUVET_SAVE_SECRETS, &json) != GPUVET_OK)
        reply->outcome = outcome_of(GPUVET_ERROR_NO_MEMORY);
    reply->json_size = json ? strlen(json) : 0;
    bool sent = child_send(reply, header_size, json, reply->json_size);
    gpuvet_text_free(json);
    return sent;
}

struct outcome outcome_of(gpuvet_status status)
{
    struct outcome outcome = {status};
    snprintf(outcome.message, sizeof outcome.message, "%s", gpuvet_last_error());
    return outcome;
}

/*
 * Counts `ticks` down, not the clock, so that time spent stopped by Ctrl-Z is not held against the
 * child.
 */
static bool receive(int socket, void *buffer, size_t size, double *ticks)
{
    for (size_t done = 0; done < size;) {
        struct pollfd ready = {.fd = socket, .events = POLLIN};
        int count = poll(&ready, 1, 1000 / TICKS_A_SECOND);
        if (!loop_was_stopped() && (count == 0 ? --*ticks > 0 : count < 0 && errno == EINTR))
            continue;
        errno = count == 0 ? ETIMEDOUT : EPIPE;
        ssize_t length = count > 0 ? read(socket, (char *)buffer + done, size - done) : 0;
        if (length <= 0)
            return false;
        done += (size_t)length;
    }
    return true;
}

double child_patience(const struct options *options)
{
    return options->number[OPTION_START_TIMEOUT] + 5 * options->number[OPTION_TIMEOUT] + 1;
}

bool child_receive(const struct source *source, void *buffer, size_t size)
{
    double ticks = child_patience(source->options) * TICKS_A_SECOND;
    return receive(source->socket, buffer, size, &ticks);
}

bool child_receive_snapshot(const struct source *source, struct reply *reply,
                            gpuvet_snapshot *snapshot)
{
    char *json = must(malloc(reply->json_size + 1));
    bool received = child_receive(source, json, reply->json_size);
    gpuvet_status status = received && reply->json_size
                               ? gpuvet_snapshot_load(snapshot, json, reply->json_size)
                               : GPUVET_OK;
    if (status != GPUVET_OK)
        reply->outcome = outcome_of(status);
    free(json);
    return received;
}

static bool wait_for_end(pid_t child, double seconds)
{
    sigset_t ended;
    sigset_t before;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ended, &before);
    struct timespec limit = timespec_of(seconds);
    pid_t gone;
    while ((gone = waitpid(child, NULL, WNOHANG)) == 0 &&
           sigtimedwait(&ended, NULL, &limit) == SIGCHLD)
        continue;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return gone != 0;
}

void child_kill(pid_t child)
{
    kill(child, SIGKILL);
    wait_for_end(child, KILL_PATIENCE);
}

void child_end(struct source *source)
{
    if (!source->child)
        return;
    /* The driver takes a moment to let go, and the reader need not wait for that. */
    fflush(stdout);
    close(source->socket);
    if (source->child_is_stuck ||
        !wait_for_end(source->child, source->options->number[OPTION_TIMEOUT]))
        child_kill(source->child);
    source->child = 0;
}
