/* A lane's thread: its calls, its turns with other lanes, and the order of its tests. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/clock.h"
#include "model/text.h"
#include "probe/probe.h"

/* Enough that no cache helps, and little enough to be had at once. */
#define USUAL_MEMORY_SIZE (4096 * MIB)

static void end_with(struct lane *lane, enum probe_state state, const char *format,
                     va_list arguments)
{
    if (lane->state != PROBE_RUNNING)
        return;
    lane->state = state;
    vsnprintf(lane->problem, sizeof lane->problem, format, arguments);
    pthread_cond_broadcast(&lane->probe->changed);
}

void lane_end(struct lane *lane, enum probe_state state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    end_with(lane, state, format, arguments);
    va_end(arguments);
}

void lane_end_in_call(struct lane *lane, enum probe_state state, const char *format, ...)
{
    struct lane *culprit = lane;
    if (lane->visited && (state == PROBE_FAILED || state == PROBE_HUNG)) {
        culprit = &lane->probe->lanes[lane->visited - lane->probe->lanes];
        lane_end(lane, PROBE_SKIPPED, "its probe ended as GPU %u, which it copied to, failed",
                 culprit->index);
    }
    va_list arguments;
    va_start(arguments, format);
    end_with(culprit, state, format, arguments);
    va_end(arguments);
}

bool lane_visit(struct lane *lane, const struct lane *peer)
{
    pthread_mutex_lock(&lane->probe->lock);
    lane->visited = peer == lane ? NULL : peer;
    pthread_mutex_unlock(&lane->probe->lock);
    return CUDA(lane, cuCtxSetCurrent, peer->context);
}

bool lane_skip(struct lane *lane, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&lane->probe->lock);
    end_with(lane, PROBE_SKIPPED, format, arguments);
    pthread_mutex_unlock(&lane->probe->lock);
    va_end(arguments);
    return false;
}

/*
 * Only a wait for the GPU has the short deadline. Any other call may stand behind the driver's one
 * lock, while the other lanes start, compile or allocate.
 */
static void set_deadline(struct lane *lane, const char *name)
{
    bool waits = strcmp(name, "cuStreamSynchronize") == 0;
    lane->call = name;
    lane->deadline =
        monotonic_now() + (waits ? lane->probe->call_timeout : lane->probe->start_timeout);
}

bool lane_begin_call(struct lane *lane, const char *name)
{
    pthread_mutex_lock(&lane->probe->lock);
    bool runs = lane->state == PROBE_RUNNING;
    if (runs)
        set_deadline(lane, name);
    pthread_mutex_unlock(&lane->probe->lock);
    return runs;
}

/* Some errors say only that this process cannot test the GPU, and nothing of its health. */
static enum probe_state state_after(const char *call, int code)
{
    static const int no_fault[] = {
        CUDA_ERROR_OUT_OF_MEMORY,
        CUDA_ERROR_STUB_LIBRARY,
        CUDA_ERROR_DEVICE_UNAVAILABLE,
        CUDA_ERROR_DEVICE_NOT_LICENSED,
        CUDA_ERROR_NO_BINARY_FOR_GPU,
        CUDA_ERROR_INVALID_PTX,
        CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
        CUDA_ERROR_JIT_COMPILATION_DISABLED,
        CUDA_ERROR_OPERATING_SYSTEM,
        CUDA_ERROR_NOT_PERMITTED,
        CUDA_ERROR_NOT_SUPPORTED,
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
        CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE,
    };
    if (code == CUDA_ERROR_NO_DEVICE ||
        (code == CUDA_ERROR_INVALID_DEVICE && strcmp(call, "cuDeviceGetByPCIBusId") == 0))
        return PROBE_HIDDEN;
    for (size_t i = 0; i < COUNT_OF(no_fault); i++) {
        if (code == no_fault[i])
            return PROBE_SKIPPED;
    }
    return strcmp(call, "cuInit") == 0 ? PROBE_NO_START : PROBE_FAILED;
}

bool lane_finish_call(struct lane *lane, int code)
{
    const char *name = NULL;
    if (code)
        lane->probe->cuda.cuGetErrorName(code, &name);
    pthread_mutex_lock(&lane->probe->lock);
    if (code && state_after(lane->call, code) == PROBE_HIDDEN)
        lane_end(lane, PROBE_HIDDEN, HIDDEN_PROBLEM);
    else if (code)
        lane_end_in_call(lane, state_after(lane->call, code), "%s gave error %d (%s)", lane->call,
                         code, name ? name : "unnamed");
    lane->call = NULL;
    pthread_mutex_unlock(&lane->probe->lock);
    return code == 0;
}

void lane_record(struct lane *lane, struct result result)
{
    pthread_mutex_lock(&lane->probe->lock);
    size_t at = 0;
    while (at < lane->result_count &&
           (lane->results[at].name != result.name || lane->results[at].peer != result.peer))
        at++;
    lane->results[at] = result;
    lane->result_count += at == lane->result_count;
    pthread_mutex_unlock(&lane->probe->lock);
}

static bool is_over_pcie(const struct lane *lane, const struct lane *partner)
{
    return !lane->routes[partner - lane->probe->lanes].is_nvlink;
}

static bool is_in_the_way(const struct lane *other, const struct lane *lane, bool host,
                          const struct lane *partner)
{
    if (other == lane || other->state != PROBE_RUNNING)
        return false;
    if (host)
        return other->uses_host && other->host_side == lane->host_side;
    return partner && other->partner &&
           (other == partner || other->partner == lane || other->partner == partner ||
            (is_over_pcie(other, other->partner) && is_over_pcie(lane, partner)));
}

void lane_claim(struct lane *lane, bool host, const struct lane *partner)
{
    struct probe *probe = lane->probe;
    pthread_mutex_lock(&probe->lock);
    for (size_t i = 0; i < probe->lane_count && lane->state == PROBE_RUNNING;) {
        if (is_in_the_way(&probe->lanes[i++], lane, host, partner)) {
            pthread_cond_wait(&probe->changed, &probe->lock);
            i = 0;
        }
    }
    lane->uses_host = host;
    lane->partner = partner;
    pthread_cond_broadcast(&probe->changed);
    pthread_mutex_unlock(&probe->lock);
}

/* A lane that has ended waits too, since a partner may still be using its memory. */
static void enter(struct lane *lane, enum stage stage)
{
    struct probe *probe = lane->probe;
    pthread_mutex_lock(&probe->lock);
    lane->stage = stage;
    pthread_cond_broadcast(&probe->changed);
    for (size_t i = 0; i < probe->lane_count;) {
        const struct lane *other = &probe->lanes[i];
        if (other->has_thread && !other->is_given_up && other->stage < stage)
            pthread_cond_wait(&probe->changed, &probe->lock);
        else
            i++;
    }
    pthread_mutex_unlock(&probe->lock);
}

static void test_peers(struct lane *lane)
{
    struct probe *probe = lane->probe;
    const struct lane *last = &probe->lanes[probe->lane_count - 1];
    for (const struct lane *peer = lane; (peer = peer == last ? probe->lanes : peer + 1) != lane;) {
        lane_claim(lane, false, peer);
        pthread_mutex_lock(&probe->lock);
        bool runs = peer->state == PROBE_RUNNING; // NOLINT(*NullDereference): it is a lane.
        pthread_mutex_unlock(&probe->lock);
        if (runs)
            test_peer_copy(lane, peer);
        lane_claim(lane, false, NULL);
    }
}

static void leave(struct lane *lane)
{
    struct probe *probe = lane->probe;
    pthread_mutex_lock(&probe->lock);
    set_deadline(lane, "cuCtxDestroy_v2");
    pthread_mutex_unlock(&probe->lock);
    if (lane->context)
        probe->cuda.cuCtxDestroy_v2(lane->context);
    pthread_mutex_lock(&probe->lock);
    lane->call = NULL;
    lane->has_left = true;
    lane_end(lane, PROBE_DONE, "%s", "");
    pthread_cond_broadcast(&probe->changed);
    pthread_mutex_unlock(&probe->lock);
}

void *lane_run(void *argument)
{
    struct lane *lane = argument;
    bool is_open = device_open(lane) && device_allocate(lane, USUAL_MEMORY_SIZE);
    enter(lane, STAGE_OWN_RATES);
    if (is_open) {
        test_memory_bandwidth(lane);
        test_host_copies(lane);
    }
    enter(lane, STAGE_PEERS);
    if (is_open)
        test_peers(lane);
    enter(lane, STAGE_LOAD);
    if (is_open)
        test_under_load(lane);
    leave(lane);
    probe_let_go(lane->probe);
    return NULL;
}
