/* Finding the driver's events in the lines of a kernel log. */
#ifndef GPUVET_HOST_LOG_LINES_H
#define GPUVET_HOST_LOG_LINES_H

#include <string.h>

#include "host/xids.h"

enum { BUFFER_SIZE = 96 * 1024, PADDING = 64, MAX_LINE = 8192 };

struct log_reader {
    struct tally tally;
    /* The GPU that a probe's message of several lines began with, and how many lines may follow. */
    struct sighting probed;
    unsigned probe_lines_left;
    bool may_be_empty; /* The kernel's own buffer; an empty file is a command that failed. */
    char buffer[BUFFER_SIZE + PADDING];
};

/* Reads the buffer's whole lines, and returns the length of the rest, now moved to the front. */
size_t log_read_lines(struct log_reader *reader, size_t length);

/* Steps over `words` if the text starts with them. */
static inline bool take(const char **text, const char *words)
{
    bool found = memcmp(*text, words, strlen(words)) == 0;
    *text += found ? strlen(words) : 0;
    return found;
}

#endif
