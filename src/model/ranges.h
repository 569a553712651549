/* Sets of numbers as Linux writes them: lists such as "0-3,8", and masks such as "00,0000010f". */
#ifndef GPUVET_MODEL_RANGES_H
#define GPUVET_MODEL_RANGES_H

#include "gpuvet.h"

/* Linux can have 8,192. A file that names a higher one is damaged. */
enum { MAX_CPUS = 65536 };

/* Takes the next range off a list. False at its end, or at anything that is no range. */
bool ranges_next(const char **list, uint64_t *first, uint64_t *last);

bool ranges_contain(const char *list, uint64_t number);

bool ranges_overlap(const char *list, const char *other);

/* One more than the highest number in a list, or in lists with spaces between them; 0 for none. */
uint64_t ranges_end(const char *lists);

/* Sets the flags of the list's numbers below `count`, and leaves the others. */
void ranges_mark(const char *list, bool *flags, size_t count);

/* For the caller to free. NULL when out of memory. */
char *ranges_from_flags(const bool *flags, size_t count);

/* The caller frees `list`, which is NULL if it is no mask. False when out of memory. */
bool ranges_from_mask(const char *mask, char **list);

/* False if the list is empty or the mask does not fit. */
bool ranges_to_mask(const char *list, char *mask, size_t size);

#endif
