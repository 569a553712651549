/* Each target feeds one parser, and aborts if a promise about its result is broken. */
#ifndef GPUVET_TESTS_FUZZ_H
#define GPUVET_TESTS_FUZZ_H

#include <stdio.h>
#include <stdlib.h>

#include "gpuvet.h"

#define require(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
_Noreturn void give_up(const char *condition, const char *file, int line);

/* `text` is a copy of the input, with a NUL after it, which the target may change. */
typedef void fuzz_target(char *text, size_t size);

/* commands.c */

fuzz_target fuzz_file, fuzz_stream, fuzz_kernel_log;

/* Checks that it survives saving, and runs the command that `choice` selects on it. */
void exercise_snapshot(const gpuvet_snapshot *snapshot, unsigned choice);

/* host.c: these need GPUVET_FUZZ_NODE, the folder of an installed machine. */

fuzz_target fuzz_sysfs, fuzz_cgroup, fuzz_kubelet, fuzz_socket;

/* words.c */

fuzz_target fuzz_config, fuzz_host_list;

/* mutate.c */

/* Changes a saved snapshot's values and parts. Returns its new size, or 0 if it is none. */
size_t mutate_snapshot(uint8_t *data, size_t size, size_t room, unsigned seed);

/* The calls of libFuzzer. */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

#endif
