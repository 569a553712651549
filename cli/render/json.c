/*
 * A JSON array of one object for each row. A missing value is null, with its reason in "errors".
 * Rows are written as they come: building objects first would take longer than all the rest of
 * a short command.
 */
#include <stdio.h>

#include "render/render.h"

void print_json_string(const char *text)
{
    putchar_unlocked('"');
    for (; *text; text++) {
        if (*text == '"' || *text == '\\' || (unsigned char)*text < ' ')
            printf((unsigned char)*text < ' ' ? "\\u%04x" : "\\%c", *text);
        else
            putchar_unlocked(*text);
    }
    putchar_unlocked('"');
}

static void print_key(const char *key, bool first)
{
    if (!first)
        putchar_unlocked(',');
    print_json_string(key);
    putchar_unlocked(':');
}

static void print_value(struct cell *cell)
{
    if (cell->reason != GPUVET_PRESENT)
        print_plain("null");
    else if (cell->text && cell->type != GPUVET_TYPE_BOOL)
        print_json_string(cell->text);
    else
        print_plain(cell_for_programs(cell));
}

static void print_errors(const struct table *table, size_t row, size_t count)
{
    for (size_t i = 0, printed = 0; printed < count; i++) {
        struct cell cell;
        if (!table->columns[i].key)
            continue;
        cell_fetch(table, row, i, &cell);
        if (cell.reason != GPUVET_PRESENT) {
            print_key(table->columns[i].key, printed++ == 0);
            print_json_string(gpuvet_reason_name(cell.reason));
        }
    }
}

static void print_row(const struct table *table, size_t row)
{
    size_t printed = 0;
    size_t missing = 0;
    putchar_unlocked('{');
    for (size_t i = 0; i < table->column_count; i++) {
        struct cell cell;
        if (!table->columns[i].key)
            continue;
        cell_fetch(table, row, i, &cell);
        print_key(table->columns[i].key, printed++ == 0);
        print_value(&cell);
        missing += cell.reason != GPUVET_PRESENT;
    }
    print_plain(table->simulated ? ",\"simulated\":true,\"errors\":{" : ",\"errors\":{");
    print_errors(table, row, missing);
    print_plain("}}");
}

void render_json(const struct table *table)
{
    const char *between = table->one_line || table->row_count == 0 ? "" : "\n";
    putchar_unlocked('[');
    for (size_t row = 0; row < table->row_count; row++) {
        print_plain(row ? "," : "");
        print_plain(between);
        print_row(table, row);
    }
    printf("%s]%s", between, table->nested ? "" : "\n");
}
