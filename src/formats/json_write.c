/* Saving a snapshot as JSON. docs/snapshots.md describes the format. */
#include <errno.h>
#include <json.h>
#include <stdlib.h>
#include <string.h>

#include "formats/formats.h"
#include "model/error.h"
#include "model/snapshot.h"

struct writer {
    unsigned flags;
    bool out_of_memory;
};

/* Takes over `value`, and returns it if it went in. `key` must outlive the object. */
static json_object *put(struct writer *writer, json_object *object, const char *key,
                        json_object *value)
{
    const unsigned constant_new_key = JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT;
    if (object && value && json_object_object_add_ex(object, key, value, constant_new_key) == 0)
        return value;
    json_object_put(value);
    writer->out_of_memory = true;
    return NULL;
}

/* Fifteen digits hold every reading, and keep 70.22 from coming out as 70.219999999999999. */
static json_object *real_to_json(double real)
{
    static char format[] = "%.15g";
    json_object *json = json_object_new_double(real);
    if (json)
        json_object_set_serializer(json, json_object_double_to_json_string, format, NULL);
    return json;
}

static json_object *value_to_json(const gpuvet_field *field, const struct value *value)
{
    if (field->type == GPUVET_TYPE_TEXT)
        return json_object_new_string(value->text);
    if (field->type == GPUVET_TYPE_REAL)
        return real_to_json(value->real);
    if (field->type == GPUVET_TYPE_INT)
        return json_object_new_int64(value->sint);
    if (field->type == GPUVET_TYPE_BOOL && value->uint <= 1)
        return json_object_new_boolean(value->uint == 1);
    const char *name = gpuvet_field_choice_name(field, value->uint);
    return name ? json_object_new_string(name) : json_object_new_uint64(value->uint);
}

static void write_reasons(struct writer *writer, const gpuvet_part *part, json_object *object)
{
    json_object *errors = NULL;
    json_object *codes = NULL;
    for (enum field_id id = part->first; id < scope_table[part->scope].end; id++) {
        gpuvet_reason reason = part_reason(part, id);
        if (reason == GPUVET_PRESENT || reason == GPUVET_NOT_COLLECTED)
            continue;
        if (!errors)
            errors = put(writer, object, "errors", json_object_new_object());
        put(writer, errors, field_table[id].name,
            json_object_new_string(gpuvet_reason_name(reason)));

        unsigned code = part_value(part, id)->driver_code;
        if (code == usual_driver_code(reason))
            continue;
        if (!codes)
            codes = put(writer, object, "driver_codes", json_object_new_object());
        put(writer, codes, field_table[id].name, json_object_new_int64(code));
    }
}

static json_object *part_to_json(struct writer *writer, const gpuvet_part *part)
{
    json_object *object = json_object_new_object();
    unsigned withheld = writer->flags & GPUVET_SAVE_SECRETS ? 0 : GPUVET_FIELD_SECRET;
    for (enum field_id id = part->first; id < scope_table[part->scope].end; id++) {
        const gpuvet_field *field = &field_table[id];
        if (part_has(part, id) && !(field->flags & withheld))
            put(writer, object, field->name, value_to_json(field, part_value(part, id)));
    }
    write_reasons(writer, part, object);

    for (gpuvet_scope scope = 0; scope < (gpuvet_scope)SCOPE_COUNT; scope++) {
        size_t count = part_count(part, scope);
        json_object *array =
            count ? put(writer, object, scope_table[scope].plural, json_object_new_array()) : NULL;
        for (size_t i = 0; array && i < count; i++) {
            json_object *child = part_to_json(writer, part_child(part, scope, i));
            if (!child || json_object_array_add(array, child) != 0) {
                json_object_put(child);
                writer->out_of_memory = true;
            }
        }
    }
    return object;
}

gpuvet_status gpuvet_snapshot_save(const gpuvet_snapshot *snapshot, unsigned flags, char **json)
{
    struct writer writer = {.flags = flags};
    json_object *file = json_object_new_object();
    put(&writer, file, "format", json_object_new_string(SNAPSHOT_FORMAT));
    put(&writer, file, "version", json_object_new_int(SNAPSHOT_VERSION));
    put(&writer, file, "gpuvet", json_object_new_string(GPUVET_VERSION));
    put(&writer, file, "node", part_to_json(&writer, snapshot->node));

    int style = JSON_C_TO_STRING_NOSLASHESCAPE;
    if (flags & GPUVET_SAVE_INDENTED)
        style |= JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED;
    errno = 0; /* json-c leaves out what it had no memory for, and goes on. */
    const char *text = writer.out_of_memory ? NULL : json_object_to_json_string_ext(file, style);
    *json = text && errno != ENOMEM ? strdup(text) : NULL;
    json_object_put(file);
    return *json ? GPUVET_OK : fail_no_memory();
}
