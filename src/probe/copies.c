/* Copies to and from the host, within a GPU, and to its peers. What arrives is verified. */
#include "probe/probe.h"

/* A link may need a moment to leave its idle speed, so a slow copy is tried for this long. */
static const double PATIENCE_SECONDS = 0.4;

/* A copy reaches 85 to 90% of what HBM's clock and width allow, and 75% or more with GDDR's ECC. */
static const double USUAL_MEMORY_SHARE = 0.85, LEAST_MEMORY_SHARE = 0.6;

struct copy {
    device_address to, from;
    size_t size;
    unsigned batch; /* Copies in one timing, enough to hide the cost of starting. */
};

/* The best of several timings, in GB/s times `factor`. False if the lane has ended. */
static bool measure(struct lane *lane, struct copy copy, double factor, struct result *result)
{
    enum { LEAST_TIMINGS = 4, MOST_TIMINGS = 200 };
    double spent = 0;
    for (unsigned timing = 0; timing < MOST_TIMINGS; timing++) {
        bool is_queued = timer_start(lane);
        for (unsigned i = 0; i < copy.batch && is_queued; i++)
            is_queued = CUDA(lane, cuMemcpyAsync, copy.to, copy.from, copy.size, lane->stream);
        double seconds = timer_stop(lane);
        if (seconds <= 0)
            return false;
        double rate = factor * (double)copy.size * copy.batch / seconds / 1e9;
        result->measured = rate > result->measured ? rate : result->measured;
        spent += seconds;
        if (timing + 1 >= LEAST_TIMINGS &&
            (result->measured >= result->rate.least || spent >= PATIENCE_SECONDS))
            break;
    }
    return true;
}

static bool fill(struct lane *lane, size_t size, uint64_t mask)
{
    return device_launch(lane, pattern_launch(lane, lane->fill, 0, size, mask));
}

/* Checks the second half of the owner's memory, where every copy ends. */
static bool verify(struct lane *lane, const struct lane *owner, size_t size, uint64_t mask,
                   struct result *result)
{
    owner->tally->wrong_words = 0;
    if (!device_launch(lane,
                       pattern_launch(owner, owner->verify, owner->memory_size / 2, size, mask)) ||
        !CUDA(lane, cuStreamSynchronize, owner->stream))
        return false;
    result->wrong = owner->tally->wrong_words;
    result->where = owner->tally->wrong_offset;
    return true;
}

static device_address second_half(const struct lane *lane)
{
    return lane->memory + lane->memory_size / 2;
}

void test_host_copies(struct lane *lane)
{
    struct result out = {TEST_DEVICE_TO_HOST, .rate = lane->host_rate};
    struct result in = {TEST_HOST_TO_DEVICE, .rate = lane->host_rate};
    /* From a CPU of another socket, the link between the two would be measured. */
    if (lane->cpus && gpuvet_bind(lane->cpus, lane->memory_node) != GPUVET_OK)
        out.rate.least = in.rate.least = 0;
    void *pinned;
    uint64_t mask = new_mask(lane);
    if (!CUDA(lane, cuMemHostAlloc, &pinned, HOST_COPY_SIZE, 0) ||
        !fill(lane, HOST_COPY_SIZE, mask))
        return;
    lane_claim(lane, true, NULL);
    bool is_measured =
        measure(lane, (struct copy){(uintptr_t)pinned, lane->memory, HOST_COPY_SIZE, 2}, 1, &out) &&
        measure(lane, (struct copy){second_half(lane), (uintptr_t)pinned, HOST_COPY_SIZE, 2}, 1,
                &in);
    lane_claim(lane, false, NULL);
    if (is_measured && verify(lane, lane, HOST_COPY_SIZE, mask, &in)) {
        lane_record(lane, in);
        lane_record(lane, out);
    }
}

void test_memory_bandwidth(struct lane *lane)
{
    int kilohertz;
    int bits;
    if (!CUDA(lane, cuDeviceGetAttribute, &kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
              lane->device) ||
        !CUDA(lane, cuDeviceGetAttribute, &bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH,
              lane->device))
        return;
    double nominal = 2 * (kilohertz * 1e3) * (bits / 8.0) / 1e9; /* Two transfers in a cycle. */
    struct result result = {TEST_MEMORY_BANDWIDTH,
                            .rate = {USUAL_MEMORY_SHARE * nominal, LEAST_MEMORY_SHARE * nominal}};
    size_t size = lane->memory_size / 2;
    uint64_t mask = new_mask(lane);
    if (fill(lane, size, mask) &&
        measure(lane, (struct copy){second_half(lane), lane->memory, size, 2}, 2, &result) &&
        verify(lane, lane, size, mask, &result))
        lane_record(lane, result);
}

void test_peer_copy(struct lane *lane, const struct lane *peer)
{
    int is_reachable;
    if (!CUDA(lane, cuDeviceCanAccessPeer, &is_reachable, lane->device, peer->device) ||
        !is_reachable)
        return;
    struct result result = {TEST_PEER_COPY, .rate = lane->routes[peer - lane->probe->lanes].rate,
                            .peer = peer};
    size_t size = result.rate.least > 0 ? PEER_COPY_SIZE : PEER_COPY_SIZE / 16;
    uint64_t mask = new_mask(lane);
    /* Without NVSwitches a GPU may have only eight peers at a time. */
    if (CUDA(lane, cuCtxEnablePeerAccess, peer->context, 0) && fill(lane, size, mask) &&
        measure(lane, (struct copy){second_half(peer), lane->memory, size, 2}, 1, &result) &&
        CUDA(lane, cuCtxDisablePeerAccess, peer->context) && lane_visit(lane, peer) &&
        verify(lane, peer, size, mask, &result) && lane_visit(lane, lane))
        lane_record(lane, result);
}
