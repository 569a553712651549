/* What people type: policies, jobs, names of GPUs and fields, and host lists. */
#include <string.h>

#include "cli.h"
#include "fuzz.h"

static const gpuvet_snapshot *demo(void)
{
    static gpuvet_snapshot *snapshot;
    if (!snapshot)
        require(gpuvet_snapshot_new(&snapshot) == GPUVET_OK &&
                gpuvet_snapshot_demo(snapshot, "gb200") == GPUVET_OK);
    return snapshot;
}

/* The input is a config file. Each line is also tried as a job's key, a GPU's name and fields. */
void fuzz_config(char *text, size_t size)
{
    gpuvet_policy *policy;
    gpuvet_job *job;
    gpuvet_request *request;
    require(gpuvet_policy_new(&policy) == GPUVET_OK && gpuvet_job_new(&job) == GPUVET_OK &&
            gpuvet_request_new(&request) == GPUVET_OK);
    gpuvet_policy_load(policy, text, size);
    for (char *value; (value = strsep(&text, "\n"));) {
        const gpuvet_part *gpu;
        const char *key = strsep(&value, "=");
        if (value)
            gpuvet_job_set(job, key, value);
        else if (gpuvet_snapshot_find_gpu(demo(), key, &gpu) != GPUVET_OK)
            gpuvet_request_add(request, key);
    }
    gpuvet_placement *placement;
    if (gpuvet_place(demo(), job, policy, &placement) == GPUVET_OK)
        require(gpuvet_placement_device(placement, 0) && *gpuvet_placement_cpus(placement, 0));
    gpuvet_placement_free(placement);
    gpuvet_request_free(request);
    gpuvet_job_free(job);
    gpuvet_policy_free(policy);
}

static int by_text(const void *left, const void *right)
{
    return strcmp(((const gpuvet_member *)left)->name, ((const gpuvet_member *)right)->name);
}

/* Cuts up the names, and sorts them. The caller frees the array. */
static gpuvet_member *split_names(char *names, size_t *count)
{
    gpuvet_member *members = must(calloc(strlen(names) / 2 + 1, sizeof *members));
    *count = 0;
    while (names)
        members[(*count)++].name = strsep(&names, ",");
    qsort(members, *count, sizeof *members, by_text);
    return members;
}

/* Folding a list's names and expanding them again must give the same names. */
void fuzz_host_list(char *text, size_t size)
{
    (void)size;
    char *names[2];
    char *folded;
    size_t counts[2];
    if (gpuvet_expand_hosts(text, &names[0]) != GPUVET_OK)
        return;
    gpuvet_member *before = split_names(names[0], &counts[0]);
    const gpuvet_member **pointers = must(calloc(counts[0], sizeof(gpuvet_member *)));
    for (size_t i = 0; i < counts[0]; i++) {
        require(gpuvet_is_host_name(before[i].name));
        pointers[i] = &before[i];
    }
    require(gpuvet_fold_hosts(pointers, counts[0], &folded) == GPUVET_OK);
    require(gpuvet_expand_hosts(folded, &names[1]) == GPUVET_OK);
    gpuvet_member *after = split_names(names[1], &counts[1]);
    require(counts[0] == counts[1]);
    for (size_t i = 0; i < counts[0]; i++)
        require(by_text(&before[i], &after[i]) == 0);
    free(before);
    free(after);
    free(pointers);
    gpuvet_text_free(folded);
    gpuvet_text_free(names[0]);
    gpuvet_text_free(names[1]);
}
