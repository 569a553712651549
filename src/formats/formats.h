/* The files that can fill a snapshot. */
#ifndef GPUVET_FORMATS_FORMATS_H
#define GPUVET_FORMATS_FORMATS_H

#include "model/part.h"

#define SNAPSHOT_FORMAT "gpuvet-snapshot"

/* Raise it only when an older reader would misread the file. Adding fields is no such change. */
enum { SNAPSHOT_VERSION = 1 };

/* The document inside a file, without what a terminal or an editor put around it. */
struct document {
    const char *text;
    size_t size;
    size_t first_line; /* Its line number in the file. */
};

/* The line of the file that holds this byte of the document. */
size_t document_line(const struct document *document, size_t offset);

/* Each fills an empty node. */
gpuvet_status parse_snapshot_json(const struct document *document, gpuvet_part *node);
gpuvet_status parse_xml(const struct document *document, gpuvet_part *node);

/* A snapshot leaves out the NVML code that most often goes with a reason. */
static inline unsigned usual_driver_code(gpuvet_reason reason)
{
    return reason == GPUVET_UNSUPPORTED ? 3 : 0;
}

#endif
