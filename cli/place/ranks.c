/* What a launcher tells a process about its rank on the node. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "place/place.h"

/* The innermost launcher first: torchrun may run under mpirun, and that under srun. */
static const struct launcher {
    const char *rank;
    const char *count; /* Slurm has none that is a plain number. */
} launchers[] = {
    {"LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
    {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"},
    {"SLURM_LOCALID", ""},
};

static bool parse_number(const char *text, unsigned *number)
{
    size_t digits = text ? strspn(text, "0123456789") : 0;
    *number = digits ? (unsigned)strtoul(text, NULL, 10) : 0;
    return digits && digits <= 4 && !text[digits] && *number < GPUVET_MAX_ENDPOINTS;
}

/* The first of a process file's records that starts so, for the caller to free; or NULL. */
static char *find_record(int pid, const char *file, int separator, const char *start)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    FILE *stream = fopen(path, "re");
    char *record = NULL;
    size_t room = 0;
    bool found = false;
    while (stream && !found && getdelim(&record, &room, separator, stream) > 0)
        found = strncmp(record, start, strlen(start)) == 0;
    if (stream)
        fclose(stream);
    if (!found)
        free(record);
    return found ? record : NULL;
}

/* The launcher is the nearest ancestor without a rank; those between are wrapper scripts. */
static int find_launcher(const char *variable)
{
    char assignment[64];
    snprintf(assignment, sizeof assignment, "%s=", variable);
    for (int pid = getppid();;) {
        char *rank = find_record(pid, "environ", '\0', assignment);
        char *parent = rank ? find_record(pid, "status", '\n', "PPid:") : NULL;
        int next = parent ? (int)strtol(parent + strlen("PPid:"), NULL, 10) : 0;
        free(rank);
        free(parent);
        if (next <= 0)
            return pid;
        pid = next;
    }
}

static bool has_other_cpus(int pid)
{
    char *own = NULL;
    char *theirs = NULL;
    bool differ = gpuvet_cpus_of_process(0, &own) == GPUVET_OK &&
                  gpuvet_cpus_of_process(pid, &theirs) == GPUVET_OK && strcmp(own, theirs) != 0;
    gpuvet_text_free(own);
    gpuvet_text_free(theirs);
    return differ;
}

int find_rank(struct rank *rank)
{
    for (const struct launcher *launcher = launchers; launcher < launchers + COUNT_OF(launchers);
         launcher++) {
        const char *text = getenv(launcher->rank);
        if (!text)
            continue;
        if (!parse_number(text, &rank->number))
            return complain(EXIT_USAGE, "%s is '%s', which is no rank", launcher->rank, text);
        if (!parse_number(getenv(launcher->count), &rank->count) || rank->count <= rank->number)
            rank->count = rank->number + 1;
        rank->is_bound = has_other_cpus(find_launcher(launcher->rank));
        return EXIT_DONE;
    }
    return complain(EXIT_USAGE, "--per-rank found no local rank; start this under torchrun, srun "
                                "or mpirun, or set LOCAL_RANK");
}
