/* Judges of a GPU's memory. */
#include "health/health.h"
#include "model/snapshot.h"

enum { MAX_RETIRED_PAGES = 63, STORM_TOTAL = 1000 * 1000, STORM_RATE = 10 };

/* The baseline had a remap pending, the node has rebooted since, and another row has gone. */
static bool remap_came_back(const struct inspection *inspection, const gpuvet_part *gpu)
{
    const gpuvet_part *earlier = in_baseline(inspection, gpu);
    return earlier && part_is(earlier, F_REMAP_PENDING, true) &&
           part_has(inspection->node, F_HOST_UPTIME) &&
           real_or(inspection->node, F_HOST_UPTIME, 0) <
               real_or(earlier->parent, F_HOST_UPTIME, 0) &&
           part_uint_or(gpu, F_REMAP_UNCORRECTABLE, 0) >
               part_uint_or(earlier, F_REMAP_UNCORRECTABLE, UINT64_MAX);
}

void judge_remap(struct inspection *inspection, const gpuvet_part *gpu)
{
    if (part_reason(gpu, F_REMAP_PENDING) == GPUVET_UNSUPPORTED)
        note_if_unread(inspection, gpu, F_MIG_MODE);
    if (part_is(gpu, F_REMAP_FAILURE, true))
        found(inspection, gpu, GPUVET_FAIL, GPUVET_ACTION_REPLACE, "a row could not be remapped");
    else if (mig_hides_remaps(gpu))
        not_checked(inspection, "the driver does not report remapped rows while MIG is on");
    else if (!can_judge(inspection, gpu, F_REMAP_PENDING) || part_is(gpu, F_REMAP_PENDING, false))
        return;
    else if (remap_came_back(inspection, gpu))
        found(inspection, gpu, GPUVET_FAIL, GPUVET_ACTION_REPLACE,
              "another row has failed since the reboot that repaired the last");
    else
        found(inspection, gpu, GPUVET_FAIL, GPUVET_ACTION_RESET, "a row remap is pending");
}

void judge_retired(struct inspection *inspection, const gpuvet_part *gpu)
{
    uint64_t pages = 0;
    for (enum field_id id = F_RETIRED_SINGLE; id <= F_RETIRED_DOUBLE; id++)
        pages += can_judge(inspection, gpu, id) ? part_value(gpu, id)->uint : 0;
    if (pages >= MAX_RETIRED_PAGES)
        found(inspection, gpu, GPUVET_FAIL, GPUVET_ACTION_REPLACE, "%" PRIu64 " pages are retired",
              pages);
    else if (is_flagged(inspection, gpu, F_RETIRED_PENDING))
        found(inspection, gpu, GPUVET_FAIL, GPUVET_ACTION_RESET, "a page retirement is pending");
}

void judge_repair(struct inspection *inspection, const gpuvet_part *gpu)
{
    if (is_flagged(inspection, gpu, F_UNREPAIRABLE))
        found(inspection, gpu, GPUVET_FAIL, GPUVET_ACTION_REPLACE,
              "the driver says that its memory cannot be repaired");
    else if (is_flagged(inspection, gpu, F_REPAIR_CHANNEL))
        found(inspection, gpu, GPUVET_FAIL, GPUVET_ACTION_RESET, "a channel repair is pending");
    else if (is_flagged(inspection, gpu, F_REPAIR_TPC))
        found(inspection, gpu, GPUVET_FAIL, GPUVET_ACTION_RESET, "a TPC repair is pending");
}

void judge_sram(struct inspection *inspection, const gpuvet_part *gpu)
{
    if (is_flagged(inspection, gpu, F_SRAM_THRESHOLD))
        found(inspection, gpu, GPUVET_FAIL, GPUVET_ACTION_REPLACE,
              "the driver says that the SRAM error threshold is exceeded");
}

void judge_uncorrectable(struct inspection *inspection, const gpuvet_part *gpu)
{
    if (!can_judge(inspection, gpu, F_ECC_UNCORRECTED_TOTAL))
        return;
    uint64_t errors = part_value(gpu, F_ECC_UNCORRECTED_TOTAL)->uint;
    const gpuvet_part *earlier = in_baseline(inspection, gpu);
    /* The lifetime count tells growth even if the driver was loaded again in between. */
    uint64_t before =
        earlier ? part_uint_or(earlier, F_ECC_UNCORRECTED_LIFETIME_TOTAL, UINT64_MAX) : UINT64_MAX;
    uint64_t lifetime = part_uint_or(gpu, F_ECC_UNCORRECTED_LIFETIME_TOTAL, 0);
    bool known_before = before != UINT64_MAX && !inspection->policy->baseline_moves &&
                        part_is(gpu, F_ECC_UNCORRECTED_LIFETIME_TOTAL, before) &&
                        part_is(earlier, F_ECC_UNCORRECTED_TOTAL, errors);
    if (errors && !known_before)
        found(inspection, gpu, GPUVET_FAIL, GPUVET_ACTION_RESET,
              "uncorrectable ECC errors since the driver was loaded: %" PRIu64, errors);
    else if (!inspection->policy->baseline_moves && lifetime > before)
        found(inspection, gpu, GPUVET_WARN, GPUVET_ACTION_WAIT,
              "uncorrectable ECC errors since the baseline: %" PRIu64
              "; the GPU has started afresh since",
              lifetime - before);
}

void judge_corrected(struct inspection *inspection, const gpuvet_part *gpu)
{
    if (!can_judge(inspection, gpu, F_ECC_CORRECTED_TOTAL))
        return;
    uint64_t errors = part_value(gpu, F_ECC_CORRECTED_TOTAL)->uint;
    double rate =
        (double)growth(inspection, gpu, F_ECC_CORRECTED_TOTAL) / seconds_since_baseline(inspection);
    if (rate >= STORM_RATE)
        found(inspection, gpu, GPUVET_WARN, GPUVET_ACTION_REPLACE,
              "%.0f corrected ECC errors a second since the baseline", rate);
    else if (errors >= STORM_TOTAL)
        found(inspection, gpu, GPUVET_WARN, GPUVET_ACTION_REPLACE,
              "%" PRIu64 " corrected ECC errors since the driver was loaded", errors);
}
