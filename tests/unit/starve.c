/*
 * starve ROOT LIBRARY STRIDE [FILE...]: does each job, or loads each file, again and again, and
 * fails another of its allocations each time, those in libc, json-c and expat too. A job must then
 * give an error, or the same result as when nothing fails.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpuvet.h"

/* Allocations left before the one that fails. Below 0, none does. */
static atomic_long countdown = -1;
static _Thread_local bool is_spared;

/* The sanitizers allocate as they start, before instrumented code can run. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined", "thread")))

#define ALLOCATOR(type, name, parameters, ...)                                  \
    UNCHECKED type name parameters                                              \
    {                                                                           \
        static type(*real) parameters; /* NOLINT(bugprone-macro-parentheses) */ \
        if (!real)                                                              \
            real = dlsym(RTLD_NEXT, #name);                                     \
        if (is_spared || countdown < 0 || countdown-- > 0)                      \
            return real(__VA_ARGS__);                                           \
        errno = ENOMEM;                                                         \
        return NULL;                                                            \
    }

ALLOCATOR(void *, malloc, (size_t size), size)
ALLOCATOR(void *, calloc, (size_t count, size_t size), count, size)
ALLOCATOR(void *, realloc, (void *old, size_t size), old, size)
ALLOCATOR(void *, reallocarray, (void *old, size_t count, size_t size), old, count, size)
ALLOCATOR(char *, strdup, (const char *text), text)

/* ASan asks this as a thread starts, and cannot do without the answer. */
UNCHECKED int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
    is_spared = true;
    int (*real)(pthread_t, pthread_attr_t *) = dlsym(RTLD_NEXT, "pthread_getattr_np");
    int error = real(thread, attributes);
    is_spared = false;
    return error;
}

/* Older json-c crashes here, which the library forestalls. test_little_memory() tests that. */
void *__real_json_tokener_parse_ex(void *tokener, const char *text, int size);
void *__wrap_json_tokener_parse_ex(void *tokener, const char *text, int size);
void *__wrap_json_tokener_parse_ex(void *tokener, const char *text, int size)
{
    is_spared = true;
    void *parsed = __real_json_tokener_parse_ex(tokener, text, size);
    is_spared = false;
    return parsed;
}

static struct {
    const char *root, *library;
    gpuvet_snapshot *node; /* For the analyses. */
    char file[1 << 20];
    size_t file_size;
} input;

/* A job writes its result to `out`, which needs no allocation. */
typedef gpuvet_status job(FILE *out);

#define TRY(call) (status = status == GPUVET_OK ? (call) : status)

static void describe(FILE *out, const gpuvet_part *part, gpuvet_scope own)
{
    const gpuvet_field *field;
    for (size_t i = 0; (field = gpuvet_field_at(i)); i++) {
        const char *text = "";
        double number = 0;
        if (gpuvet_field_scope(field) != own || gpuvet_field_unit(field) == GPUVET_UNIT_UNIX_TIME)
            continue;
        gpuvet_get_text(part, field, &text);
        gpuvet_get_real(part, field, &number);
        fputc('0' + (int)gpuvet_get_reason(part, field), out);
        fputs(text, out);
        fwrite(&number, sizeof number, 1, out);
    }
    for (gpuvet_scope scope = GPUVET_SCOPE_GPU; gpuvet_scope_name(scope); scope++) {
        for (size_t i = 0; i < gpuvet_part_count(part, scope); i++)
            describe(out, gpuvet_part_child(part, scope, i), scope);
    }
}

static gpuvet_status finish(FILE *out, gpuvet_status status, gpuvet_snapshot *snapshot)
{
    if (status == GPUVET_OK)
        describe(out, gpuvet_snapshot_node(snapshot), GPUVET_SCOPE_NODE);
    gpuvet_snapshot_free(snapshot);
    return status;
}

static void take_text(FILE *out, char **text)
{
    fputs(*text ? *text : "", out);
    gpuvet_text_free(*text);
    *text = NULL;
}

static gpuvet_status read_into(gpuvet_snapshot *snapshot, double timeout)
{
    gpuvet_context *context = NULL;
    gpuvet_request *request = NULL;
    gpuvet_status status = gpuvet_context_new(input.root, input.library, &context);
    TRY(gpuvet_request_new(&request));
    TRY(gpuvet_request_add(request, "*"));
    TRY(gpuvet_request_set_timeouts(request, timeout, timeout));
    TRY(gpuvet_read(context, request, snapshot));
    gpuvet_request_free(request);
    gpuvet_context_free(context);
    return status;
}

static gpuvet_status read_here(FILE *out)
{
    gpuvet_snapshot *snapshot;
    gpuvet_status status = gpuvet_snapshot_new(&snapshot);
    TRY(read_into(snapshot, 0));
    return finish(out, status, snapshot);
}

static gpuvet_status read_on_workers(FILE *out)
{
    gpuvet_snapshot *snapshot;
    gpuvet_status status = gpuvet_snapshot_new(&snapshot);
    TRY(read_into(snapshot, 60));
    return finish(out, status, snapshot);
}

static gpuvet_status demo(FILE *out)
{
    gpuvet_snapshot *snapshot;
    gpuvet_status status = gpuvet_snapshot_new(&snapshot);
    TRY(gpuvet_snapshot_demo(snapshot, "gb200"));
    return finish(out, status, snapshot);
}

static gpuvet_status load(FILE *out)
{
    gpuvet_snapshot *snapshot;
    gpuvet_status status = gpuvet_snapshot_new(&snapshot);
    TRY(gpuvet_snapshot_load(snapshot, input.file, input.file_size));
    return finish(out, status, snapshot);
}

static gpuvet_status save(FILE *out)
{
    char *json = NULL;
    gpuvet_status status = gpuvet_snapshot_save(input.node, GPUVET_SAVE_INDENTED, &json);
    take_text(out, &json);
    return status;
}

static gpuvet_status export_wiring(FILE *out)
{
    char *text = NULL;
    gpuvet_topology *topology;
    gpuvet_status status = gpuvet_topology_new(input.node, &topology);
    TRY(gpuvet_topology_to_nccl_xml(topology, &text));
    take_text(out, &text);
    TRY(gpuvet_topology_to_gres(topology, &text));
    take_text(out, &text);
    for (size_t i = 0; status == GPUVET_OK && gpuvet_topology_note(topology, i); i++)
        fputs(gpuvet_topology_note(topology, i), out);
    gpuvet_topology_free(topology);
    return status;
}

static gpuvet_status place(FILE *out)
{
    gpuvet_job *wanted;
    gpuvet_placement *placement = NULL;
    gpuvet_status status = gpuvet_job_new(&wanted);
    TRY(gpuvet_job_set(wanted, "gpus", "2"));
    TRY(gpuvet_job_set(wanted, "cpus", "0-200"));
    TRY(gpuvet_place(input.node, wanted, NULL, &placement));
    for (size_t i = 0; status == GPUVET_OK && gpuvet_placement_device(placement, i); i++)
        fprintf(out, "%p %p %s", (const void *)gpuvet_placement_device(placement, i),
                (const void *)gpuvet_placement_port(placement, i, 0),
                gpuvet_placement_cpus(placement, i));
    for (size_t i = 0; status == GPUVET_OK && gpuvet_placement_note(placement, i); i++)
        fputs(gpuvet_placement_note(placement, i), out);
    gpuvet_placement_free(placement);
    gpuvet_job_free(wanted);
    return status;
}

static gpuvet_status compare(FILE *out)
{
    gpuvet_snapshot *other;
    gpuvet_diff *diff = NULL;
    gpuvet_fleet *fleet = NULL;
    char *text = NULL;
    gpuvet_verdict answer;
    gpuvet_status status = gpuvet_snapshot_new(&other);
    TRY(gpuvet_snapshot_demo(other, "faulty"));
    TRY(gpuvet_diff_new(input.node, other, &diff));
    for (size_t i = 0; status == GPUVET_OK && gpuvet_diff_at(diff, i); i++)
        fputs(gpuvet_diff_at(diff, i)->topic, out);
    TRY(gpuvet_fleet_new(NULL, NULL, 1e10, &fleet));
    for (size_t i = 0; i < 4; i++)
        TRY(gpuvet_fleet_add(fleet, (char[]){'n', (char)('1' + i), '\0'}, 1,
                             i ? input.node : other));
    TRY(gpuvet_fleet_finish(fleet, "n[1-5]"));
    for (size_t i = 0; status == GPUVET_OK && gpuvet_fleet_finding_at(fleet, i); i++)
        fputs(gpuvet_fleet_finding_at(fleet, i)->example, out);
    TRY(gpuvet_fleet_pick(fleet, 2, 0, &text));
    take_text(out, &text);
    TRY(gpuvet_fleet_nccl_nvlink(fleet, "n[2-3]", &answer, &text));
    take_text(out, &text);
    TRY(gpuvet_expand_hosts("n[0-2999]", &text));
    take_text(out, &text);
    gpuvet_fleet_free(fleet);
    gpuvet_diff_free(diff);
    gpuvet_snapshot_free(other);
    return status;
}

struct result {
    char text[1 << 20];
    long size;
    gpuvet_status status;
    bool was_starved;
};

static void attempt(job *run, long failing, struct result *result)
{
    static char buffer[BUFSIZ];
    FILE *out = fmemopen(result->text, sizeof result->text, "w");
    setvbuf(out, buffer, _IOFBF, sizeof buffer);
    countdown = failing;
    result->status = run(out);
    result->was_starved = countdown < 0;
    countdown = -1;
    result->size = ftell(out);
    fclose(out);
}

static int sweep(const char *name, job *run, long stride)
{
    static struct result whole;
    static struct result starved;
    attempt(run, -1, &whole);
    int faults = whole.status != GPUVET_OK;
    long failing = 0;
    /* Most places in the code allocate early on, and later ones repeat them. */
    for (; attempt(run, failing, &starved), starved.was_starved;
         failing += 1 + failing * stride / 1000) {
        bool is_same =
            starved.size == whole.size && memcmp(starved.text, whole.text, (size_t)whole.size) == 0;
        /* The loader's failure to find memory looks like that of a library. */
        if (starved.status == GPUVET_OK
                ? is_same
                : starved.status == GPUVET_ERROR_NO_MEMORY || starved.status == GPUVET_ERROR_DRIVER)
            continue;
        if (faults++ < 5)
            printf("%s, at allocation %ld: %s\n", name, failing,
                   starved.status ? gpuvet_last_error() : "a wrong result");
    }
    printf("%s: %d faults in %ld allocations\n", name, faults, failing);
    fflush(stdout);
    return faults || failing == 0;
}

#define SWEEP(run) sweep(#run, run, stride)

int main(int argc, char **argv)
{
    input.root = argv[1];
    input.library = argv[2];
    long stride = strtol(argv[3], NULL, 10);
    if (gpuvet_snapshot_new(&input.node) != GPUVET_OK || read_into(input.node, 0) != GPUVET_OK)
        return 2;
    int faults = 0;
    if (argc == 4)
        faults = SWEEP(read_here) + SWEEP(read_on_workers) + SWEEP(demo) + SWEEP(export_wiring) +
                 SWEEP(place) + SWEEP(compare) + SWEEP(save);
    for (int i = 4; i < argc; i++) {
        FILE *file = fopen(argv[i], "re");
        input.file_size = fread(input.file, 1, sizeof input.file, file);
        fclose(file);
        faults += sweep(argv[i], load, stride);
    }
    gpuvet_snapshot_free(input.node);
    return faults != 0;
}
