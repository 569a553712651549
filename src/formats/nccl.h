/* What the two halves of the reader for NCCL's XML share. */
#ifndef GPUVET_FORMATS_NCCL_H
#define GPUVET_FORMATS_NCCL_H

#include "formats/xml.h"

/* These return NULL past the limit, or when out of memory. `hop` may be NULL. */
gpuvet_part *nccl_add_endpoint(struct xml *xml, gpuvet_scope scope);
gpuvet_part *nccl_add_port(struct xml *xml, const char *name, const gpuvet_part *hop);

/* After the last element. Until then a GPU's `index` holds its rank, if the file gives one. */
void nccl_complete(struct xml *xml, size_t host_count);

#endif
