/* What the files of `gpuvet check` share. */
#ifndef GPUVET_CLI_CHECK_H
#define GPUVET_CLI_CHECK_H

#include "render/render.h"

struct judgement {
    const gpuvet_part *node;
    const gpuvet_report *report;
    gpuvet_verdict verdict;
    const char *why_graver; /* Ends the summary if the verdict is not the report's. */
};

/* The caller frees the policy, whatever this returns. */
int make_policy(const struct options *options, gpuvet_policy **made);

/* Replaces `result`. A driver that does not start is a verdict too, so only bad input fails. */
struct source;
int read_and_judge(struct source *source, const gpuvet_policy *policy, gpuvet_report **result);

/* Looks for --exit-codes in a command line that could not be parsed. */
int status_for_bad_usage(char **argv);

/* In capitals. */
const char *verdict_word(gpuvet_verdict verdict);
enum tone verdict_tone(gpuvet_verdict verdict);

size_t count_not_checked(const gpuvet_report *report);

/* Every finding, what was not checked, and the summary. */
void print_judgement(const struct judgement *judgement, const struct options *options);

/* A line for each finding, and the summary, for the end of the default view. */
void print_verdict(const gpuvet_part *node, const gpuvet_report *report, size_t width);

/* One line of at most `limit` bytes, for a monitor. */
void print_status_line(FILE *stream, const struct judgement *judgement, const char *word,
                       size_t limit);

#endif
