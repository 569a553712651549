/* A JSON array of one object for each row. A missing value is null, with its reason in "errors". */
#include <json.h>
#include <stdio.h>

#include "render/render.h"

static json_object *cell_to_json(struct cell *cell)
{
    if (cell->type == GPUVET_TYPE_BOOL && cell->text)
        return json_object_new_boolean(cell->uint != 0);
    if (cell->text)
        return json_object_new_string(cell->text);
    if (cell->type == GPUVET_TYPE_REAL)
        return json_object_new_double_s(cell->real, cell_for_programs(cell));
    if (cell->type == GPUVET_TYPE_INT)
        return json_object_new_int64(cell->sint);
    return json_object_new_uint64(cell->uint);
}

static void put(json_object *object, const char *key, json_object *value)
{
    if (json_object_object_add_ex(object, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT) != 0)
        must(NULL);
}

static json_object *row_to_json(const struct table *table, size_t row)
{
    json_object *object = must(json_object_new_object());
    json_object *errors = NULL;
    for (size_t i = 0; i < table->column_count; i++) {
        const char *key = table->columns[i].key;
        if (!key)
            continue;
        struct cell cell;
        cell_fetch(table, row, i, &cell);
        put(object, key, cell.reason == GPUVET_PRESENT ? must(cell_to_json(&cell)) : NULL);
        if (cell.reason == GPUVET_PRESENT)
            continue;
        errors = errors ? errors : must(json_object_new_object());
        put(errors, key, must(json_object_new_string(gpuvet_reason_name(cell.reason))));
    }
    if (table->simulated)
        put(object, "simulated", must(json_object_new_boolean(true)));
    put(object, "errors", errors ? errors : must(json_object_new_object()));
    return object;
}

void render_json(const struct table *table)
{
    const char *between = table->one_line || table->row_count == 0 ? "" : "\n";
    putchar('[');
    for (size_t row = 0; row < table->row_count; row++) {
        json_object *object = row_to_json(table, row);
        const char *text = json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);
        printf("%s%s%s", row ? "," : "", between, (const char *)must((void *)text));
        json_object_put(object);
    }
    printf("%s]\n", between);
}
