/* A report, for the files that build and read it. */
#ifndef GPUVET_HEALTH_REPORT_H
#define GPUVET_HEALTH_REPORT_H

#include "health/health.h"

enum { EVIDENCE_SIZE = 768, PART_SIZE = 256, REASON_SIZE = 128 };

/* All that one rule found with one severity and action. */
struct gpuvet_finding {
    enum rule_id rule;
    gpuvet_verdict severity;
    gpuvet_action action;
    const gpuvet_part **subjects; /* Owned; at least one. */
    size_t subject_count;
    size_t evidence_count; /* Of different texts. */
    char first_evidence[EVIDENCE_SIZE];
    char evidence[EVIDENCE_SIZE];
    char part[PART_SIZE];
};

struct gpuvet_report {
    gpuvet_finding *findings;
    size_t finding_count;
    rule_set applied;
    char reasons[RULE_COUNT][REASON_SIZE]; /* Why a rule was not checked, or "". */
    bool out_of_memory;
};

/* Whether a finding bears on jobs that use this GPU. */
bool finding_affects(const gpuvet_finding *finding, const gpuvet_part *gpu);

/* Names each finding's parts, and puts the gravest findings first. */
void report_finish(gpuvet_report *report);

#endif
