/* Pieces of one command that the overview shows too. */
#ifndef GPUVET_CLI_VIEWS_H
#define GPUVET_CLI_VIEWS_H

#include "render/render.h"

#define PROCESS_FIELDS "process.*"

void render_processes(struct table style, enum format format, struct part_rows processes);

/* Says so, but only of the GPUs that could list theirs. */
void print_no_processes(const gpuvet_part *node);

/* Describes a GPU's place in the fabric in one line. False if it has no fabric. */
bool describe_fabric(const gpuvet_part *gpu, struct cell *cell);

#endif
