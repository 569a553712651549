/* Text that is printed piece by piece. glibc's open_memstream() loses pieces in silence. */
#ifndef GPUVET_MODEL_DRAFT_H
#define GPUVET_MODEL_DRAFT_H

#include <stdio.h>

#include "gpuvet.h"

struct draft {
    FILE *out; /* NULL if it could not be opened. */
    char *text;
    size_t size, room;
    bool has_failed; /* Its writer may set this, if it had no memory for a piece. */
};

/* Returns `out`. The draft must not move until it is closed. */
FILE *draft_open(struct draft *draft);

/* Hands over the text, or fails and gives NULL if memory ran out at any point. */
gpuvet_status draft_close(struct draft *draft, char **text);

#endif
