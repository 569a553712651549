/* From a field's name and unit to a metric's, by Prometheus's conventions. */
#include <ctype.h>
#include <string.h>

#include "serve/metrics.h"

static const struct {
    const char *suffix;
    double scale;
} units[] = {
    [GPUVET_UNIT_NONE] = {"", 1},
    [GPUVET_UNIT_BITS] = {"", 1},
    [GPUVET_UNIT_BYTES] = {"_bytes", 1},
    [GPUVET_UNIT_BYTES_PER_SECOND] = {"_bytes_per_second", 1},
    [GPUVET_UNIT_PERCENT] = {"_ratio", 0.01},
    [GPUVET_UNIT_CELSIUS] = {"_celsius", 1},
    [GPUVET_UNIT_WATTS] = {"_watts", 1},
    [GPUVET_UNIT_JOULES] = {"_joules", 1},
    [GPUVET_UNIT_MEGAHERTZ] = {"_hertz", 1e6},
    [GPUVET_UNIT_MICROSECONDS] = {"_seconds", 1e-6},
    [GPUVET_UNIT_SECONDS] = {"_seconds", 1},
    [GPUVET_UNIT_UNIX_TIME] = {"_seconds", 1},
};

double metric_scale(const gpuvet_field *field)
{
    return units[gpuvet_field_unit(field)].scale;
}

/* Processes come and go, so they would make series without bound. */
static bool has_series(gpuvet_scope scope)
{
    return scope <= GPUVET_SCOPE_MIG || scope == GPUVET_SCOPE_HOP || scope == GPUVET_SCOPE_PORT ||
           scope == GPUVET_SCOPE_TENANT;
}

static bool drop_ending(char *name, const char *ending)
{
    size_t kept = strlen(name) - strlen(ending);
    bool found = strlen(name) > strlen(ending) && strcmp(name + kept, ending) == 0;
    if (found)
        name[kept] = '\0';
    return found;
}

static void drop_word(char *name, const char *word)
{
    char *found = strstr(name, word);
    if (found)
        memmove(found, found + strlen(word), strlen(found + strlen(word)) + 1);
}

static void append(char name[METRIC_NAME_SIZE], const char *text)
{
    snprintf(name + strlen(name), METRIC_NAME_SIZE - strlen(name), "%s", text);
}

bool metric_name(const gpuvet_field *field, char name[METRIC_NAME_SIZE])
{
    const char *own = gpuvet_field_name(field);
    if (!has_series(gpuvet_field_scope(field)) || field == field_named("driver.problem"))
        return false;
    char *end = stpcpy(name, strcmp(own, "count") == 0 ? "gpuvet_gpu_" : "gpuvet_");
    for (; *own; own++) {
        if (isupper((unsigned char)*own))
            *end++ = '_';
        *end++ = (char)(*own == '.' ? '_' : tolower((unsigned char)*own));
    }
    *end = '\0';

    drop_word(name, "_histogram"); /* A name must not hold that of a type. */
    drop_word(name, "_summary");
    bool is_counter = gpuvet_field_flags(field) & GPUVET_FIELD_COUNTER;
    const char *unit = units[gpuvet_field_unit(field)].suffix;
    /* Endings in _count and _total are kept for histograms and counters. */
    if (drop_ending(name, "_count") && !is_counter)
        append(name, strchr("sh", name[strlen(name) - 1]) ? "es" : "s");
    if (is_counter)
        drop_ending(name, "_total");
    drop_ending(name, unit);
    append(name, unit);
    append(name, is_counter                                     ? "_total"
                 : gpuvet_field_type(field) == GPUVET_TYPE_TEXT ? "_info"
                                                                : "");
    return true;
}
