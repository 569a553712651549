#include "model/ranges.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool take_number(const char **text, uint64_t *number)
{
    size_t digits = strspn(*text, "0123456789");
    *number = strtoull(*text, NULL, 10);
    *text += digits;
    return digits > 0 && digits < 10;
}

bool ranges_next(const char **list, uint64_t *first, uint64_t *last)
{
    if (!take_number(list, first))
        return false;
    *last = *first;
    if (**list == '-') {
        ++*list;
        if (!take_number(list, last))
            return false;
    }
    *list += **list == ',';
    return true;
}

bool ranges_contain(const char *list, uint64_t number)
{
    for (uint64_t first, last; ranges_next(&list, &first, &last);) {
        if (first <= number && number <= last)
            return true;
    }
    return false;
}

static void print_range(FILE *list, size_t first, size_t end)
{
    fprintf(list, "%s%zu", ftell(list) ? "," : "", first);
    if (end > first + 1)
        fprintf(list, "-%zu", end - 1);
}

char *ranges_from_mask(const char *mask)
{
    char *text = NULL;
    size_t size;
    FILE *list =
        mask[strspn(mask, "0123456789abcdefABCDEF,")] ? NULL : open_memstream(&text, &size);
    if (!list)
        return NULL;
    size_t bit = 0;
    size_t run = 0; /* Set bits just below `bit`. */
    for (size_t at = strlen(mask); at-- > 0;) {
        unsigned digit =
            mask[at] <= '9' ? (unsigned)mask[at] - '0' : ((unsigned)mask[at] | 0x20) - 'a' + 10;
        for (unsigned i = 0; i < 4 && mask[at] != ','; i++, bit++) {
            if (run && !(digit >> i & 1))
                print_range(list, bit - run, bit);
            run = digit >> i & 1 ? run + 1 : 0;
        }
    }
    if (run)
        print_range(list, bit - run, bit);
    fclose(list);
    return text;
}

bool ranges_to_mask(const char *list, char *mask, size_t size)
{
    uint64_t end = 0;
    const char *rest = list;
    for (uint64_t first, last; ranges_next(&rest, &first, &last);)
        end = last >= end ? last + 1 : end;
    size_t words = (end + 31) / 32;
    if (words == 0 || words * sizeof "ffffffff" > size)
        return false;
    while (words--) {
        uint32_t word = 0;
        for (unsigned bit = 0; bit < 32; bit++)
            word |= (uint32_t)ranges_contain(list, words * 32 + bit) << bit;
        mask += snprintf(mask, sizeof "ffffffff,", words ? "%08" PRIx32 "," : "%08" PRIx32, word);
    }
    return true;
}
