/* What the driver's events mean, and the tally of those that still stand. */
#ifndef GPUVET_HOST_XIDS_H
#define GPUVET_HOST_XIDS_H

#include "model/choices.h"
#include "model/part.h"
#include "model/text.h"

enum { XID_RECOVERY_ACTION = 154 };

enum { MAX_EVENTS = 1024, HINT_BITS = 12 };

#define NO_ADDRESS UINT64_MAX
#define NO_UPTIME UINT64_MAX

/* What one line tells. */
struct sighting {
    enum event_kind kind;
    enum advice advice;
    uint32_t code;
    /* A second wording, which the driver prints after the first or in its place. */
    bool is_echo;
    bool at_probe;
    bool lacks_text; /* The driver reported its code alone. */
    bus_address address;
    uint64_t uptime_us;
};

struct event {
    struct sighting last;
    uint64_t times;
    uint64_t echoes;
    uint64_t probe_round;
    uint64_t cleared; /* Times that a recovery has made void. */
    uint64_t dated;   /* Its total when `last_time` was set. */
    double last_time; /* Seconds since 1970. */
};

/* All zeros is empty. */
struct tally {
    size_t count;
    bool keeps_cleared; /* An event that no longer stands stays listed. */
    uint64_t probe_round;
    /* Where an event with this hash was last found. It may be stale, so it is always checked. */
    uint16_t hints[1 << HINT_BITS];
    struct event events[MAX_EVENTS];
};

/* NVIDIA's advice for a code and the rest of its line, which has a newline at `end`. */
enum advice xid_advice(uint32_t code, const char *details, const char *end);

/* Where only the text would tell, there is none: the GPU's recovery action then shows a fault. */
enum advice xid_advice_by_code(uint32_t code);

void tally_add(struct tally *tally, const struct sighting *sighting);
void tally_forget_gpu(struct tally *tally, bus_address address);

/* Forgets all but the probe failures of this load, which the driver logs before the load itself. */
void tally_note_load(struct tally *tally, uint64_t uptime_us);

/* Says that the probe failures so far belong to no later load. */
static inline void tally_end_probing(struct tally *tally)
{
    tally->probe_round++;
}

/* Dates the events that have recurred: from their uptime if `boot_time` is given, or else now. */
void tally_date(struct tally *tally, double now, double boot_time);

/* Replaces the node's events. */
void tally_publish(const struct tally *tally, gpuvet_part *node);

#endif
