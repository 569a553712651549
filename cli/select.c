/* From a --gpu list to indexes. */
#include <stdlib.h>
#include <string.h>

#include "source.h"

#define IDENTITY_FIELDS "name,uuid,serial,pci.bus_id,mig.uuid,mig.mode.current"

static bool is_index(const char *selector)
{
    size_t digits = strspn(selector, "0123456789");
    return digits > 0 && digits <= 4 && (!selector[digits] || selector[digits] == ',');
}

/* nvidia-smi takes no abbreviations. */
static bool smi_would_match(const char *selector, const gpuvet_part *gpu)
{
    return is_index(selector) || strchr(selector, ':') ||
           strcmp(selector, text_or(gpu, "uuid", "")) == 0 ||
           strcmp(selector, text_or(gpu, "serial", "")) == 0;
}

gpuvet_status select_gpus(const struct source *source, unsigned **indexes, size_t *count)
{
    const char *given = source->options->text[OPTION_GPU];
    char *list = must(strdup(given));
    *indexes = must(calloc(strlen(list) + 1, sizeof **indexes));
    *count = 0;
    gpuvet_status status = GPUVET_OK;
    const gpuvet_part *gpu;
    char *rest;
    for (char *selector = strtok_r(list, ", ", &rest); selector && status == GPUVET_OK;
         selector = strtok_r(NULL, ", ", &rest)) {
        status = gpuvet_snapshot_find_gpu(source->snapshot, selector, &gpu);
        if (status == GPUVET_OK && (!source->like_smi || smi_would_match(selector, gpu)))
            (*indexes)[(*count)++] = (unsigned)uint_or(gpu, "index", 0);
        if (source->like_smi && !strcasestr(selector, "cuda:"))
            status = GPUVET_OK;
    }
    free(list);
    /* No GPU has an empty name, so this gets the library's words for "no such GPU". */
    return status == GPUVET_OK && *count == 0 ? gpuvet_snapshot_find_gpu(source->snapshot, "", &gpu)
                                              : status;
}

/* Plain indexes need no look at the other GPUs, which may be slow to open, or hung. */
static bool select_by_index(struct source *source)
{
    const char *list = source->options->text[OPTION_GPU];
    unsigned *indexes = must(calloc(strlen(list) + 1, sizeof *indexes));
    size_t count = 0;
    while (is_index(list)) {
        char *end;
        indexes[count++] = (unsigned)strtoul(list, &end, 10);
        list = end + (*end == ',');
    }
    bool selected = !*list && gpuvet_request_set_gpus(source->request, indexes, count) == GPUVET_OK;
    free(indexes);
    return selected;
}

static gpuvet_status select_by_reading(struct source *source, read_function *read,
                                       const char *fields)
{
    struct source survey;
    unsigned *indexes = NULL;
    size_t count = 0;
    gpuvet_status status = GPUVET_ERROR_NO_MEMORY;
    if (source_open(&survey, source->options, fields) == EXIT_DONE)
        status = read(source->context, survey.request, source->snapshot);
    if (status == GPUVET_OK)
        status = select_gpus(source, &indexes, &count);
    if (status == GPUVET_OK)
        status = gpuvet_request_set_gpus(source->request, indexes, count);
    free(indexes);
    source_close(&survey);
    return status;
}

gpuvet_status select_and_read(struct source *source, read_function *read)
{
    if (!source->options->text[OPTION_GPU])
        return read(source->context, source->request, source->snapshot);
    gpuvet_status status;
    if (select_by_index(source)) {
        status = read(source->context, source->request, source->snapshot);
        if (status != GPUVET_ERROR_NOT_FOUND || !source->like_smi)
            return status;
    }
    status = select_by_reading(source, read, IDENTITY_FIELDS);
    if (status == GPUVET_ERROR_UNCERTAIN && strcasestr(source->options->text[OPTION_GPU], "cuda:"))
        status = select_by_reading(source, read, IDENTITY_FIELDS ",cuda.ordinal");
    return status == GPUVET_OK ? read(source->context, source->request, source->snapshot) : status;
}
