/*
 * Which devices runs hold. A hold is a POSIX lock on one byte of a file that all users share. It
 * outlasts exec(), is not inherited by children, and ends with its process however that ends.
 */
#ifndef GPUVET_CLI_HOLDS_H
#define GPUVET_CLI_HOLDS_H

#include "cli.h"

/* Lists the runs that a process is inside of. Their devices are its own to share out. */
#define RUNS_VARIABLE "GPUVET_RUNS"

/* Closing the descriptor ends our holds. -1 with a message, or without if nobody has made the file.
 */
int holds_open(const char *sysroot, bool to_hold);

/* Keeps other runs from choosing until holds_end_turn(), unless one of them is stuck at it. */
void holds_await_turn(int holds);
void holds_end_turn(int holds);

/* Whether another process holds the GPU or instance. `pid` is 0 if that one cannot be seen. */
bool is_held(int holds, const gpuvet_part *device, int *pid);

/* False if another process has it. */
bool hold(int holds, const gpuvet_part *device);
void holds_drop_all(int holds);

#endif
