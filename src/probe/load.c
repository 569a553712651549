/* The load: sums on the tensor cores and patterns in the memory, side by side and both checked. */
#include <string.h>

#include "model/clock.h"
#include "probe/probe.h"

/* Nothing but a limit on power or clocks halves the clock of a healthy GPU. */
static const double LEAST_CLOCK_SHARE = 0.5;

static unsigned short to_fp16(int number)
{
    unsigned size = (unsigned)(number < 0 ? -number : number);
    unsigned exponent = size ? 31 - (unsigned)__builtin_clz(size) : 0;
    return (unsigned short)(size ? (unsigned)(number < 0) << 15 | (exponent + 15) << 10 |
                                       (size << (10 - exponent) & 0x3ff)
                                 : 0);
}

static void make_tile(uint64_t *seed, int numbers[TILE_SIZE], unsigned short tile[TILE_SIZE])
{
    for (size_t i = 0; i < TILE_SIZE; i++) {
        *seed = *seed * UINT64_C(6364136223846793005) + 1;
        numbers[i] = (int)((*seed >> 33) % (2 * LARGEST_OPERAND + 1)) - LARGEST_OPERAND;
        tile[i] = to_fp16(numbers[i]);
    }
}

/* The host works out the answers, in integers. */
static void make_problem(uint64_t *seed, struct problem *problem)
{
    int left[LEFT_TILES][TILE_SIZE];
    int right[RIGHT_TILES][TILE_SIZE];
    for (size_t i = 0; i < LEFT_TILES; i++)
        make_tile(seed, left[i], problem->left[i]);
    for (size_t i = 0; i < RIGHT_TILES; i++)
        make_tile(seed, right[i], problem->right[i]);
    for (size_t tile = 0; tile < LEFT_TILES * RIGHT_TILES; tile++) {
        for (size_t at = 0; at < TILE_SIZE; at++) {
            const int *row = &left[tile / RIGHT_TILES][at / TILE_SIDE * TILE_SIDE];
            const int *column = &right[tile % RIGHT_TILES][at % TILE_SIDE * TILE_SIDE];
            int sum = 0;
            for (size_t k = 0; k < TILE_SIDE; k++)
                sum += row[k] * column[k];
            problem->sums[tile / RIGHT_TILES][tile % RIGHT_TILES][at] = (float)(sum * SUM_DEPTH);
        }
    }
}

static bool prepare_sums(struct lane *lane, struct launch *sums)
{
    const size_t size = PROBLEM_COUNT * sizeof(struct problem);
    struct problem *problems;
    *sums = (struct launch){
        lane->multiply, lane->stream, (unsigned)lane->multiprocessors, 0, TENSOR_ROUNDS, 0,
        lane->tally};
    if (!lane->multiply)
        return true;
    if (!CUDA(lane, cuMemHostAlloc, (void **)&problems, size, 0) ||
        !CUDA(lane, cuMemAlloc_v2, &sums->memory, size))
        return false;
    uint64_t seed = 1;
    for (size_t i = 0; i < PROBLEM_COUNT; i++)
        make_problem(&seed, &problems[i]);
    return CUDA(lane, cuMemcpyAsync, sums->memory, (uintptr_t)problems, size, lane->stream);
}

/* Writes and checks a pattern and its inverse, and keeps the tensor cores busy meanwhile. */
static bool run_pass(struct lane *lane, struct launch sums)
{
    uint64_t mask = new_mask(lane);
    for (unsigned step = 0; step < 4; step++) {
        struct launch launch = pattern_launch(lane, step % 2 ? lane->verify : lane->fill, 0,
                                              lane->memory_size, step < 2 ? mask : ~mask);
        launch.stream = lane->side_stream;
        if (!device_launch(lane, launch))
            return false;
    }
    double deadline = monotonic_now() + lane->probe->call_timeout;
    for (int code = CUDA_ERROR_NOT_READY;
         sums.kernel && code == CUDA_ERROR_NOT_READY && monotonic_now() < deadline;) {
        if (!device_launch(lane, sums) || !CUDA(lane, cuStreamSynchronize, lane->stream) ||
            !lane_begin_call(lane, "cuStreamQuery"))
            return false;
        code = lane->probe->cuda.cuStreamQuery(lane->side_stream);
        lane_finish_call(lane, code == CUDA_ERROR_NOT_READY ? 0 : code);
    }
    return CUDA(lane, cuStreamSynchronize, lane->side_stream);
}

/* Alone, and hot from the load. It is expected to be what the highest clock would give. */
static bool time_sums(struct lane *lane, struct launch sums, struct result *result)
{
    enum { TIMINGS = 3, WARPS = BLOCK_THREADS / WARP_THREADS };
    double operations = 2.0 * TILE_SIZE * TILE_SIDE * LEFT_TILES * RIGHT_TILES * SUM_DEPTH *
                        TENSOR_ROUNDS * WARPS * sums.blocks;
    int kilohertz;
    if (!CUDA(lane, cuDeviceGetAttribute, &kilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, lane->device))
        return false;
    for (unsigned timing = 0; timing < TIMINGS; timing++) {
        double seconds = timer_start(lane) && device_launch(lane, sums) ? timer_stop(lane) : 0;
        if (seconds <= 0)
            return false;
        result->measured = operations / seconds / 1e12 > result->measured
                               ? operations / seconds / 1e12
                               : result->measured;
    }
    unsigned long long cycles = 0;
    int reached = 0;
    for (size_t i = 0; i < MAX_MULTIPROCESSORS; i++) {
        cycles = lane->tally->cycles[i] > cycles ? lane->tally->cycles[i] : cycles;
        reached += lane->tally->cycles[i] > 0;
    }
    result->rate.expected = cycles ? operations / ((double)cycles / (kilohertz * 1e3)) / 1e12 : 0;
    result->rate.least = LEAST_CLOCK_SHARE * result->rate.expected;
    return reached >= lane->multiprocessors ||
           lane_skip(lane, "the load reached only %d of its %d multiprocessors", reached,
                     lane->multiprocessors);
}

/* After each pass, so that a burn-in that is cut short keeps what it has found. */
static void record_tally(struct lane *lane, struct result *of_sums)
{
    const struct tally *tally = lane->tally;
    lane_record(lane, (struct result){TEST_MEMORY_PATTERN, (double)lane->memory_size / 1e9,
                                      .wrong = tally->wrong_words, .where = tally->wrong_offset});
    of_sums->wrong = tally->wrong_sums;
    of_sums->where = tally->wrong_multiprocessor;
    if (of_sums->wrong || of_sums->measured > 0)
        lane_record(lane, *of_sums);
}

static void set_load_start(struct lane *lane, double time)
{
    pthread_mutex_lock(&lane->probe->lock);
    lane->load_began = time;
    pthread_mutex_unlock(&lane->probe->lock);
}

void test_under_load(struct lane *lane)
{
    struct probe *probe = lane->probe;
    struct launch sums;
    struct result result = {TEST_TENSOR};
    if (!prepare_sums(lane, &sums) || (probe->is_burn_in && !device_allocate(lane, SIZE_MAX)))
        return;
    memset(lane->tally, 0, sizeof *lane->tally);
    double end = monotonic_now() + probe->seconds;
    set_load_start(lane, monotonic_now());
    do {
        if (!run_pass(lane, sums))
            return;
        record_tally(lane, &result);
    } while (monotonic_now() < end);
    if (sums.kernel && time_sums(lane, sums, &result))
        record_tally(lane, &result);
    set_load_start(lane, 0);
}
