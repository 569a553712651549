/* What `gpuvet place` and `gpuvet run` share. */
#ifndef GPUVET_CLI_PLACE_H
#define GPUVET_CLI_PLACE_H

#include "render/render.h"
#include "source.h"

#define JOB_OPTIONS (2 * OPTION(NCCL_NICS) - OPTION(GPUS)) /* All between the two. */

/* plan.c */

struct plan {
    const struct options *options;
    struct options reading; /* The same without --gpu, since a GPU is judged by its siblings. */
    struct source source;
    gpuvet_policy *policy;
    gpuvet_job *job;
    gpuvet_placement *placement;
};

/* Makes the job from the options and the caller. Call plan_close() whatever this returns. */
int plan_open(struct plan *plan, const struct options *options);
void plan_close(struct plan *plan);

/* Reads the node. */
int plan_read(struct plan *plan);

/* Places the job, off the devices that other runs hold. `holds` may be -1. */
int plan_place(struct plan *plan, int holds);

/* As "GPU 3" or "GPU 3, MIG 1". */
void append_device(struct cell *cell, const gpuvet_part *device);

/* variables.c */

/* Calls `set` with each variable for a seat, or for GPUVET_ALL_SEATS. Returns the exit status. */
typedef void variable_setter(const char *name, const char *value);
int plan_variables(const struct plan *plan, size_t seat, variable_setter *set);

/* ranks.c */

struct rank {
    unsigned number;
    unsigned count;   /* On this node; at least one more than `number`. */
    bool shares_cpus; /* Not if the launcher has given it CPUs, or hides its peers' GPUs. */
};

int find_rank(struct rank *rank);

#endif
