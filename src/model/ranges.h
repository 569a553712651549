/* Sets of numbers as Linux writes them: lists such as "0-3,8", and masks such as "00,0000010f". */
#ifndef GPUVET_MODEL_RANGES_H
#define GPUVET_MODEL_RANGES_H

#include "gpuvet.h"

/* Takes the next range off a list. False at its end, or at anything that is no range. */
bool ranges_next(const char **list, uint64_t *first, uint64_t *last);

bool ranges_contain(const char *list, uint64_t number);

/* For the caller to free. NULL if it is no mask, or when out of memory. */
char *ranges_from_mask(const char *mask);

/* False if the list is empty or the mask does not fit. */
bool ranges_to_mask(const char *list, char *mask, size_t size);

#endif
