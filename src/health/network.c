/* Judges of RDMA ports. The hard part is telling a rail from a spare or storage port. */
#include <stdio.h>
#include <string.h>

#include "health/health.h"

enum { FLAPS_TO_WARN = 3, FLAPS_TO_FAIL = 11 };

/* How many rails the node should have at most. */
static uint64_t rails_due(const struct inspection *inspection)
{
    const gpuvet_part *node = inspection->node;
    return inspection->policy->nics
               ? inspection->policy->nics
               : part_uint_or(node, F_GPU_COUNT, part_count(node, GPUVET_SCOPE_GPU));
}

static bool is_rdma_and_down(const gpuvet_part *port)
{
    return part_is(port, F_PORT_UP, false) && !part_is(port, F_PORT_KIND, PORT_ETHERNET) &&
           !part_is(port, F_PORT_ROLE, ROLE_MANAGEMENT);
}

static bool are_alike(const gpuvet_part *port, const gpuvet_part *other)
{
    const gpuvet_part *a = hop_in(port, F_PORT_HOP);
    const gpuvet_part *b = hop_in(other, F_PORT_HOP);
    return a && b && !part_is(other, F_PORT_ROLE, ROLE_MANAGEMENT) &&
           part_is(other, F_PORT_KIND, part_uint_or(port, F_PORT_KIND, 0)) &&
           part_uint_or(a, F_HOP_DEVICE, 0) == part_uint_or(b, F_HOP_DEVICE, 0) &&
           part_uint_or(a, F_HOP_SUBSYSTEM_DEVICE, 0) == part_uint_or(b, F_HOP_SUBSYSTEM_DEVICE, 0);
}

/* An uncabled port polls just as a broken one does, so only its siblings can tell. */
static bool looks_like_a_rail(const struct inspection *inspection, const gpuvet_part *port)
{
    uint64_t up = 0;
    uint64_t down = 0;
    FOR_EACH_PART(other, inspection->node, PORT) {
        if (!are_alike(port, other) ||
            part_uint_or(port, F_PORT_NUMBER, 0) != part_uint_or(other, F_PORT_NUMBER, 0))
            continue;
        up += is_compute_port(other);
        down += is_rdma_and_down(other);
    }
    return !same_text(part_text(port, F_PORT_PHYSICAL), "Disabled") && up > down &&
           up < rails_due(inspection);
}

void judge_ports_down(struct inspection *inspection, const gpuvet_part *node)
{
    if (!part_has(node, F_PORT_COUNT) && !can_judge(inspection, node, F_PORT_COUNT))
        return;
    uint64_t up = 0;
    FOR_EACH_PART(port, node, PORT) {
        up += is_compute_port(port);
        if (is_compute_port(port) && !part_has(port, F_PORT_UP))
            not_checked(inspection, "the state of a port is unknown");
    }
    uint64_t expected = inspection->policy->nics;
    if (up || expected)
        applies(inspection);
    if (expected && up >= expected)
        return;

    char evidence[128];
    uint64_t named = 0;
    FOR_EACH_PART(port, node, PORT) {
        if (!is_rdma_and_down(port) || !looks_like_a_rail(inspection, port))
            continue;
        const char *state = part_text(port, F_PORT_PHYSICAL);
        snprintf(evidence, sizeof evidence, "the port is down (%.32s), and most like it are up",
                 state ? state : "no link");
        found_unless_starting(inspection, port, GPUVET_ACTION_RESEAT, evidence);
        named++;
    }
    if (up + named < expected) {
        snprintf(evidence, sizeof evidence, "%" PRIu64 " of %" PRIu64 " expected RDMA ports are up",
                 up, expected);
        found_unless_starting(inspection, node, GPUVET_ACTION_RESEAT, evidence);
    }
}

void judge_port_rate(struct inspection *inspection, const gpuvet_part *port)
{
    if (!is_compute_port(port) || !can_judge(inspection, port, F_PORT_RATE))
        return;
    uint64_t expected = inspection->policy->gigabits;
    uint64_t fastest = 0;
    uint64_t faster = 0;
    uint64_t others = 0;
    FOR_EACH_PART(other, inspection->node, PORT) {
        if (!is_compute_port(other) || (!expected && !are_alike(port, other)))
            continue;
        bool is_faster =
            expected ? gigabits_of(other) >= expected : gigabits_of(other) > gigabits_of(port);
        faster += is_faster;
        others += !is_faster;
        fastest = gigabits_of(other) > fastest ? gigabits_of(other) : fastest;
    }
    bool slow = expected ? gigabits_of(port) < expected : faster > others;
    if (slow && faster < rails_due(inspection))
        found(inspection, port, GPUVET_WARN, GPUVET_ACTION_RESEAT,
              "it runs at %" PRIu64 " Gb/s, and %s %" PRIu64, gigabits_of(port),
              expected ? "should at" : "most like it at", expected ? expected : fastest);
}

void judge_flapping(struct inspection *inspection, const gpuvet_part *port)
{
    uint64_t times = is_compute_port(port) ? growth(inspection, port, F_PORT_DOWNED) : 0;
    if (times >= FLAPS_TO_WARN)
        found(inspection, port, times >= FLAPS_TO_FAIL ? GPUVET_FAIL : GPUVET_WARN,
              GPUVET_ACTION_RESEAT, "its link went down %" PRIu64 " times since the baseline",
              times);
}

void judge_gpudirect(struct inspection *inspection, const gpuvet_part *node)
{
    bool gpus_could = false;
    FOR_EACH_PART(gpu, node, GPU)
        gpus_could |= part_is(gpu, F_GPU_RDMA, true);
    FOR_EACH_PART(port, node, PORT) {
        if (gpus_could && is_compute_port(port) && part_has(port, F_PORT_HOP) &&
            can_judge(inspection, port, F_PORT_RDMA) && part_is(port, F_PORT_RDMA, false))
            found(inspection, node, GPUVET_WARN, GPUVET_ACTION_FIX_CONFIGURATION,
                  "no peer memory module is loaded, and DMA-BUF is not available");
    }
}
