/* Finding the document in a file as people save it, and choosing its reader. */
#include <string.h>

#include "formats/formats.h"
#include "model/error.h"
#include "model/snapshot.h"

#define REMEDY "'gpuvet snapshot FILE' makes one"

size_t document_line(const struct document *document, size_t offset)
{
    size_t line = document->first_line;
    for (size_t i = 0; i < offset && i < document->size; i++)
        line += document->text[i] == '\n';
    return line;
}

static bool begins_with(const struct document *document, const char *bytes)
{
    return document->size >= strlen(bytes) && memcmp(document->text, bytes, strlen(bytes)) == 0;
}

static void skip(struct document *document, size_t count)
{
    document->first_line = document_line(document, count);
    document->text += count;
    document->size -= count;
}

/* Skips a byte order mark, blank lines and a shell's prompt and messages. */
static void skip_to_document(struct document *document)
{
    if (begins_with(document, "\xef\xbb\xbf"))
        skip(document, 3);
    while (document->size && *document->text != '{' && *document->text != '<') {
        const char *line_end = memchr(document->text, '\n', document->size);
        if (*document->text && strchr(" \t\r\n", *document->text))
            skip(document, 1);
        else
            skip(document, line_end ? (size_t)(line_end - document->text) : document->size);
    }
}

static gpuvet_status parse(struct document *document, gpuvet_part *node)
{
    if (document->size > GPUVET_MAX_INPUT_SIZE)
        return fail(GPUVET_ERROR_INPUT, "it is larger than the limit of %d MiB",
                    GPUVET_MAX_INPUT_SIZE >> 20);
    if (document->size == 0)
        return fail(GPUVET_ERROR_INPUT, "it is empty, not a snapshot; " REMEDY);
    if (begins_with(document, "\x1f\x8b"))
        return fail(GPUVET_ERROR_INPUT, "it is compressed; unpack it with gunzip");
    bool utf16 = begins_with(document, "\xff\xfe") || begins_with(document, "\xfe\xff");
    if (utf16 && memchr(document->text, '{', document->size < 4 ? document->size : 4))
        return fail(GPUVET_ERROR_INPUT, "it is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'");
    if (utf16) /* expat reads that itself. */
        return parse_xml(document, node);
    skip_to_document(document);
    if (document->size == 0)
        return fail(GPUVET_ERROR_INPUT,
                    "it is not a gpuvet snapshot or NCCL topology XML; " REMEDY);
    return *document->text == '<' ? parse_xml(document, node) : parse_snapshot_json(document, node);
}

gpuvet_status gpuvet_snapshot_load(gpuvet_snapshot *snapshot, const char *data, size_t size)
{
    struct document document = {data, size, 1};
    gpuvet_part *node = part_new(GPUVET_SCOPE_NODE);
    gpuvet_status status = node ? parse(&document, node) : GPUVET_OK;
    if (status == GPUVET_OK)
        return snapshot_adopt(snapshot, node);
    part_free(node);
    return status;
}
