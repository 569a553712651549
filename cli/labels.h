/* Labels for Kubernetes, as a feature file of node-feature-discovery. */
#ifndef GPUVET_CLI_LABELS_H
#define GPUVET_CLI_LABELS_H

#include "cli.h"

#define LABELS_FIELDS "fabric.state,nvlink.up,nvlink.remote.type"
enum { LABELS_SIZE = 256 };

/* The lines for the clique and the kind of NVLink. What is unknown has none. */
void describe_fabric_labels(const gpuvet_part *node, char lines[LABELS_SIZE]);

/* The whole file, without a final newline. With a `lifetime` of 0 seconds, it does not expire. */
void format_labels(char text[2 * LABELS_SIZE], const char *fabric, gpuvet_verdict verdict,
                   double lifetime);

#endif
