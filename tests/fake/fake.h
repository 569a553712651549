/*
 * A stand-in for NVIDIA's driver libraries that answers from the machine.json beside it.
 * tests/machines writes that file, and its __init__.py explains the keys and forms of answers.
 */
#ifndef GPUVET_FAKE_H
#define GPUVET_FAKE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(*-reserved-identifier,cert-dcl*) */
#endif
#define NVML_NO_UNVERSIONED_FUNC_DEFS

#include <json.h>
#include <nvml.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Several copies of the library can share a process, and must not bind to each other. */
#pragma GCC visibility push(hidden)

/* description.c. Descriptions are never freed, so a value may be read after unlocking. */

/* Takes the lock and returns the newest description. */
json_object *description_lock(void);
void description_unlock(void);
void description_await_change(const json_object *seen);
void description_log(int gpu, int mig, const char *key);
/* A machine-level number that is not the answer to a call. */
unsigned description_setting(const char *name);
double seconds_now(void);
void pass_time(double seconds);

/* answer.c */

enum { NONE = -1, MAX_GPUS = 4096, MAX_MIG_SLOTS = 15 };

struct answer {
    nvmlReturn_t code;
    json_object *value;
    json_object *field_type; /* Set if the description chooses a field's value type. */
    double growth;           /* What a counter has gained since the machine was installed. */
};

extern atomic_int init_count;

nvmlDevice_t handle_of(int gpu, int mig);
/* MAX_GPUS, which no machine has, if this is not a handle. */
int gpu_of(nvmlDevice_t device);

/* `function` is NULL for one entry of a batch, which whole-call overrides leave alone. */
struct answer ask(const char *function, nvmlDevice_t device, const char *key_format, ...)
    __attribute__((format(printf, 3, 4)));
struct answer ask_machine(const char *function, const char *key, bool needs_init);
#define ASK(device, ...) ask(__func__, device, __VA_ARGS__)

/* A lone value counts as a list of one, and items past the end read as 0 or "". */
uint64_t number_at(struct answer answer, size_t position);
const char *text_at(struct answer answer, size_t position);
size_t length_of(struct answer answer);
struct answer item_at(struct answer answer, size_t position);
nvmlReturn_t copy_text(struct answer answer, char *text, unsigned size);

/* cuda.c */
int gpu_of_ordinal(int ordinal);

#pragma GCC visibility pop

#endif
