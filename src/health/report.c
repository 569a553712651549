/* Collecting what the judges say, so that one cause gives one finding. */
#include "health/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STARTING_SECONDS = 300, MAX_EVIDENCES = 4, MAX_NAMES = 8, NAME_SIZE = 64 };

/* What does not fit is left out whole, so that no character is cut in two. */
__attribute__((format(printf, 3, 4))) static void append(char *text, size_t size,
                                                         const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    if ((size_t)vsnprintf(text + used, size - used, format, arguments) >= size - used)
        text[used] = '\0';
    va_end(arguments);
}

static const char *name_of(const gpuvet_part *subject, char name[NAME_SIZE])
{
    const char *text =
        subject->scope == GPUVET_SCOPE_PORT ? part_text(subject, F_PORT_NAME) : bus_id_of(subject);
    if (subject->scope != GPUVET_SCOPE_GPU)
        return text ? text : "node";
    snprintf(name, NAME_SIZE, "GPU %" PRIu64, part_uint_or(subject, F_INDEX, 0));
    return name;
}

static bool concerns(const gpuvet_finding *finding, const gpuvet_part *subject)
{
    for (size_t i = 0; i < finding->subject_count; i++) {
        const gpuvet_part *other = finding->subjects[i];
        if (other == subject || same_text(bus_id_of(other), bus_id_of(subject)))
            return true;
    }
    return false;
}

static bool has_known_cause(const struct inspection *inspection, const gpuvet_part *subject,
                            gpuvet_verdict severity)
{
    const gpuvet_report *report = inspection->report;
    for (size_t i = 0; i < report->finding_count; i++) {
        const gpuvet_finding *cause = &report->findings[i];
        /* A lesser finding never hides a graver one. */
        if ((rule_table[inspection->rule].unless >> cause->rule & 1) &&
            cause->severity >= severity &&
            (concerns(cause, subject) || concerns(cause, inspection->node)))
            return true;
    }
    return false;
}

static gpuvet_finding *finding_for(struct inspection *inspection, gpuvet_verdict severity,
                                   gpuvet_action action)
{
    gpuvet_report *report = inspection->report;
    for (size_t i = 0; i < report->finding_count; i++) {
        gpuvet_finding *finding = &report->findings[i];
        if (finding->rule == inspection->rule && finding->severity == severity &&
            finding->action == action)
            return finding;
    }
    gpuvet_finding *longer =
        reallocarray(report->findings, report->finding_count + 1, sizeof *longer);
    if (!longer)
        return NULL;
    report->findings = longer;
    longer[report->finding_count] = (gpuvet_finding){inspection->rule, severity, action};
    return &longer[report->finding_count++];
}

static bool add_subject(gpuvet_finding *finding, const gpuvet_part *subject)
{
    if (concerns(finding, subject))
        return true;
    const gpuvet_part **longer =
        reallocarray(finding->subjects, finding->subject_count + 1, sizeof(gpuvet_part *));
    if (!longer)
        return false;
    finding->subjects = longer;
    longer[finding->subject_count++] = subject;
    return true;
}

/* Evidence that parts share is given once; the rest is marked with its part. */
static void add_evidence(gpuvet_finding *finding, const gpuvet_part *subject, const char *text)
{
    char name[NAME_SIZE];
    if (finding->evidence_count > 0 && strcmp(text, finding->first_evidence) == 0)
        return;
    if (finding->evidence_count++ == 0) {
        append(finding->first_evidence, EVIDENCE_SIZE, "%s", text);
        append(finding->evidence, EVIDENCE_SIZE, "%s", text);
    } else if (finding->evidence_count > MAX_EVIDENCES) {
        append(finding->evidence, EVIDENCE_SIZE, "%s",
               finding->evidence_count == MAX_EVIDENCES + 1 ? "; and more" : "");
    } else if (finding->subject_count == 1) {
        append(finding->evidence, EVIDENCE_SIZE, "; %s", text);
    } else {
        append(finding->evidence, EVIDENCE_SIZE, "; on %s, %s", name_of(subject, name), text);
    }
}

void found(struct inspection *inspection, const gpuvet_part *subject, gpuvet_verdict severity,
           gpuvet_action action, const char *evidence, ...)
{
    applies(inspection);
    if (severity == GPUVET_FAIL && (inspection->policy->only_warn >> inspection->rule & 1))
        severity = GPUVET_WARN;
    if (severity == GPUVET_WARN && (inspection->policy->always_fail >> inspection->rule & 1))
        severity = GPUVET_FAIL;
    subject = device_of(inspection->node, subject);
    if (has_known_cause(inspection, subject, severity))
        return;

    char text[EVIDENCE_SIZE];
    va_list arguments;
    va_start(arguments, evidence);
    vsnprintf(text, sizeof text, evidence, arguments);
    va_end(arguments);
    gpuvet_text_clean(text); /* A cut may have split a character. */
    gpuvet_finding *finding = finding_for(inspection, severity, action);
    if (finding && add_subject(finding, subject))
        add_evidence(finding, subject, text);
    else
        inspection->report->out_of_memory = true;
}

void found_unless_starting(struct inspection *inspection, const gpuvet_part *subject,
                           gpuvet_action action, const char *evidence)
{
    double uptime = real_or(inspection->node, F_HOST_UPTIME, STARTING_SECONDS);
    if (uptime < STARTING_SECONDS)
        found(inspection, subject, GPUVET_UNKNOWN, GPUVET_ACTION_WAIT,
              "%s, but the node booted only %.0f s ago", evidence, uptime);
    else
        found(inspection, subject, GPUVET_FAIL, action, "%s", evidence);
}

bool add_to_failure(struct inspection *inspection, const gpuvet_part *subject, const char *text)
{
    gpuvet_report *report = inspection->report;
    for (size_t i = 0; i < report->finding_count; i++) {
        gpuvet_finding *finding = &report->findings[i];
        if (finding->rule != inspection->rule && finding->severity == GPUVET_FAIL &&
            concerns(finding, subject)) {
            add_evidence(finding, device_of(inspection->node, subject), text);
            return true;
        }
    }
    return false;
}

void applies(struct inspection *inspection)
{
    inspection->report->applied |= (rule_set)1 << inspection->rule;
}

void not_checked(struct inspection *inspection, const char *reason)
{
    char *kept = inspection->report->reasons[inspection->rule];
    if (!*kept)
        append(kept, REASON_SIZE, "%s", reason);
}

bool can_judge(struct inspection *inspection, const gpuvet_part *part, enum field_id id)
{
    gpuvet_reason reason = part_reason(part, id);
    if (reason == GPUVET_PRESENT)
        applies(inspection);
    if (reason == GPUVET_PRESENT || reason == GPUVET_UNSUPPORTED || reason == GPUVET_NOT_APPLICABLE)
        return reason == GPUVET_PRESENT;
    char text[REASON_SIZE];
    snprintf(text, sizeof text, "%s %s",
             reason == GPUVET_NO_PERMISSION ? "no permission to read"
             : reason == GPUVET_TIMED_OUT   ? "no answer in time for"
                                            : "an error in reading",
             field_table[id].name);
    not_checked(inspection,
                reason == GPUVET_NOT_COLLECTED ? "the source lacks the readings" : text);
    return false;
}

/* A missing GPU or a dead port does no harm to the GPUs that are there. */
bool finding_affects(const gpuvet_finding *finding, const gpuvet_part *gpu)
{
    const rule_set elsewhere =
        BY(GPU_LOST) | BY(GPU_MISSING) | BY(NETWORK_DOWN) | BY(NETWORK_GPUDIRECT);
    for (size_t i = 0; i < finding->subject_count; i++) {
        const gpuvet_part *subject = finding->subjects[i];
        if (subject == gpu || finding->rule == RULE_LOG_SXID ||
            (subject->scope == GPUVET_SCOPE_HOP && is_under(hop_in(gpu, F_GPU_HOP), subject)) ||
            (subject->scope == GPUVET_SCOPE_NODE && !(elsewhere >> finding->rule & 1)))
            return true;
    }
    return false;
}

static bool follows(const gpuvet_part *gpu, const gpuvet_part *before)
{
    return gpu->scope == GPUVET_SCOPE_GPU && before->scope == GPUVET_SCOPE_GPU &&
           part_is(gpu, F_INDEX, part_uint_or(before, F_INDEX, 0) + 1);
}

/* As "GPU 0-3, GPU 6". */
static void name_parts(gpuvet_finding *finding)
{
    const gpuvet_part *const *subjects = finding->subjects;
    size_t at = 0;
    for (size_t names = 0; at < finding->subject_count && names < MAX_NAMES; names++, at++) {
        char name[NAME_SIZE];
        append(finding->part, PART_SIZE, "%s%s", at ? ", " : "", name_of(subjects[at], name));
        size_t first = at;
        while (at + 1 < finding->subject_count && follows(subjects[at + 1], subjects[at]))
            at++;
        if (at > first)
            append(finding->part, PART_SIZE, "-%" PRIu64, part_uint_or(subjects[at], F_INDEX, 0));
    }
    if (at < finding->subject_count)
        append(finding->part, PART_SIZE, " and %zu more", finding->subject_count - at);
}

static int by_gravity(const void *left, const void *right)
{
    const gpuvet_finding *a = left;
    const gpuvet_finding *b = right;
    if (a->severity != b->severity)
        return (int)b->severity - (int)a->severity;
    return a->rule != b->rule ? (int)a->rule - (int)b->rule : (int)b->action - (int)a->action;
}

void report_finish(gpuvet_report *report)
{
    for (size_t i = 0; i < report->finding_count; i++)
        name_parts(&report->findings[i]);
    if (report->finding_count)
        qsort(report->findings, report->finding_count, sizeof *report->findings, by_gravity);
}
