/* The simulated machines that are built in. */
#ifndef GPUVET_DEMO_MACHINES_H
#define GPUVET_DEMO_MACHINES_H

#include "model/field.h"

/* Gives the fields from `first` to `last` one value. A list of these ends with a NULL text. */
struct setting {
    enum field_id first;
    enum field_id last;
    const char *text;
};

struct demo_machine {
    const char *name;
    const char *host_name;
    const char *const *bus_ids; /* One for each GPU, then NULL. */
    unsigned busy_gpus;         /* The first so many run a training job. */
    const struct setting *gpu[3];
    const struct setting *nvlink[2];
    const struct setting *c2c;
};

/* Ends with a NULL name. */
extern const struct demo_machine demo_machines[];

#endif
