/* Judging a snapshot. Each judge looks at one part, and says what it finds to the inspection. */
#ifndef GPUVET_HEALTH_HEALTH_H
#define GPUVET_HEALTH_HEALTH_H

#include <inttypes.h>

#include "model/choices.h"
#include "model/part.h"

enum rule_id {
#define RULE(id, ...) RULE_##id,
#include "health/rules.def"
#undef RULE
    RULE_COUNT
};

typedef uint64_t rule_set;
#define BY(id) ((rule_set)1 << RULE_##id)
_Static_assert(RULE_COUNT <= 64, "a rule_set has a bit for each rule");

struct inspection {
    const gpuvet_part *node;
    const gpuvet_policy *policy;
    gpuvet_report *report;
    enum rule_id rule; /* The one that is running. */
};

typedef void judge_function(struct inspection *inspection, const gpuvet_part *part);

#define RULE(id, name, scope, judge, ...) judge_function judge;
#include "health/rules.def"
#undef RULE

/* Bits for when a reading is needed. */
enum need { NEED_ALWAYS = 1, NEED_FOR_GROWTH = 2, NEED_FOR_IMEX = 4 };

struct needed_fields {
    enum need need; /* 0 in unused entries. */
    enum field_id first, last;
};

struct gpuvet_rule {
    const char *id;
    judge_function *judge;
    const char *summary;
    const char *impact;
    const char *method;
    const char *remedy; /* What "fix the configuration" means here. */
    struct needed_fields reads[4];
    rule_set unless;
    gpuvet_scope scope;
    bool essential; /* Without it an unread GPU could pass, so no policy may soften it. */
};

extern const struct gpuvet_rule rule_table[RULE_COUNT];

/* An expectation of 0 or "" is none. */
struct gpuvet_policy {
    uint64_t gpus;
    uint64_t links;
    uint64_t nics;
    uint64_t gigabits;
    char driver[32];
    bool imex;
    rule_set ignored;
    rule_set only_warn;
    rule_set always_fail;
    const gpuvet_snapshot *baseline; /* Borrowed; may be NULL. */
    bool baseline_moves;
};

/* A loop over the children of a scope. A `break` in it acts as `continue`. */
// NOLINTBEGIN(bugprone-macro-parentheses): the name is being declared.
#define FOR_EACH_PART(name, parent, scope)                                                        \
    for (size_t name##_at = 0; name##_at < part_count(parent, GPUVET_SCOPE_##scope); name##_at++) \
        for (const gpuvet_part *name = part_child(parent, GPUVET_SCOPE_##scope, name##_at); name; \
             name = NULL)
// NOLINTEND(bugprone-macro-parentheses)

static inline uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* check.c */

/* Adds what the rules read under a policy, which may be NULL; with `for_growth`, counters too. */
void add_fields_of_rules(struct field_set *fields, const gpuvet_policy *policy, bool for_growth);

/* policy.c: overrides with each expectation that `given` has. */
void policy_take_expectations(gpuvet_policy *policy, const gpuvet_policy *given);

/* report.c */

/* Records a finding on a GPU, hop, port, card or event, or on the node as a whole. */
__attribute__((format(printf, 5, 6))) void found(struct inspection *inspection,
                                                 const gpuvet_part *subject,
                                                 gpuvet_verdict severity, gpuvet_action action,
                                                 const char *evidence, ...);

/* Adds to the evidence of a failure that the same device has already. False if it has none. */
bool add_to_failure(struct inspection *inspection, const gpuvet_part *subject, const char *text);

/* Counts the running rule as one that applies to this machine. */
void applies(struct inspection *inspection);

void not_checked(struct inspection *inspection, const char *reason);

/*
 * Whether the field has a value, in which case the rule applies. If the hardware has the field
 * and it could not be read, the rule is listed as not checked.
 */
bool can_judge(struct inspection *inspection, const gpuvet_part *part, enum field_id id);

/* For a field that the rule can do without, unless the attempt to read it failed. */
static inline void note_if_unread(struct inspection *inspection, const gpuvet_part *part,
                                  enum field_id id)
{
    if (!part_has(part, id) && part_reason(part, id) != GPUVET_NOT_COLLECTED)
        can_judge(inspection, part, id);
}

/* Whether a BOOL field can be judged, and is true. */
static inline bool is_flagged(struct inspection *inspection, const gpuvet_part *part,
                              enum field_id id)
{
    return can_judge(inspection, part, id) && part_is(part, id, true);
}

/* Fails, or within five minutes of boot advises to wait. */
void found_unless_starting(struct inspection *inspection, const gpuvet_part *subject,
                           gpuvet_action action, const char *evidence);

/* probe.c: the share of what its like reach, below which a rate is slow. */
double test_tolerance(enum test_name name);

/* facts.c */

/* NULL for a part that has none. */
const char *bus_id_of(const gpuvet_part *part);
bool same_text(const char *a, const char *b);

/* The GPU at the address of a hop, card or event; or else the part itself. */
const gpuvet_part *device_of(const gpuvet_part *node, const gpuvet_part *part);

/* The hop that a field of the part refers to, or NULL. */
const gpuvet_part *hop_in(const gpuvet_part *part, enum field_id id);

/* Whether a hop, which may be NULL, is `above` or lies below it. */
bool is_under(const gpuvet_part *hop, const gpuvet_part *above);

/* The label of a CHOICE field's value. */
const char *label_of(const gpuvet_part *part, enum field_id id);

/* A node that is followed also lists the events that a recovery has cleared. */
static inline bool event_stands(const gpuvet_part *event)
{
    return !part_is(event, F_EVENT_TIMES, 0);
}

bool mig_hides_remaps(const gpuvet_part *gpu);
bool gpu_answers(const gpuvet_part *gpu);
bool same_model(const gpuvet_part *gpu, const gpuvet_part *other);
bool is_compute_port(const gpuvet_part *port);
bool has_switch_link(const gpuvet_part *gpu);

/* A port's rate in whole Gb/s; 0 if unknown. */
uint64_t gigabits_of(const gpuvet_part *port);

/* Whether the snapshot holds fewer GPUs than the driver lists, as with --gpu. */
bool is_selection(const gpuvet_part *node);

/* Whether a card or event is of a GPU that such a selection left out. */
bool is_outside_selection(const gpuvet_part *node, const gpuvet_part *part);

/* The same GPU, link, hop or port in the baseline, or NULL. */
const gpuvet_part *in_baseline(const struct inspection *inspection, const gpuvet_part *part);

/* How much a counter has grown since the baseline. 0 if there is none to compare with. */
uint64_t growth(struct inspection *inspection, const gpuvet_part *part, enum field_id id);

/* Seconds since the baseline, but at least a minute, so that one burst is not taken for a rate. */
double seconds_since_baseline(const struct inspection *inspection);

/* A field that is missing counts as `fallback`. */
double real_or(const gpuvet_part *part, enum field_id id, double fallback);

#endif
