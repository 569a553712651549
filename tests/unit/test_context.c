/* Contexts over the fake driver. The arguments are a sysroot and a library for each machine. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit.h"

enum machine { HGX, SLOW_GPU_1, CHANGING, MACHINE_COUNT };

static char **paths;

struct reader {
    gpuvet_context *context;
    gpuvet_request *request;
    gpuvet_snapshot *snapshot;
};

static const char *library_of(enum machine machine)
{
    return paths[2 * machine + 1];
}

static struct reader open_reader(enum machine machine, const char *fields, double timeout)
{
    struct reader reader;
    assert_ok(gpuvet_context_new(paths[2 * (size_t)machine], library_of(machine), &reader.context));
    assert_ok(gpuvet_request_new(&reader.request));
    assert_ok(gpuvet_request_add(reader.request, fields));
    assert_ok(gpuvet_request_set_timeouts(reader.request, timeout, timeout ? 60 : 0));
    assert_ok(gpuvet_snapshot_new(&reader.snapshot));
    return reader;
}

static void close_reader(struct reader reader)
{
    gpuvet_context_free(reader.context);
    gpuvet_request_free(reader.request);
    gpuvet_snapshot_free(reader.snapshot);
}

/* Reads, and returns the GPU's value or else minus the reason. Safe on any thread. */
static int read_one(struct reader reader, size_t position, const char *field)
{
    if (gpuvet_read(reader.context, reader.request, reader.snapshot) != GPUVET_OK)
        return -100;
    const gpuvet_part *gpu =
        gpuvet_part_child(gpuvet_snapshot_node(reader.snapshot), GPUVET_SCOPE_GPU, position);
    double value = 0;
    gpuvet_reason reason = gpuvet_get_real(gpu, gpuvet_field_find(field), &value);
    return reason == GPUVET_PRESENT ? (int)value : -(int)reason;
}

static void availability_is_quiet(void **state)
{
    (void)state;
    gpuvet_context *context;
    assert_ok(gpuvet_context_new(paths[0], "/no/such/library", &context));
    assert_false(gpuvet_driver_available(context));
    assert_string_equal(gpuvet_last_error(), "");
    gpuvet_context_free(context);

    struct reader reader = open_reader(HGX, "name", 0);
    assert_true(gpuvet_driver_available(reader.context));
    close_reader(reader);
}

static void a_refill_leaves_nothing_stale(void **state)
{
    (void)state;
    struct reader reader = open_reader(CHANGING, "temperature.gpu,mig.*", 0);
    assert_int_equal(read_one(reader, 0, "temperature.gpu"), 40);
    assert_int_equal(read_one(reader, 0, "temperature.gpu"), -GPUVET_GPU_LOST);
    assert_int_equal(read_one(reader, 0, "reachable"), true);
    assert_int_equal(read_one(reader, 0, "mig.count"), 3);

    struct reader other = open_reader(HGX, "nvlink.up", 0);
    struct reader mixed = {other.context, other.request, reader.snapshot};
    assert_int_equal(read_one(mixed, 0, "temperature.gpu"), -GPUVET_NOT_COLLECTED);
    assert_int_equal(read_one(mixed, 7, "nvlink.up"), 18);
    mixed.context = reader.context;
    assert_int_equal(read_one(mixed, 0, "count"), 1);
    close_reader(reader);
    close_reader(other);
}

static void *read_often(void *shared)
{
    struct reader reader = *(struct reader *)shared;
    bool right = gpuvet_snapshot_new(&reader.snapshot) == GPUVET_OK;
    for (size_t i = 0; i < 16 && right; i++)
        right = read_one(reader, i % 8, "nvlink.up") == 18 && !*gpuvet_last_error();
    gpuvet_snapshot_free(reader.snapshot);
    return right ? shared : NULL;
}

static void run_together(void *(*work)(void *), struct reader *readers[3])
{
    pthread_t threads[9];
    for (size_t i = 0; i < 9; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, readers[i % 3]), 0);
    for (size_t i = 0; i < 9; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

static void many_threads_share_a_context(void **state)
{
    (void)state;
    struct reader plain = open_reader(HGX, "name,nvlink.up,process.*", 0);
    struct reader timed = open_reader(HGX, "uuid,nvlink.up", 30);
    struct reader both = {plain.context, timed.request, NULL};
    struct reader *readers[] = {&plain, &both, &timed};
    assert_int_equal(gpuvet_request_add(plain.request, "only.this.thread"), GPUVET_ERROR_NOT_FOUND);
    run_together(read_often, readers);
    close_reader(plain);
    close_reader(timed);
}

/* Reads all there is, and runs each analysis on the snapshot that all threads share. */
static void *do_everything(void *shared)
{
    const struct reader *reader = shared;
    gpuvet_snapshot *own = NULL;
    gpuvet_topology *topology = NULL;
    gpuvet_report *report = NULL;
    gpuvet_job *job = NULL;
    gpuvet_placement *placement = NULL;
    gpuvet_diff *diff = NULL;
    char *json = NULL;
    bool right =
        gpuvet_snapshot_new(&own) == GPUVET_OK &&
        gpuvet_read(reader->context, reader->request, own) == GPUVET_OK &&
        gpuvet_snapshot_save(reader->snapshot, 0, &json) == GPUVET_OK &&
        gpuvet_snapshot_load(own, json, strlen(json)) == GPUVET_OK &&
        gpuvet_diff_new(own, reader->snapshot, &diff) == GPUVET_OK && !gpuvet_diff_at(diff, 0) &&
        gpuvet_topology_new(reader->snapshot, &topology) == GPUVET_OK &&
        gpuvet_check(reader->snapshot, NULL, &report) == GPUVET_OK &&
        gpuvet_report_verdict(report) == GPUVET_PASS && gpuvet_job_new(&job) == GPUVET_OK &&
        gpuvet_place(reader->snapshot, job, NULL, &placement) == GPUVET_OK;
    gpuvet_placement_free(placement);
    gpuvet_job_free(job);
    gpuvet_report_free(report);
    gpuvet_topology_free(topology);
    gpuvet_diff_free(diff);
    gpuvet_text_free(json);
    gpuvet_snapshot_free(own);
    return right ? shared : NULL;
}

static void many_threads_share_a_snapshot(void **state)
{
    (void)state;
    struct reader reader = open_reader(HGX, "*,activity.sm", 30);
    assert_int_equal(read_one(reader, 0, "nvlink.up"), 18);
    run_together(do_everything, (struct reader *[]){&reader, &reader, &reader});
    close_reader(reader);
}

static void rates_work_on_the_calling_thread(void **state)
{
    (void)state;
    struct reader reader = open_reader(HGX, "activity.sm,nvlink.tx_rate", 0);
    assert_true(read_one(reader, 7, "activity.sm") >= 0);
    assert_true(read_one(reader, 0, "activity.sm") >= 0);
    close_reader(reader);
}

static int call_nvml(enum machine machine, const char *name)
{
    unsigned answer;
    void *library = dlopen(library_of(machine), RTLD_NOW);
    int (*function)(unsigned *) = dlsym(library, name);
    return function(&answer);
}

static void the_application_keeps_its_own_nvml(void **state)
{
    (void)state;
    void *library = dlopen(library_of(HGX), RTLD_NOW);
    int (*init)(void) = dlsym(library, "nvmlInit_v2");
    int (*shut_down)(void) = dlsym(library, "nvmlShutdown");
    assert_int_equal(init(), 0);
    struct reader reader = open_reader(HGX, "nvlink.up", 0);
    assert_int_equal(read_one(reader, 0, "nvlink.up"), 18);
    close_reader(reader);
    assert_int_equal(call_nvml(HGX, "nvmlDeviceGetCount_v2"), 0);
    assert_int_equal(shut_down(), 0);
    assert_int_equal(call_nvml(HGX, "nvmlDeviceGetCount_v2"), 1); /* We held on to nothing. */
}

static void a_stuck_worker_outlives_its_context_and_a_fork(void **state)
{
    (void)state;
    struct reader reader = open_reader(SLOW_GPU_1, "power.draw", 0.3);
    assert_int_equal(read_one(reader, 1, "power.draw"), -GPUVET_TIMED_OUT);
    pid_t child = fork();
    if (child == 0) {
        gpuvet_request_set_timeouts(reader.request, 0, 0);
        _exit(read_one(reader, 1, "power.draw"));
    }
    close_reader(reader);
    assert_int_equal(call_nvml(SLOW_GPU_1, "nvmlDeviceGetCount_v2"), 0);

    int status;
    waitpid(child, &status, 0);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 1); /* Watts. */
    for (int tries = 0; tries < 500 && call_nvml(SLOW_GPU_1, "nvmlDeviceGetCount_v2") == 0; tries++)
        usleep(10000);
    assert_int_equal(call_nvml(SLOW_GPU_1, "nvmlDeviceGetCount_v2"), 1);
}

int main(int argc, char **argv)
{
    if (argc != 1 + 2 * MACHINE_COUNT)
        return 2;
    paths = argv + 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(availability_is_quiet),
        cmocka_unit_test(a_refill_leaves_nothing_stale),
        cmocka_unit_test(many_threads_share_a_context),
        cmocka_unit_test(many_threads_share_a_snapshot),
        cmocka_unit_test(rates_work_on_the_calling_thread),
        cmocka_unit_test(the_application_keeps_its_own_nvml),
        cmocka_unit_test(a_stuck_worker_outlives_its_context_and_a_fork),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
