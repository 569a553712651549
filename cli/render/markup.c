#include <string.h>

#include "render/render.h"

void write_markup_text(FILE *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (strchr("<>&\"'", text[i]))
            fprintf(out, "&#%d;", text[i]);
        else
            putc(text[i], out);
    }
}
