/* Finding the answer to a call, and playing its form: error, hang, delay, sequence or counter. */
#include "fake.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { KEY_SIZE = 96, HANDLES_PER_GPU = 1 + MAX_MIG_SLOTS };

struct call {
    const char *function;
    const char *key;
    int gpu;
    int mig;
    bool needs_init;
};

struct outcome {
    struct answer answer;
    double age; /* Of the machine, in seconds. */
    double delay;
    bool hangs;
};

atomic_int init_count;

/* A handle is an address in here, so it stays valid when the description is replaced. */
static long handles[MAX_GPUS * HANDLES_PER_GPU];

nvmlDevice_t handle_of(int gpu, int mig)
{
    return (nvmlDevice_t)&handles[gpu * HANDLES_PER_GPU + mig + 1];
}

static size_t position_of(nvmlDevice_t device)
{
    return ((uintptr_t)device - (uintptr_t)handles) / sizeof *handles;
}

int gpu_of(nvmlDevice_t device)
{
    size_t gpu = position_of(device) / HANDLES_PER_GPU;
    return gpu < MAX_GPUS ? (int)gpu : MAX_GPUS;
}

static json_object *member(const json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

/* Tries "field/165/3", then "field/165", then "field". */
static json_object *closest_member(const json_object *object, const char *key)
{
    char prefix[KEY_SIZE];
    snprintf(prefix, sizeof prefix, "%s", key);
    for (;;) {
        json_object *found = member(object, prefix);
        char *slash = strrchr(prefix, '/');
        if (found || !slash)
            return found;
        *slash = '\0';
    }
}

/* Returns how often this was called before with the same object and name. */
static size_t count_use(json_object *object, const char *name)
{
    char key[KEY_SIZE + 8];
    snprintf(key, sizeof key, "uses of %s", name);
    int64_t uses = json_object_get_int64(member(object, key));
    json_object_object_add(object, key, json_object_new_int64(uses + 1));
    return (size_t)uses;
}

static json_object *next_in_sequence(json_object *form, const json_object *sequence)
{
    size_t last = json_object_array_length(sequence) - 1;
    size_t uses = count_use(form, "sequence");
    return json_object_array_get_idx(sequence, uses < last ? uses : last);
}

static bool is_settled(const struct outcome *outcome)
{
    return outcome->answer.code != NVML_SUCCESS || outcome->answer.value || outcome->hangs;
}

/* Forms nest: a sequence may hold a delay, whose value is a counter. */
static void play(json_object *form, struct outcome *outcome)
{
    struct answer *answer = &outcome->answer;
    while (form && !is_settled(outcome)) {
        if (!json_object_is_type(form, json_type_object)) {
            answer->value = form;
            return;
        }
        answer->code = (nvmlReturn_t)json_object_get_int(member(form, "error"));
        answer->growth += json_object_get_double(member(form, "per_second")) * outcome->age;
        answer->field_type = member(form, "type");
        outcome->delay += json_object_get_double(member(form, "delay"));
        outcome->hangs = json_object_get_boolean(member(form, "hang"));
        json_object *sequence = member(form, "sequence");
        form = sequence ? next_in_sequence(form, sequence) : member(form, "value");
    }
}

static double cost_of(const json_object *machine, json_object *owner, const char *key)
{
    json_object *microseconds = closest_member(member(machine, "costs"), key);
    if (!microseconds)
        return 0;
    bool is_later = count_use(owner, key) > 0;
    return json_object_get_double(json_object_array_get_idx(microseconds, is_later)) / 1e6;
}

static json_object *owner_of(json_object *machine, int gpu, int mig)
{
    if (gpu == NONE)
        return machine;
    json_object *answers = json_object_array_get_idx(member(machine, "gpus"), (size_t)gpu);
    if (mig == NONE)
        return answers;
    char key[KEY_SIZE];
    snprintf(key, sizeof key, "mig/%d", mig);
    return member(answers, key);
}

static nvmlReturn_t refusal(const json_object *machine, const struct call *call)
{
    if (json_object_get_boolean(member(machine, "stub"))) {
        puts("WARNING: this is a stub of the driver's library, meant only for linking.");
        return NVML_ERROR_DRIVER_NOT_LOADED;
    }
    return call->needs_init && init_count == 0 ? NVML_ERROR_UNINITIALIZED : NVML_SUCCESS;
}

static struct outcome decide(json_object *machine, const struct call *call)
{
    struct outcome outcome = {
        .answer.code = refusal(machine, call),
        .age = seconds_now() - json_object_get_double(member(machine, "installed_at")),
    };
    json_object *owner = owner_of(machine, call->gpu, call->mig);
    if (!owner && !is_settled(&outcome))
        outcome.answer.code = NVML_ERROR_INVALID_ARGUMENT;
    if (is_settled(&outcome))
        return outcome;

    outcome.delay = cost_of(machine, owner, call->key);
    if (call->function && strcmp(call->key, "Handle") != 0)
        play(member(owner_of(machine, call->gpu, NONE), "*"), &outcome);
    if (call->function)
        play(member(owner, call->function), &outcome);
    json_object *form = closest_member(owner, call->key);
    if (!form && !is_settled(&outcome))
        outcome.answer.code = NVML_ERROR_NOT_SUPPORTED;
    play(form, &outcome);
    return outcome;
}

/* Waits with the lock released. A hang ends if a new description no longer asks for it. */
static struct answer answer_call(const struct call *call)
{
    for (bool is_first_try = true;; is_first_try = false) {
        json_object *machine = description_lock();
        bool logs = is_first_try && json_object_get_boolean(member(machine, "log_calls"));
        struct outcome outcome = decide(machine, call);
        description_unlock();
        if (logs)
            description_log(call->gpu, call->mig, call->key);
        pass_time(outcome.delay);
        if (!outcome.hangs)
            return outcome.answer;
        description_await_change(machine);
    }
}

struct answer ask(const char *function, nvmlDevice_t device, const char *key_format, ...)
{
    char key[KEY_SIZE];
    va_list arguments;
    va_start(arguments, key_format);
    vsnprintf(key, sizeof key, key_format, arguments); /* NOLINT(clang-analyzer-valist.*) */
    va_end(arguments);
    int mig = (int)(position_of(device) % HANDLES_PER_GPU) - 1;
    return answer_call(&(struct call){function, key, gpu_of(device), mig, true});
}

struct answer ask_machine(const char *function, const char *key, bool needs_init)
{
    return answer_call(&(struct call){function, key, NONE, NONE, needs_init});
}

size_t length_of(struct answer answer)
{
    if (json_object_is_type(answer.value, json_type_array))
        return json_object_array_length(answer.value);
    return answer.value != NULL;
}

struct answer item_at(struct answer answer, size_t position)
{
    if (json_object_is_type(answer.value, json_type_array))
        answer.value = json_object_array_get_idx(answer.value, position);
    else if (position > 0)
        answer.value = NULL;
    return answer;
}

uint64_t number_at(struct answer answer, size_t position)
{
    json_object *item = item_at(answer, position).value;
    /* json-c clamps to the type that is asked for, and we need both ends of the range. */
    int64_t as_signed = json_object_get_int64(item);
    uint64_t bits = as_signed < 0 ? (uint64_t)as_signed : json_object_get_uint64(item);
    return bits + (uint64_t)(int64_t)answer.growth;
}

const char *text_at(struct answer answer, size_t position)
{
    json_object *item = item_at(answer, position).value;
    return json_object_is_type(item, json_type_string) ? json_object_get_string(item) : "";
}

nvmlReturn_t copy_text(struct answer answer, char *text, unsigned size)
{
    if (answer.code != NVML_SUCCESS)
        return answer.code;
    size_t needed = strlen(text_at(answer, 0)) + 1;
    if (needed > size)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    memcpy(text, text_at(answer, 0), needed);
    return NVML_SUCCESS;
}
