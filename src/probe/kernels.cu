/* The probe's kernels. They need no CUDA toolkit: `./dev ptx` compiles them with clang. */
#include "kernels.h"

#define KERNEL extern "C" __attribute__((global, launch_bounds(BLOCK_THREADS)))
#define DEVICE static __attribute__((device, always_inline))

typedef unsigned long long word;
typedef word pair __attribute__((vector_size(16)));

DEVICE word thread_number()
{
    return (word)__nvvm_read_ptx_sreg_ctaid_x() * BLOCK_THREADS + __nvvm_read_ptx_sreg_tid_x();
}

DEVICE word thread_count()
{
    return (word)__nvvm_read_ptx_sreg_nctaid_x() * BLOCK_THREADS;
}

DEVICE void add(word *total, word count)
{
    __nvvm_atom_add_gen_ll((long long *)total, (long long)count);
}

/* No two places have the same, so a wrong address shows too. A mask and its inverse flip each bit.
 */
DEVICE pair pattern(word position, word mask)
{
    word mixed = (position + 1) * 0x9e3779b97f4a7c15;
    return (pair){mixed ^ mask, (mixed << 32 | mixed >> 32) ^ ~mask};
}

KERNEL void fill(pair *memory, word size, word mask, tally *)
{
    for (word i = thread_number(); i < size / sizeof(pair); i += thread_count())
        memory[i] = pattern(i, mask);
}

/* Several loads at once keep the memory busy with few threads, which leaves room for `multiply`. */
KERNEL void verify(const pair *memory, word size, word mask, tally *tally)
{
    enum { LOADS = 4 };
    word count = size / sizeof(pair);
    word wrong = 0;
    word last = 0;
    for (word first = thread_number(); first < count; first += LOADS * thread_count()) {
        pair seen[LOADS];
#pragma unroll
        for (int n = 0; n < LOADS; n++)
            seen[n] = memory[first + n * thread_count() < count ? first + n * thread_count() : 0];
#pragma unroll
        for (int n = 0; n < LOADS; n++) {
            word i = first + n * thread_count();
            pair flipped = seen[n] ^ pattern(i, mask);
            if (i < count && (flipped[0] | flipped[1])) {
                wrong += (flipped[0] != 0) + (flipped[1] != 0);
                last = i * sizeof(pair) + (flipped[0] ? 0 : sizeof(word));
            }
        }
    }
    if (wrong) {
        add(&tally->wrong_words, wrong);
        tally->wrong_offset = last;
    }
}

#if __CUDA_ARCH__ >= 700

enum { FRAGMENT = 8, BY_ROWS = 0, BY_COLUMNS = 1, ROW_BY_COLUMN = 1 };

/* Each warp solves the whole problem. Returns how many of this thread's sums are wrong. */
DEVICE unsigned solve(const problem *problem)
{
    int left[LEFT_TILES][FRAGMENT];
    int right[RIGHT_TILES][FRAGMENT];
    float sums[LEFT_TILES * RIGHT_TILES][FRAGMENT] = {};
#pragma unroll
    for (int i = 0; i < LEFT_TILES; i++)
        __hmma_m16n16k16_ld_a(left[i], (const int *)problem->left[i], TILE_SIDE, BY_ROWS);
#pragma unroll
    for (int i = 0; i < RIGHT_TILES; i++)
        __hmma_m16n16k16_ld_b(right[i], (const int *)problem->right[i], TILE_SIDE, BY_COLUMNS);
#pragma unroll 1
    for (int depth = 0; depth < SUM_DEPTH; depth++) {
#pragma unroll
        for (int i = 0; i < LEFT_TILES * RIGHT_TILES; i++)
            __hmma_m16n16k16_mma_f32f32(sums[i], left[i / RIGHT_TILES], right[i % RIGHT_TILES],
                                        sums[i], ROW_BY_COLUMN, 0);
    }
    unsigned wrong = 0;
#pragma unroll
    for (int i = 0; i < LEFT_TILES * RIGHT_TILES; i++) {
        float known[FRAGMENT];
        __hmma_m16n16k16_ld_c_f32(known, problem->sums[i / RIGHT_TILES][i % RIGHT_TILES], TILE_SIDE,
                                  BY_ROWS);
#pragma unroll
        for (int n = 0; n < FRAGMENT; n++)
            wrong += sums[i][n] != known[n];
    }
    return wrong;
}

/* A block takes more than half of a multiprocessor's registers, so each gets exactly one. */
KERNEL void multiply(const problem *problems, word rounds, word, tally *tally)
{
    word start = __nvvm_read_ptx_sreg_clock64();
    word wrong = 0;
#pragma unroll 1
    for (word round = 0; round < rounds; round++)
        wrong += solve(&problems[round % PROBLEM_COUNT]);
    unsigned multiprocessor = __nvvm_read_ptx_sreg_smid();
    if (wrong) {
        add(&tally->wrong_sums, wrong);
        tally->wrong_multiprocessor = multiprocessor;
    }
    __syncthreads();
    if (__nvvm_read_ptx_sreg_tid_x() == 0)
        tally->cycles[multiprocessor % MAX_MULTIPROCESSORS] =
            __nvvm_read_ptx_sreg_clock64() - start;
}

#endif
