/* The child that reads for most commands. Each byte that we send it asks for one more reading. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "source.h"

static _Noreturn void serve(struct source *source)
{
    const struct options *options = source->options;
    gpuvet_status status = gpuvet_context_new(options->text[OPTION_SYSROOT],
                                              options->text[OPTION_NVML_LIBRARY], &source->context);
    if (status == GPUVET_OK && source->awaits_host_side)
        status = gpuvet_read_host_side(source->context, source->request, source->snapshot);
    else if (status == GPUVET_OK)
        status = source_read_here(source);
    char more;
    while (child_send_snapshot(&(struct reply){outcome_of(status)}, sizeof(struct reply),
                               source->snapshot) &&
           source->context && !source->once &&
           TEMP_FAILURE_RETRY(read(CHILD_SOCKET, &more, 1)) == 1)
        status = source_read_here(source);
    /* The kernel frees what we hold of the driver 1.5 ms sooner than NVML's shutdown would. */
    _exit(0);
}

/* Waking other CPUs for the child and its worker would add a fifth to a reading of procfs. */
static void stay_on_this_cpu(void)
{
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET((unsigned)sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
}

static bool start(struct source *source)
{
    if (source->brief || source->awaits_host_side)
        stay_on_this_cpu();
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, we could not wait for the child. */
    pid_t child = child_fork(&source->socket);
    if (child == 0 && source->unwaited && fork() > 0)
        _exit(0);
    if (child == 0)
        serve(source);
    source->child = child > 0 ? child : 0;
    return child > 0;
}

static bool receive_reply(struct source *source)
{
    struct reply reply;
    bool received = child_receive(source, &reply, sizeof reply) &&
                    child_receive_snapshot(source, &reply, source->snapshot);
    if (received)
        source->outcome = reply.outcome;
    return received;
}

void child_read(struct source *source)
{
    const double *seconds = source->options->number;
    double began = monotonic_seconds();
    bool asked = source->child ? send(source->socket, "", 1, MSG_NOSIGNAL) == 1 : start(source);
    if (asked && receive_reply(source)) {
        double took = monotonic_seconds() - began;
        source->child_is_stuck |=
            took >= seconds[OPTION_TIMEOUT] || took >= seconds[OPTION_START_TIMEOUT];
        return;
    }
    struct outcome *outcome = &source->outcome;
    outcome->status = GPUVET_ERROR_DRIVER;
    source->child_is_stuck = true;
    if (!source->child)
        snprintf(outcome->message, sizeof outcome->message, "cannot start a process: %s",
                 strerror(errno));
    else
        snprintf(
            outcome->message, sizeof outcome->message,
            "the NVIDIA driver %s while it was being read. Look for Xid errors in 'dmesg', and "
            "try each GPU alone with --gpu.",
            errno == ETIMEDOUT ? "hung" : "crashed");
}
