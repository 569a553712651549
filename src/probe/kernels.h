/* What the kernels and the code that launches them agree on. */
#ifndef GPUVET_PROBE_KERNELS_H
#define GPUVET_PROBE_KERNELS_H

enum {
    BLOCK_THREADS = 256,
    WARP_THREADS = 32,
    MAX_MULTIPROCESSORS = 1024,

    TILE_SIDE = 16,
    TILE_SIZE = TILE_SIDE * TILE_SIDE,
    LEFT_TILES = 3,
    RIGHT_TILES = 4,
    /*
     * Operands are whole numbers up to LARGEST_OPERAND, and each product is added SUM_DEPTH times.
     * Every sum then stays below 2^23, where tensor cores round nothing.
     */
    LARGEST_OPERAND = 63,
    SUM_DEPTH = 128,
    PROBLEM_COUNT = 4,
    TENSOR_ROUNDS = 512, /* About 10 ms on an H100. */
};

/* Operands are fp16. The right ones are stored by columns. */
struct problem {
    unsigned short left[LEFT_TILES][TILE_SIZE];
    unsigned short right[RIGHT_TILES][TILE_SIZE];
    float sums[LEFT_TILES][RIGHT_TILES][TILE_SIZE];
};

/* Kernels write this, in the host's memory. */
struct tally {
    unsigned long long wrong_words;
    unsigned long long wrong_offset; /* Of one of them, in bytes. */
    unsigned long long wrong_sums;
    unsigned long long wrong_multiprocessor;
    unsigned long long cycles[MAX_MULTIPROCESSORS]; /* That its last block of sums took. */
};

#endif
