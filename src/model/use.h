/* Whether somebody is computing on a GPU or MIG instance. */
#ifndef GPUVET_MODEL_USE_H
#define GPUVET_MODEL_USE_H

#include "model/part.h"

enum { USE_SIZE = 128 };

/* The first of its four fields of memory: total, reserved, used and free. */
enum field_id memory_of(const gpuvet_part *device);
enum { MEMORY_RESERVED = 1, MEMORY_USED = 2, MEMORY_FREE = 3 };

/* If so, or if it cannot be told, `reason` says why. */
bool is_in_use(const gpuvet_part *device, char reason[USE_SIZE]);

#endif
