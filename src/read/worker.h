/*
 * A job fills one part and may hang doing so. It runs either on the calling thread, or on a
 * worker: a thread that can be given up on, and that owns all that it touches.
 */
#ifndef GPUVET_READ_WORKER_H
#define GPUVET_READ_WORKER_H

#include "read/session.h"

struct worker;

struct job {
    struct session *session;
    const struct nvml_plan *plan;
    struct device *device; /* NULL for a job on the node. */
    gpuvet_part *part;
    atomic_int *stuck;     /* Counts this job while it is stuck. */
    struct worker *worker; /* NULL on the calling thread. */
};

typedef void job_function(struct job *job);

/* Starts the job on a new thread, which takes over `job->part`. NULL if that cannot be done. */
struct worker *worker_start(job_function *run, const struct job *job);

/* Waits until the job is done or the monotonic clock reaches `deadline`. Returns whether done. */
bool worker_wait(struct worker *worker, double deadline);

/* When the job called job_begin_readings(), or 0 if it has not. */
double worker_readings_began(struct worker *worker);

/*
 * Ends our interest in the worker. Returns its part if it is done. If not, it returns the part as
 * of the last checkpoint, or NULL, and the worker frees itself when it wakes.
 */
gpuvet_part *worker_finish(struct worker *worker, bool *done);

/* For the job: from here on its time counts as reading, not as starting the driver. */
void job_begin_readings(struct job *job);

/* For the job, before a step that may hang: keeps what it has. False if it has been given up on. */
bool job_checkpoint(struct job *job);

#endif
