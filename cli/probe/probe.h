/* What the files of `gpuvet probe` share. */
#ifndef GPUVET_CLI_PROBE_H
#define GPUVET_CLI_PROBE_H

#include "check/check.h"
#include "source.h"

/* child.c: probes the GPUs of the source's snapshot, in a process that can be left behind. */
int probe_in_child(struct source *source, const unsigned *gpus, size_t gpu_count,
                   gpuvet_snapshot *after);

/* print.c */
void print_probe(const struct judgement *judgement, const struct options *options);

#endif
