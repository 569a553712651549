/* Pieces of one command that others show too. */
#ifndef GPUVET_CLI_VIEWS_H
#define GPUVET_CLI_VIEWS_H

#include "render/render.h"

#define PROCESS_FIELDS "process.pid,process.user,process.command,process.job,tenant.*"

void render_processes(struct table style, enum format format, struct part_rows processes);

/* Each adjusts the cell of the field of its name. */
void fill_process_user(const gpuvet_part *process, struct cell *cell);
void fill_process_command(const gpuvet_part *process, struct cell *cell);
void fill_process_job(const gpuvet_part *process, struct cell *cell);
void fill_process_pod(const gpuvet_part *process, struct cell *cell);

/* Says so, but only of the GPUs that could list theirs. */
void print_no_processes(const gpuvet_part *node);

/* Lists the pods that hold a GPU and show no process on it. */
void print_holders(const gpuvet_part *node, size_t width);

/* Describes a GPU's place in the fabric in one line. False if it has no fabric. */
bool describe_fabric(const gpuvet_part *gpu, struct cell *cell);

#endif
