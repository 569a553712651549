#include "model/draft.h"

#include <stdlib.h>
#include <string.h>

#include "model/error.h"

static ssize_t append(void *cookie, const char *bytes, size_t size)
{
    struct draft *draft = cookie;
    if (draft->size + size >= draft->room) {
        size_t room = (draft->size + size) * 3 / 2 + 1;
        char *larger = realloc(draft->text, room);
        if (!larger)
            return 0;
        draft->text = larger;
        draft->room = room;
    }
    memcpy(draft->text + draft->size, bytes, size);
    draft->size += size;
    draft->text[draft->size] = '\0';
    return (ssize_t)size;
}

FILE *draft_open(struct draft *draft)
{
    *draft = (struct draft){.text = calloc(1, 1), .room = 1};
    if (draft->text)
        draft->out = fopencookie(draft, "w", (cookie_io_functions_t){.write = append});
    return draft->out;
}

gpuvet_status draft_close(struct draft *draft, char **text)
{
    bool is_whole = draft->out && !ferror(draft->out) && !draft->has_failed;
    is_whole &= draft->out && fclose(draft->out) == 0;
    if (!is_whole)
        free(draft->text);
    *text = is_whole ? draft->text : NULL;
    return is_whole ? GPUVET_OK : fail_no_memory();
}
