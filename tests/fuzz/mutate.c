/* Mutations that keep a snapshot loadable, while its contents stop making sense. */
#include <string.h>

#include "fuzz.h"
#include "model/snapshot.h"

#define PICK(array, seed) ((array)[(size_t)rand_r(seed) % COUNT_OF(array)])

static const uint64_t numbers[] = {0,   1,    2,     3,      4,          5,         8,
                                   16,  18,   64,    255,    0x030200,   0x060400,  0x068000,
                                   999, 1024, 65536, 0x10de, UINT32_MAX, INT64_MAX, UINT64_MAX - 1};
static const double reals[] = {0, 0.5, -1, 700, 1e-300, 1e10, 9e17, -9e17};
static const char *const texts[] = {
    "",
    " ",
    "0",
    "0-3,8",
    "7-2",
    "0-65535",
    "999999999",
    "0-1 2-3",
    "0000:3b:00.0",
    "ffffffff:ff:1f.7",
    "GPU-",
    "mlx5_0",
    "%s%n",
    "<a b=\"&'\\>]]>",
    "$(id);`id`",
    "=1+1,\"x\"",
    "\xe6\xbc\xa2\xf0\x9f\x94\xa5\xcc\x81",
};

static gpuvet_part *pick_part(gpuvet_part *part, unsigned *seed)
{
    for (unsigned tries = 0; tries < 12; tries++) {
        gpuvet_scope scope = (gpuvet_scope)(rand_r(seed) % SCOPE_COUNT);
        size_t count = part_count(part, scope);
        if (count)
            part = part_child(part, scope, (size_t)rand_r(seed) % count);
    }
    return part;
}

static void change_text(gpuvet_part *part, enum field_id id, unsigned *seed)
{
    char longer[4096] = "";
    const char *piece = PICK(texts, seed);
    size_t length = strlen(piece);
    size_t times = rand_r(seed) % 8 ? 1 : (sizeof longer - 1) / (length + 1);
    for (size_t i = 0; i < times; i++)
        memcpy(longer + i * length, piece, length + 1);
    part_set_text(part, id, longer);
}

static void change_value(gpuvet_part *part, unsigned *seed)
{
    enum field_id id =
        part->first + (unsigned)rand_r(seed) % (scope_table[part->scope].end - part->first);
    size_t siblings = part->parent ? part_count(part->parent, part->scope) : 0;
    unsigned way = (unsigned)rand_r(seed) % 4;
    if (way == 0 && id != part->first)
        part_set_reason(part, id, (gpuvet_reason)(1 + rand_r(seed) % GPUVET_NOT_APPLICABLE), 0);
    else if (way == 1 && siblings)
        part_copy(part, id, part_child(part->parent, part->scope, (size_t)rand_r(seed) % siblings),
                  id);
    else if (field_table[id].type == GPUVET_TYPE_TEXT)
        change_text(part, id, seed);
    else if (field_table[id].type == GPUVET_TYPE_REAL)
        part_set_real(part, id, PICK(reals, seed));
    else
        part_set_uint(part, id, PICK(numbers, seed));
}

static void change_children(gpuvet_part *part, unsigned *seed)
{
    gpuvet_scope scope = (gpuvet_scope)(1 + rand_r(seed) % (SCOPE_COUNT - 1));
    if (scope_table[scope].parent != part->scope)
        return;
    if (rand_r(seed) % 2)
        part_add_numbered(part, scope);
    else
        part_resize(part, scope, (size_t)rand_r(seed) % (part_count(part, scope) + 1));
}

size_t mutate_snapshot(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    gpuvet_snapshot *snapshot;
    char *json = NULL;
    require(gpuvet_snapshot_new(&snapshot) == GPUVET_OK);
    if (gpuvet_snapshot_load(snapshot, (const char *)data, size) == GPUVET_OK) {
        for (int changes = 1 << rand_r(&seed) % 8; changes > 0; changes--) {
            gpuvet_part *part = pick_part(snapshot->node, &seed);
            part = part->parent && rand_r(&seed) % 3 == 0 ? part->parent : part;
            (rand_r(&seed) % 8 ? change_value : change_children)(part, &seed);
        }
        gpuvet_snapshot_save(snapshot, 0, &json);
    }
    size = json && strlen(json) < room ? strlen(json) + 1 : 0;
    if (size) {
        memcpy(data, json, size);
        data[size - 1] = (uint8_t)rand_r(&seed); /* It selects the command. */
    }
    gpuvet_text_free(json);
    gpuvet_snapshot_free(snapshot);
    return size;
}
