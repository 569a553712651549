#include "read/visit.h"

#include "model/clock.h"

/* Seconds between looks at a worker, whose deadline can move. */
static const double WAIT_SLICE = 0.05;

bool keep_waiting(struct visit *visit, struct worker *worker, double deadline)
{
    double now = monotonic_now();
    double until = earlier(deadline + visit->paused, now + WAIT_SLICE);
    if (until <= now)
        return false;
    bool done = worker_wait(worker, until);
    double overslept = monotonic_now() - until;
    visit->paused += overslept > WAIT_SLICE ? overslept : 0;
    return !done;
}

bool run_on_node(struct visit *visit, job_function *run, atomic_int *stuck, double limit)
{
    gpuvet_snapshot *snapshot = visit->snapshot;
    struct job job = {visit->session, &visit->request->plan, NULL, snapshot->node, stuck, NULL};
    if (!has_deadlines(visit)) {
        run(&job);
        return true;
    }
    if (*stuck > 0)
        return false;
    job.part = part_clone(snapshot->node);
    struct worker *worker = worker_start(run, &job);
    if (!worker) {
        part_note_no_memory(snapshot->node);
        return true;
    }
    double deadline = monotonic_now() - visit->paused + limit;
    while (keep_waiting(visit, worker, deadline))
        continue;
    bool done;
    gpuvet_part *node = worker_finish(worker, &done);
    part_free(done ? snapshot->node : node);
    if (done)
        snapshot->node = node;
    return done;
}
