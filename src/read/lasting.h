#ifndef GPUVET_READ_LASTING_H
#define GPUVET_READ_LASTING_H

#include "read/worker.h"

/* Fills the fields that say whether a state lasts. Takes a second if the GPU is in one. */
void read_lasting_states(struct job *job);

#endif
