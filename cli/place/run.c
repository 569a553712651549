/* gpuvet run. It becomes the command, so signals and the exit status are the command's own. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "holds.h"
#include "place/place.h"

/* As a shell has them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static void set_variable(const char *name, const char *value)
{
    if (setenv(name, value, true) != 0)
        must(NULL);
}

static void say_variable(const char *name, const char *value)
{
    complain(0, "%s=%s", name, value);
}

static bool hold_all(int holds, const gpuvet_placement *placement)
{
    const gpuvet_part *device;
    for (size_t i = 0; (device = gpuvet_placement_device(placement, i)); i++) {
        if (!hold(holds, device)) {
            holds_drop_all(holds);
            return false;
        }
    }
    return true;
}

static void join_runs(void)
{
    const char *outer = getenv(RUNS_VARIABLE);
    char *runs = format_text("%s%s%d", outer ? outer : "", outer ? "," : "", getpid());
    set_variable(RUNS_VARIABLE, runs);
    free(runs);
}

static int place_and_hold(struct plan *plan)
{
    enum { MAX_TRIES = 16 };
    int status = plan_read(plan);
    if (status != EXIT_DONE)
        return status;
    int holds = holds_open(plan->options->text[OPTION_SYSROOT], true);
    if (holds < 0)
        return EXIT_UNKNOWN;
    holds_await_turn(holds);
    /* Only a run that gave up on waiting for its turn can take a device from under us. */
    for (int tries = 0;
         (status = plan_place(plan, holds)) == EXIT_DONE && !hold_all(holds, plan->placement);) {
        if (++tries == MAX_TRIES)
            return complain(EXIT_UNFIT, "cannot hold the GPUs: %s", strerror(errno));
    }
    holds_end_turn(holds);
    join_runs();
    return status;
}

/* CUDA_VISIBLE_DEVICES stays as it is, so that NCCL still sees the rank's peers. */
static int place_rank(struct plan *plan, size_t *seat)
{
    struct rank rank;
    char text[24];
    int status = find_rank(&rank);
    if (status == EXIT_DONE)
        status = report(gpuvet_job_set(plan->job, "ranks", "1"));
    if (status == EXIT_DONE)
        status = plan_read(plan);
    if (status != EXIT_DONE)
        return status;
    snprintf(text, sizeof text, "%u", rank.count);
    gpuvet_job_set(plan->job, "ranks", text);
    gpuvet_job_set(plan->job, "share-cpus", rank.shares_cpus ? "yes" : "no");
    status = plan_place(plan, -1);
    *seat = rank.number;
    if (status != EXIT_DONE)
        return status;
    size_t ordinal = 0;
    while (gpuvet_placement_device(plan->placement, ordinal) !=
           gpuvet_placement_device(plan->placement, *seat))
        ordinal++;
    snprintf(text, sizeof text, "%zu", ordinal);
    set_variable("GPUVET_CUDA_DEVICE", text);
    return EXIT_DONE;
}

static int prepare(struct plan *plan)
{
    size_t seat = GPUVET_ALL_SEATS;
    plan->source.unwaited = true;
    int status =
        plan->options->given & OPTION(PER_RANK) ? place_rank(plan, &seat) : place_and_hold(plan);
    if (status == EXIT_DONE)
        status = plan_variables(plan, seat, set_variable);
    if (status != EXIT_DONE)
        return status;
    if (plan->options->given & OPTION(VERBOSE))
        plan_variables(plan, seat, say_variable);
    const char *cpus = gpuvet_placement_cpus(plan->placement, seat);
    if (gpuvet_placement_is_far(plan->placement, seat))
        complain(0, "no CPU that this job may use is local to its GPU, so it runs on CPUs %s",
                 cpus);
    return report(gpuvet_bind(cpus, gpuvet_placement_memory_node(plan->placement, seat)));
}

static int run(struct options *options)
{
    if (options->argument_count == 0)
        return complain(EXIT_USAGE, "give a command to run: gpuvet run -n 2 -- python train.py");
    struct sigaction inherited;
    struct plan plan;
    sigaction(SIGCHLD, NULL, &inherited);
    int status = plan_open(&plan, options);
    if (status == EXIT_DONE)
        status = prepare(&plan);
    plan_close(&plan);
    if (status != EXIT_DONE)
        return status;
    sigaction(SIGCHLD, &inherited, NULL);
    execvp(options->arguments[0], options->arguments);
    return complain(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s",
                    options->arguments[0], strerror(errno));
}

const struct command run_command = {
    .name = "run",
    .arguments = "[--] COMMAND [ARG...]",
    .summary = "Run a command on the best free GPUs, bound to their CPUs",
    .examples = "The GPUs are held until the command ends. If the request cannot be met, the exit\n"
                "status is 1 and the command does not start.\n\n"
                "Examples:\n"
                "  gpuvet run -n 2 -- python train.py\n"
                "  torchrun --no-python gpuvet run --per-rank -- python train.py\n"
                "  srun gpuvet run --per-rank -- ./solver\n",
    .options = JOB_OPTIONS | OPTION(PER_RANK) | OPTION(VERBOSE) | OPTION(GPU) | OPTION(DIRECT) |
               LIVE_OPTIONS | OPTION(CONFIG) | OPTION(IGNORE),
    .max_arguments = INT_MAX,
    .runs_a_command = true,
    .run = run,
};
