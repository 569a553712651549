/* gpuvet_read(): the order in which sources are asked, and the deadlines on them. */
#include <stdio.h>
#include <stdlib.h>

#include "host/host.h"
#include "model/clock.h"
#include "model/error.h"
#include "model/snapshot.h"
#include "read/follow_up.h"
#include "read/request.h"
#include "read/worker.h"

/* Seconds. Procfs answers in under a millisecond unless the driver is busy or hung. */
static const double PROCFS_PATIENCE = 0.1;

/* Seconds between looks at a worker, whose deadline can move. */
static const double WAIT_SLICE = 0.05;

/* Seconds that a rate spends waiting for its second sample, which is no fault of the GPU. */
static const double RATE_ALLOWANCE = 0.11;

/* One call of gpuvet_read(). */
struct visit {
    struct session *session;
    const gpuvet_request *request;
    gpuvet_snapshot *snapshot;
    double began; /* Monotonic; set only with deadlines. */
    double
        *paused; /* Seconds for which the process was stopped, as by Ctrl-Z. They do not count. */
};

static double lesser(double a, double b)
{
    return a < b ? a : b;
}

static double greater(double a, double b)
{
    return a > b ? a : b;
}

static bool has_deadlines(const struct visit *visit)
{
    return visit->request->reading_timeout > 0;
}

static void describe_processes(struct job *job)
{
    const char *root = job->session->root;
    const struct field_set *wanted = &job->plan->wanted;
    atomic_int *stuck = &job->session->stuck_on_processes;
    if (!field_set_has_any(wanted, F_PROCESS_UID, F_PROCESS_USER) || !job_checkpoint(job, stuck))
        return;
    host_identify_processes(root, job->part);
    if (field_set_has_any(wanted, F_PROCESS_PROGRAM, F_PROCESS_COMMAND) &&
        job_checkpoint(job, stuck))
        host_read_commands(root, job->part);
    if (field_set_has(wanted, F_PROCESS_USER) && job_checkpoint(job, &job->session->stuck_on_users))
        host_name_users(root, job->part);
}

static bool read_from_driver(struct job *job)
{
    struct nvml_gpu *gpu = job->device->gpu;
    const struct nvml_plan *plan = job->plan;
    if (!nvml_gpu_open(gpu, job->part))
        return false;
    job_begin_readings(job);
    nvml_gpu_identify(gpu, plan, job->part);
    if (!job_checkpoint(job, &job->device->stuck))
        return false;
    if (plan->has_rates)
        nvml_gpu_start_rates(gpu, plan);
    nvml_gpu_read(gpu, plan, job->part);
    follow_up(job);
    return true;
}

static void read_gpu(struct job *job)
{
    gpuvet_part *gpu = job->part;
    pthread_mutex_lock(&job->device->lock);
    bool answered = read_from_driver(job);
    pthread_mutex_unlock(&job->device->lock);
    if (!answered && !part_has(gpu, F_REACHABLE)) {
        part_fill_gaps(gpu, &job->plan->wanted, part_reason(gpu, F_REACHABLE),
                       part_value(gpu, F_REACHABLE)->driver_code);
        return;
    }
    if (field_set_has(&job->plan->wanted, F_PCIE_GEN_HOST_MAX))
        host_read_root_port(job->session->root, gpu);
    if (part_count(gpu, GPUVET_SCOPE_PROCESS))
        describe_processes(job);
}

static unsigned index_at(const struct visit *visit, size_t position)
{
    return visit->request->gpus ? visit->request->gpus[position] : (unsigned)position;
}

static struct job gpu_job(const struct visit *visit, size_t position, gpuvet_part *part)
{
    struct device *device = &visit->session->devices[index_at(visit, position)];
    return (struct job){visit->session, &visit->request->plan, device, part, &device->stuck, NULL};
}

static void read_gpus_in_turn(const struct visit *visit)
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
static double opening_deadline(const struct visit *visit, struct worker **workers, size_t count,
                               double since)
{
    double first = 0;
    double last = 0;
    for (size_t i = 0; i < count; i++) {
        double opened = workers[i] ? worker_readings_began(workers[i]) : 0;
        if (opened > 0 && (first == 0 || opened < first))
            first = opened;
        last = greater(last, opened);
    }
    double reading = visit->request->reading_timeout;
    double limit = greater(visit->began + visit->request->starting_timeout, since + reading);
    return first == 0 ? limit : lesser(limit, last + greater(reading, 3 * (first - since)));
}

/* Waits a moment. Returns whether there is a point in waiting more. */
static bool keep_waiting(const struct visit *visit, struct worker *worker, double deadline)
{
    double now = monotonic_now();
    double until = lesser(deadline + *visit->paused, now + WAIT_SLICE);
    if (until <= now)
        return false;
    bool done = worker_wait(worker, until);
    double overslept = monotonic_now() - until;
    *visit->paused += overslept > WAIT_SLICE ? overslept : 0;
    return !done;
}

static void wait_for_gpu(const struct visit *visit, struct worker **workers, size_t count,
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
    for (enum field_id id = F_MINOR; id <= F_PROCESS_COUNT; id++) {
        if (id != F_BUS_ID)
            part_set_reason(gpu, id, GPUVET_NOT_COLLECTED, 0);
    }
    for (gpuvet_scope scope = GPUVET_SCOPE_NVLINK; scope <= GPUVET_SCOPE_PROCESS; scope++)
        part_resize(gpu, scope, 0);
}

static void collect_gpu(const struct visit *visit, size_t position, struct worker *worker)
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
    /* If it was only a process or a user name that did not answer, the GPU is fine. */
    if (!result || (!done && !part_value(gpu, F_PROCESS_COUNT)->collected))
        part_set_reason(gpu, F_REACHABLE, GPUVET_TIMED_OUT, 0);
    if (!done || part_count(gpu, GPUVET_SCOPE_PROCESS))
        part_fill_gaps(gpu, &visit->request->plan.wanted, GPUVET_TIMED_OUT, 0);
}

static void read_gpus_side_by_side(const struct visit *visit)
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

/* Runs a job on the node. Returns false, with the node as it was, if it takes too long. */
static bool run_on_node(const struct visit *visit, job_function *run, atomic_int *stuck,
                        double limit)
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
    double deadline = monotonic_now() - *visit->paused + limit;
    while (keep_waiting(visit, worker, deadline))
        continue;
    bool done;
    gpuvet_part *node = worker_finish(worker, &done);
    part_free(done ? snapshot->node : node);
    if (done)
        snapshot->node = node;
    return done;
}

static void list_from_procfs(struct job *job)
{
    session_list_gpus(job->session, job->part);
}

static void start_driver(struct job *job)
{
    session_start(job->session, job->part);
}

static void ask_cuda(struct job *job)
{
    cuda_read_ordinals(job->part);
}

static void read_wiring(struct job *job)
{
    host_read_wiring(job->session->root, &job->plan->wanted, job->part);
}

static void read_kernel_log(struct job *job)
{
    host_read_kernel_log(job->session->root, job->part);
}

static void read_cards(struct job *job)
{
    host_read_cards(job->session->root, job->part);
}

static void read_daemons(struct job *job)
{
    host_read_daemons(job->session->root, &job->plan->wanted, job->part);
}

static void read_peers(struct job *job)
{
    nvml_read_peers(job->session->nvml, job->part);
}

static bool try_procfs(const struct visit *visit)
{
    double limit = lesser(PROCFS_PATIENCE, visit->request->reading_timeout);
    return visit->request->procfs_may_do &&
           run_on_node(visit, list_from_procfs, &visit->session->stuck_on_procfs, limit) &&
           part_has(visit->snapshot->node, F_DRIVER_STATE);
}

static gpuvet_status start(const struct visit *visit)
{
    struct session *session = visit->session;
    double limit = visit->request->starting_timeout;
    if (!run_on_node(visit, start_driver, &session->stuck_starting, limit)) {
        struct nvml_failure failure = {.state = DRIVER_HUNG};
        snprintf(failure.detail, sizeof failure.detail, "%g", limit);
        diagnose_start(session->root, "", &failure, visit->snapshot->node);
    }
    const gpuvet_part *node = visit->snapshot->node;
    if (node->out_of_memory)
        return fail_no_memory();
    if (part_has(node, F_DRIVER_PROBLEM))
        return fail(GPUVET_ERROR_DRIVER, "%s", part_text(node, F_DRIVER_PROBLEM));
    return GPUVET_OK;
}

/* Gives a cleared node what stays the same from one read to the next. */
static gpuvet_status lay_out(const struct visit *visit)
{
    const gpuvet_request *request = visit->request;
    gpuvet_part *node = visit->snapshot->node;
    unsigned gpu_count = nvml_gpu_count(visit->session->nvml);
    for (size_t i = 0; i < request->gpu_count; i++) {
        if (request->gpus[i] >= gpu_count)
            return fail_no_such_index(request->gpus[i], gpu_count);
    }
    part_set_uint(node, F_DRIVER_STATE, DRIVER_RUNNING);
    nvml_describe(visit->session->nvml, node);
    part_resize(node, GPUVET_SCOPE_GPU, request->gpus ? request->gpu_count : gpu_count);
    visit->snapshot->request_serial = request->serial;
    visit->snapshot->session_serial = visit->session->serial;
    return GPUVET_OK;
}

static bool any_gpu_lacks(const gpuvet_part *node, enum field_id id)
{
    for (size_t i = 0; i < part_count(node, GPUVET_SCOPE_GPU); i++) {
        if (!part_has(part_child(node, GPUVET_SCOPE_GPU, i), id))
            return true;
    }
    return false;
}

/* What is read once for the whole node. Some of it tells why a driver did not start. */
static void read_node_wide(const struct visit *visit, bool driver_runs)
{
    struct session *session = visit->session;
    const struct field_set *wanted = &visit->request->plan.wanted;
    const struct {
        enum field_id first, last;
        job_function *run;
        atomic_int *stuck;
        bool needs_driver;
    } steps[] = {
        {F_GPU_HOP, F_GPU_HOP, read_wiring, &session->stuck_on_sysfs, true},
        {F_CARD_COUNT, F_CARD_COUNT, read_cards, &session->stuck_on_sysfs},
        {F_MANAGER_RUNNING, F_IMEX_RUNNING, read_daemons, &session->stuck_on_processes, true},
        {F_EVENT_COUNT, F_EVENT_COUNT, read_kernel_log, &session->stuck_on_log},
        {F_PEERS, F_PEERS, read_peers, &session->stuck_on_peers, true},
        {F_CUDA_ORDINAL, F_CUDA_ORDINAL, ask_cuda, &session->stuck_starting, true},
    };
    bool late = false;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if ((driver_runs || !steps[i].needs_driver) &&
            field_set_has_any(wanted, steps[i].first, steps[i].last))
            late |=
                !run_on_node(visit, steps[i].run, steps[i].stuck, visit->request->reading_timeout);
    }
    if (late) {
        struct field_set readings = *wanted;
        for (enum field_id id = F_TIMESTAMP; id < F_WIRING_SOURCE; id++)
            field_set_remove(&readings, id);
        part_fill_gaps(visit->snapshot->node, &readings, GPUVET_TIMED_OUT, 0);
    }
}

static void read_gpus(const struct visit *visit)
{
    if (has_deadlines(visit))
        read_gpus_side_by_side(visit);
    else
        read_gpus_in_turn(visit);
    if (field_set_has(&visit->request->plan.wanted, F_BUS_ID) &&
        any_gpu_lacks(visit->snapshot->node, F_BUS_ID))
        host_locate_silent_gpus(visit->session->root, visit->snapshot->node);
    read_node_wide(visit, true);
}

static gpuvet_status read_from_scratch(const struct visit *visit)
{
    const gpuvet_request *request = visit->request;
    gpuvet_snapshot *snapshot = visit->snapshot;
    part_clear(snapshot->node);
    snapshot->request_serial = 0;
    if (!visit->session->started && try_procfs(visit))
        return request->gpus
                   ? gpuvet_snapshot_keep_gpus(snapshot, request->gpus, request->gpu_count)
                   : GPUVET_OK;

    gpuvet_status status = visit->session->started ? GPUVET_OK : start(visit);
    if (status == GPUVET_OK)
        status = lay_out(visit);
    if (status == GPUVET_OK)
        read_gpus(visit);
    else if (status == GPUVET_ERROR_DRIVER)
        read_node_wide(visit, false);
    return status;
}

gpuvet_status gpuvet_read(gpuvet_context *context, const gpuvet_request *request,
                          gpuvet_snapshot *snapshot)
{
    double paused = 0;
    struct visit visit = {context_session(context), request, snapshot, 0, &paused};
    if (!visit.session)
        return fail_no_memory();
    if (has_deadlines(&visit))
        visit.began = monotonic_now();
    double timestamp = unix_now();

    gpuvet_status status = GPUVET_OK;
    if (snapshot->request_serial == request->serial &&
        snapshot->session_serial == visit.session->serial)
        read_gpus(&visit);
    else
        status = read_from_scratch(&visit);

    part_set_real(snapshot->node, F_TIMESTAMP, timestamp);
    host_read_node(visit.session->root, &request->plan.wanted, snapshot->node);
    if (!snapshot->node->out_of_memory)
        return status;
    part_clear(snapshot->node);
    snapshot->request_serial = 0;
    return fail_no_memory();
}
