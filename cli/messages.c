/* Messages on standard error, and small conveniences over the library. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

int complain(int status, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    gpuvet_text_clean(message); /* It may quote an argument or a file's name. */
    fflush(stdout);
    fprintf(stderr, "gpuvet: %s\n", message);
    return status;
}

int exit_status_for(gpuvet_status status)
{
    switch (status) {
    case GPUVET_OK:
        return EXIT_DONE;
    case GPUVET_ERROR_ARGUMENT:
    case GPUVET_ERROR_NOT_FOUND:
    case GPUVET_ERROR_INPUT:
        return EXIT_USAGE;
    case GPUVET_ERROR_UNMET:
        return EXIT_UNFIT;
    default:
        return EXIT_UNKNOWN;
    }
}

int report(gpuvet_status status)
{
    return status == GPUVET_OK ? EXIT_DONE
                               : complain(exit_status_for(status), "%s", gpuvet_last_error());
}

int report_on_file(gpuvet_status status, const char *path)
{
    return status == GPUVET_OK ? EXIT_DONE
                               : complain(EXIT_USAGE, "%s: %s", path, gpuvet_last_error());
}

void *must(void *pointer)
{
    if (!pointer)
        exit(complain(EXIT_UNKNOWN, "out of memory"));
    return pointer;
}

/* Names are string literals, so their addresses make a cache that spares searching the table. */
const gpuvet_field *field_named(const char *name)
{
    static struct {
        const char *name;
        const gpuvet_field *field;
    } cache[251];
    /* Two names that share a slot would push each other out at every call, so there is a second. */
    size_t slot = (uintptr_t)name % COUNT_OF(cache);
    if (cache[slot].name && cache[slot].name != name)
        slot = (uintptr_t)name % (COUNT_OF(cache) - 10);
    if (cache[slot].name != name) {
        cache[slot].name = name;
        cache[slot].field = gpuvet_field_find(name);
    }
    if (!cache[slot].field)
        exit(complain(EXIT_UNKNOWN, "internal error: there is no field '%s'", name));
    return cache[slot].field;
}

bool has_value(const gpuvet_part *part, const char *name)
{
    return gpuvet_get_reason(part, field_named(name)) == GPUVET_PRESENT;
}

uint64_t uint_or(const gpuvet_part *part, const char *name, uint64_t fallback)
{
    gpuvet_get_uint(part, field_named(name), &fallback);
    return fallback;
}

const char *text_or(const gpuvet_part *part, const char *name, const char *fallback)
{
    gpuvet_get_text(part, field_named(name), &fallback);
    return fallback;
}

bool value_is(const gpuvet_part *part, const char *name, const char *choice)
{
    const char *value =
        gpuvet_field_choice_name(field_named(name), uint_or(part, name, UINT64_MAX));
    return value && strcmp(value, choice) == 0;
}

int exit_status_of_verdict(gpuvet_verdict verdict)
{
    return verdict == GPUVET_FAIL      ? EXIT_UNFIT
           : verdict == GPUVET_UNKNOWN ? EXIT_UNKNOWN
                                       : EXIT_DONE;
}

double number_or(const gpuvet_part *part, const char *name, double fallback)
{
    double number;
    return gpuvet_get_real(part, field_named(name), &number) == GPUVET_PRESENT ? number : fallback;
}

bool names_a_cluster(const char *uuid)
{
    return uuid[strspn(uuid, "0-")];
}
