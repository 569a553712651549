/* Reading each GPU from the driver: in turn, or side by side under a deadline. */
#include <stdlib.h>

#include "host/host.h"
#include "model/clock.h"
#include "read/follow_up.h"
#include "read/visit.h"

/* Seconds that a rate spends waiting for its second sample, which is no fault of the GPU. */
static const double RATE_ALLOWANCE = 0.11;

/* Seconds for which MIG counts as off. Instances that are made meanwhile show in procfs at once. */
static const double MIG_MODE_LIFETIME = 6;

static double later(double a, double b)
{
    return a > b ? a : b;
}

static bool read_from_driver(struct job *job)
{
    struct nvml_gpu *gpu = job->device->gpu;
    const struct nvml_plan *plan = job->plan;
    if (!nvml_gpu_open(gpu, job->part))
        return false;
    job->device->is_open = true;
    job_begin_readings(job);
    nvml_gpu_identify(gpu, plan, job->part);
    if (!job_checkpoint(job))
        return false;
    if (plan->has_rates)
        nvml_gpu_start_rates(gpu, plan);
    nvml_gpu_read(gpu, plan, job->part);
    follow_up(job);
    if (field_set_has(&plan->wanted, F_MIG_MODE)) {
        bool is_off = part_is(job->part, F_MIG_MODE, false) ||
                      part_reason(job->part, F_MIG_MODE) == GPUVET_UNSUPPORTED;
        job->device->mig_is_off_until = is_off ? monotonic_now() + MIG_MODE_LIFETIME : 0;
    }
    return true;
}

static void read_gpu(struct job *job)
{
    gpuvet_part *gpu = job->part;
    if (job->device->is_open) /* Waiting behind another caller's hung call is no slow start. */
        job_begin_readings(job);
    pthread_mutex_lock(&job->device->lock);
    bool answered = read_from_driver(job);
    pthread_mutex_unlock(&job->device->lock);
    if (!answered && !part_has(gpu, F_REACHABLE))
        part_fill_gaps(gpu, &job->plan->wanted, part_reason(gpu, F_REACHABLE),
                       part_value(gpu, F_REACHABLE)->driver_code);
}

static unsigned index_at(struct visit *visit, size_t position)
{
    return visit->request->gpus ? visit->request->gpus[position] : (unsigned)position;
}

static struct job gpu_job(struct visit *visit, size_t position, gpuvet_part *part)
{
    struct device *device = &visit->session->devices[index_at(visit, position)];
    return (struct job){visit->session, &visit->request->plan, device, part, &device->stuck, NULL};
}

static void read_gpus_in_turn(struct visit *visit)
{
    gpuvet_part *node = visit->snapshot->node;
    size_t count = part_count(node, GPUVET_SCOPE_GPU);
    for (size_t i = 0; i < count && visit->request->plan.has_rates; i++) {
        struct job job = gpu_job(visit, i, part_child(node, GPUVET_SCOPE_GPU, i));
        pthread_mutex_lock(&job.device->lock);
        if (nvml_gpu_open(job.device->gpu, job.part))
            nvml_gpu_start_rates(job.device->gpu, job.plan);
        pthread_mutex_unlock(&job.device->lock);
    }
    for (size_t i = 0; i < count; i++) {
        struct job job = gpu_job(visit, i, part_child(node, GPUVET_SCOPE_GPU, i));
        read_gpu(&job);
    }
}

/*
 * When to give up on GPUs that have not been opened. Without persistence mode opening is part of
 * starting the driver: it takes seconds, one GPU after another. So the long limit holds until one
 * opens, and after that we wait for as long as they keep coming at about that pace.
 */
static double opening_deadline(struct visit *visit, struct worker **workers, size_t count,
                               double since)
{
    double first = 0;
    double last = 0;
    for (size_t i = 0; i < count; i++) {
        double opened = workers[i] ? worker_readings_began(workers[i]) : 0;
        if (opened > 0 && (first == 0 || opened < first))
            first = opened;
        last = later(last, opened);
    }
    double reading = visit->request->reading_timeout;
    double limit = later(visit->began + visit->request->starting_timeout, since + reading);
    return first == 0 ? limit : earlier(limit, last + later(reading, 3 * (first - since)));
}

static void wait_for_gpu(struct visit *visit, struct worker **workers, size_t count,
                         struct worker *worker, double since)
{
    double allowed =
        visit->request->reading_timeout + (visit->request->plan.has_rates ? RATE_ALLOWANCE : 0);
    double deadline;
    do {
        double began = worker_readings_began(worker);
        deadline = began > 0 ? began + allowed : opening_deadline(visit, workers, count, since);
    } while (keep_waiting(visit, worker, deadline));
}

/* In a refill, the GPU is still the one that it was. */
static void forget_all_but_identity(gpuvet_part *gpu)
{
    for (enum field_id id = F_MINOR; id <= F_TENANT_COUNT; id++) {
        if (id != F_BUS_ID)
            part_set_reason(gpu, id, GPUVET_NOT_COLLECTED, 0);
    }
    for (gpuvet_scope scope = 0; scope < (gpuvet_scope)SCOPE_COUNT; scope++)
        part_resize(gpu, scope, 0);
}

static void collect_gpu(struct visit *visit, size_t position, struct worker *worker)
{
    gpuvet_part *node = visit->snapshot->node;
    bool done = false;
    gpuvet_part *result = worker ? worker_finish(worker, &done) : NULL;
    if (result)
        part_replace(node, position, result);
    gpuvet_part *gpu = part_child(node, GPUVET_SCOPE_GPU, position);
    if (!result)
        forget_all_but_identity(gpu);
    part_set_uint(gpu, F_INDEX, index_at(visit, position));
    if (!result || !done) {
        part_set_reason(gpu, F_REACHABLE, GPUVET_TIMED_OUT, 0);
        part_fill_gaps(gpu, &visit->request->plan.wanted, GPUVET_TIMED_OUT, 0);
    }
}

static void read_gpus_side_by_side(struct visit *visit)
{
    gpuvet_part *node = visit->snapshot->node;
    size_t count = part_count(node, GPUVET_SCOPE_GPU);
    struct worker **workers = calloc(count + 1, sizeof(struct worker *));
    if (!workers) {
        part_note_no_memory(node);
        return;
    }
    double since = monotonic_now();
    for (size_t i = 0; i < count; i++) {
        struct job job = gpu_job(visit, i, NULL);
        if (job.device->stuck > 0)
            continue;
        job.part = part_new(GPUVET_SCOPE_GPU);
        workers[i] = worker_start(read_gpu, &job);
        if (!workers[i])
            part_note_no_memory(node);
    }
    for (size_t i = 0; i < count; i++) {
        if (workers[i])
            wait_for_gpu(visit, workers, count, workers[i], since);
    }
    for (size_t i = 0; i < count; i++)
        collect_gpu(visit, i, workers[i]);
    free(workers);
}

static bool any_gpu_lacks(const gpuvet_part *node, enum field_id id)
{
    for (size_t i = 0; i < part_count(node, GPUVET_SCOPE_GPU); i++) {
        if (!part_has(part_child(node, GPUVET_SCOPE_GPU, i), id))
            return true;
    }
    return false;
}

void read_gpus(struct visit *visit)
{
    if (has_deadlines(visit))
        read_gpus_side_by_side(visit);
    else
        read_gpus_in_turn(visit);
    if (field_set_has(&visit->request->plan.wanted, F_BUS_ID) &&
        any_gpu_lacks(visit->snapshot->node, F_BUS_ID))
        host_locate_silent_gpus(visit->session->root, visit->snapshot->node);
}
