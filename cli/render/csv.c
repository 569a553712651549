/* RFC 4180 CSV with bare values. A missing value is an empty cell. */
#include <stdio.h>
#include <string.h>

#include "render/render.h"

static void print_text(const char *text)
{
    bool quoted = strpbrk(text, ",\"") != NULL;
    if (quoted)
        putchar('"');
    /* A spreadsheet would run text that starts like a formula, and process names are anyone's. */
    char first = text[strspn(text, " ")];
    if (first && strchr("=+-@", first))
        putchar('\'');
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    if (quoted)
        putchar('"');
}

static void print_cell(const struct table *table, size_t row, size_t column)
{
    struct cell cell;
    cell_fetch(table, row, column, &cell);
    if (cell.reason == GPUVET_PRESENT && cell.type == GPUVET_TYPE_TEXT)
        print_text(cell.text);
    else if (cell.reason == GPUVET_PRESENT)
        fputs(cell_for_programs(&cell), stdout);
}

void render_csv(const struct table *table)
{
    bool header = !table->no_header && !table->continued;
    for (size_t line = header ? 0 : 1; line <= table->row_count; line++) {
        const char *separator = "";
        for (size_t i = 0; i < table->column_count; i++) {
            if (!table->columns[i].key)
                continue;
            fputs(separator, stdout);
            separator = ",";
            if (line)
                print_cell(table, line - 1, i);
            else
                print_text(table->columns[i].key);
        }
        if (table->simulated)
            fputs(line ? ",true" : ",simulated", stdout);
        putchar('\n');
    }
}
