/* Placement through the C API, on a kernel with 4,096 CPUs that this file plays. */
#include <errno.h>
#include <sched.h>
#include <string.h>

#include "unit.h"

enum { KERNEL_CPUS = 4096 };

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set)
{
    (void)pid;
    errno = EINVAL;
    if (size < KERNEL_CPUS / 8)
        return -1;
    CPU_ZERO_S(size, set);
    for (size_t cpu = 3000; cpu < 3008; cpu++)
        CPU_SET_S(cpu, size, set);
    return 0;
}

static void b21_a_mask_grows_past_1024_cpus(void **state)
{
    (void)state;
    char *cpus;
    assert_ok(gpuvet_cpus_of_process(0, &cpus));
    assert_string_equal(cpus, "3000-3007");
    gpuvet_text_free(cpus);
}

static void a_job_is_placed_or_told_why_not(void **state)
{
    (void)state;
    gpuvet_snapshot *snapshot;
    gpuvet_job *job;
    gpuvet_placement *placement;
    const gpuvet_part *gpu;
    const char *reason;
    assert_ok(gpuvet_snapshot_new(&snapshot));
    assert_ok(gpuvet_snapshot_demo(snapshot, "hgx-h100"));
    assert_ok(gpuvet_snapshot_find_gpu(snapshot, "7", &gpu));
    assert_ok(gpuvet_job_new(&job));
    assert_ok(gpuvet_job_set(job, "gpus", "2"));
    assert_int_equal(gpuvet_job_set(job, "colour", "red"), GPUVET_ERROR_NOT_FOUND);

    assert_ok(gpuvet_place(snapshot, job, NULL, &placement));
    assert_ptr_equal(gpuvet_placement_device(placement, 1), gpu);
    assert_null(gpuvet_placement_device(placement, 2));
    assert_string_equal(gpuvet_placement_cpus(placement, GPUVET_ALL_SEATS), "72-95");
    assert_int_equal(gpuvet_placement_memory_node(placement, GPUVET_ALL_SEATS), 1);
    gpuvet_placement_free(placement);

    assert_ok(gpuvet_job_exclude(job, gpu, "it is mine"));
    assert_int_equal(gpuvet_place(snapshot, job, NULL, &placement), GPUVET_ERROR_UNMET);
    assert_null(gpuvet_placement_cpus(placement, 0));
    assert_ptr_equal(gpuvet_placement_passed_over(placement, 6, &reason), gpu);
    assert_string_equal(reason, "it is mine");
    gpuvet_placement_free(placement);
    gpuvet_job_free(job);
    gpuvet_snapshot_free(snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b21_a_mask_grows_past_1024_cpus),
        cmocka_unit_test(a_job_is_placed_or_told_why_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
