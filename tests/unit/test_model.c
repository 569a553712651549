/* The field table, text and snapshots, with no driver. */
#include <stdlib.h>
#include <string.h>

#include "model/snapshot.h"
#include "model/text.h"
#include "unit.h"

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 11;
}

static void each_field_is_found_and_lies_in_its_scope(void **state)
{
    (void)state;
    for (enum field_id id = 0; id < FIELD_COUNT; id++) {
        const gpuvet_field *field = gpuvet_field_at(id);
        assert_ptr_equal(gpuvet_field_find(field->name), field);
        if (field->alias)
            assert_ptr_equal(gpuvet_field_find(field->alias), field);
        assert_in_range(id, scope_table[field->scope].first, scope_table[field->scope].end - 1);
        assert_non_null(gpuvet_type_name(field->type));
        assert_non_null(gpuvet_unit_name(field->unit));
        if (field->flags & GPUVET_FIELD_IDENTIFIER)
            assert_int_equal(field->type, GPUVET_TYPE_TEXT);
    }
    assert_null(gpuvet_field_at(FIELD_COUNT));
}

static void bus_ids_keep_their_whole_domain(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"00000000:8A:00.0", "0000:8a:00.0"},
        {"03f8cfdd:00:00.0", "3f8cfdd:00:00.0"},
        {"10000:01:1f.7", "10000:01:1f.7"},
        {"3b:00", "0000:3b:00.0"},
        {"FFFFFFFF:FF:FF.0", NULL},
        {"100000000:00:00.0", NULL},
        {"0:0:0.8", NULL},
        {"0x1:00.0", NULL},
        {"1:2:3.0 ", NULL},
        {"", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bus_address address;
        char text[BUS_ID_SIZE];
        assert_int_equal(bus_id_parse(cases[i][0], &address), cases[i][1] != NULL);
        if (cases[i][1])
            assert_string_equal(bus_id_format(address, text), cases[i][1]);
    }
}

static void cleaning_keeps_good_text_and_nothing_else(void **state)
{
    (void)state;
    char text[] = "é训🙂|\xc0\xaf|\xed\xa0\x80|\xf4\x90\x80\x80|\x7f\t|\xe8\xae";
    gpuvet_text_clean(text);
    assert_string_equal(text, "é训🙂|??|???|????|??|??");
}

static void getters_check_the_type_and_look_upward(void **state)
{
    (void)state;
    gpuvet_snapshot *snapshot;
    assert_ok(gpuvet_snapshot_new(&snapshot));
    assert_ok(gpuvet_snapshot_demo(snapshot, NULL));
    const gpuvet_part *gpu = gpuvet_part_child(gpuvet_snapshot_node(snapshot), GPUVET_SCOPE_GPU, 3);
    const gpuvet_part *link = gpuvet_part_child(gpu, GPUVET_SCOPE_NVLINK, 17);
    uint64_t number = 99;
    assert_int_equal(gpuvet_get_uint(link, gpuvet_field_find("name"), &number), GPUVET_WRONG_FIELD);
    assert_int_equal(gpuvet_get_uint(gpu, gpuvet_field_find("nvlink.link"), &number),
                     GPUVET_WRONG_FIELD);
    assert_int_equal(gpuvet_get_uint(gpu, gpuvet_field_find("nothing"), &number),
                     GPUVET_WRONG_FIELD);
    assert_int_equal(gpuvet_get_uint(gpu, gpuvet_field_find("fan.speed"), &number),
                     GPUVET_UNSUPPORTED);
    assert_int_equal(number, 99);
    assert_int_equal(gpuvet_get_uint(link, gpuvet_field_find("index"), &number), GPUVET_PRESENT);
    assert_int_equal(number, 3);

    assert_null(gpuvet_part_child(gpu, GPUVET_SCOPE_NVLINK, 18));
    assert_string_equal(gpuvet_last_error(), "GPU 3 has no NVLink 18; it has 0 to 17");
    assert_int_equal(gpuvet_snapshot_load(snapshot, "{", 1), GPUVET_ERROR_INPUT);
    assert_int_equal(gpuvet_part_count(gpuvet_snapshot_node(snapshot), GPUVET_SCOPE_GPU), 8);
    gpuvet_snapshot_free(snapshot);
}

static void set_at_random(gpuvet_part *part, enum field_id id, uint64_t *seed)
{
    uint64_t random = next_random(seed);
    char text[sizeof random + 1] = "";
    memcpy(text, seed, sizeof *seed);
    if (random % 4 == 0)
        part_set_reason(part, id, 1 + (random >> 8) % GPUVET_NOT_APPLICABLE, (random >> 16) % 5);
    else if (field_table[id].type == GPUVET_TYPE_TEXT)
        part_set_text(part, id, text);
    else if (field_table[id].type == GPUVET_TYPE_REAL)
        part_set_real(part, id, (double)(random % 1000000000) / 1000);
    else
        part_set_uint(part, id, *seed >> random % 64);
}

static void fill_at_random(gpuvet_part *part, uint64_t *seed)
{
    for (enum field_id id = part->first + 1; id < scope_table[part->scope].end; id++)
        set_at_random(part, id, seed);
    if (part->scope == GPUVET_SCOPE_HOP) /* A loop would be refused. */
        part_set_reason(part, F_HOP_PARENT, GPUVET_NOT_APPLICABLE, 0);
    for (gpuvet_scope scope = GPUVET_SCOPE_GPU; scope < (gpuvet_scope)SCOPE_COUNT; scope++) {
        size_t count = scope_table[scope].parent == part->scope ? next_random(seed) % 4 : 0;
        for (size_t i = 0; i < count; i++) {
            gpuvet_part *child = part_add(part, scope);
            char key[] = {(char)('0' + i), '\0'};
            part_set_parsed(child, child->first, key);
            fill_at_random(child, seed);
        }
    }
}

static void assert_same_tree(const gpuvet_part *a, const gpuvet_part *b)
{
    for (enum field_id id = a->first; id < scope_table[a->scope].end; id++) {
        assert_int_equal(part_reason(a, id), part_reason(b, id));
        if (part_has(a, id) && field_table[id].type == GPUVET_TYPE_TEXT)
            assert_string_equal(part_text(a, id), part_text(b, id));
        else if (part_has(a, id))
            assert_int_equal(part_value(a, id)->uint, part_value(b, id)->uint);
        else if (part_value(a, id)->collected)
            assert_int_equal(part_value(a, id)->driver_code, part_value(b, id)->driver_code);
    }
    for (gpuvet_scope scope = 0; scope < (gpuvet_scope)SCOPE_COUNT; scope++) {
        assert_int_equal(part_count(a, scope), part_count(b, scope));
        for (size_t i = 0; i < part_count(a, scope); i++)
            assert_same_tree(part_child(a, scope, i), part_child(b, scope, i));
    }
}

static void random_snapshots_survive_saving(void **state)
{
    (void)state;
    for (uint64_t round = 1; round <= 100; round++) {
        uint64_t seed = round;
        gpuvet_snapshot *made;
        gpuvet_snapshot *loaded;
        char *json;
        assert_ok(gpuvet_snapshot_new(&made));
        assert_ok(gpuvet_snapshot_new(&loaded));
        fill_at_random(made->node, &seed);
        assert_ok(gpuvet_snapshot_save(made, GPUVET_SAVE_SECRETS, &json));
        assert_ok(gpuvet_snapshot_load(loaded, json, strlen(json)));
        assert_same_tree(made->node, loaded->node);
        assert_int_equal(gpuvet_snapshot_load(loaded, json, next_random(&seed) % strlen(json)),
                         GPUVET_ERROR_INPUT);
        gpuvet_text_free(json);
        gpuvet_snapshot_free(made);
        gpuvet_snapshot_free(loaded);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_field_is_found_and_lies_in_its_scope),
        cmocka_unit_test(bus_ids_keep_their_whole_domain),
        cmocka_unit_test(cleaning_keeps_good_text_and_nothing_else),
        cmocka_unit_test(getters_check_the_type_and_look_upward),
        cmocka_unit_test(random_snapshots_survive_saving),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
