/* A request as a line of text, for another process. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/draft.h"
#include "model/error.h"
#include "model/text.h"
#include "read/request.h"

/* As "name,memory.used,checks;0,3". */
gpuvet_status gpuvet_request_encode(const gpuvet_request *request, char **text)
{
    struct draft draft;
    FILE *stream = draft_open(&draft);
    if (!stream)
        return draft_close(&draft, text);
    for (size_t i = 0; i < request->field_count; i++)
        fprintf(stream, "%s,", field_table[request->order[i]].name);
    fputs(request->plan.for_checks ? "checks;" : ";", stream);
    for (size_t i = 0; i < request->gpu_count; i++)
        fprintf(stream, "%u,", request->gpus[i]);
    return draft_close(&draft, text);
}

static gpuvet_status decode_gpus(gpuvet_request *request, char *list)
{
    enum { MAX_GPUS = 256 };
    unsigned indexes[MAX_GPUS];
    size_t count = 0;
    for (const char *word; (word = strsep(&list, ",")) && *word;) {
        uint64_t index;
        if (count == MAX_GPUS || !text_to_uint(word, &index) || index > UINT16_MAX)
            return fail(GPUVET_ERROR_INPUT, "a request names at most %d GPUs, by index", MAX_GPUS);
        indexes[count++] = (unsigned)index;
    }
    return gpuvet_request_set_gpus(request, indexes, count);
}

gpuvet_status gpuvet_request_decode(const char *text, gpuvet_request **request)
{
    *request = NULL;
    char *fields = strdup(text);
    char *gpus = fields;
    gpuvet_status status = fields ? gpuvet_request_new(request) : fail_no_memory();
    if (status == GPUVET_OK)
        status = gpuvet_request_add(*request, strsep(&gpus, ";"));
    if (status == GPUVET_OK)
        status = decode_gpus(*request, gpus);
    free(fields);
    if (status != GPUVET_OK) {
        gpuvet_request_free(*request);
        *request = NULL;
    }
    return status;
}
