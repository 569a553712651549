/* Inputs that go through whole commands. Their last byte and size select the command. */
#include <expat.h>
#include <json.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli.h"
#include "fuzz.h"

enum { MAX_WORDS = 12, PATH_SIZE = 32 };

/* "@" stands for the input's file. */
struct line {
    const struct command *command;
    const char *words;
};

static const struct line on_a_snapshot[] = {
    {&overview_command, "--from @"},
    {&overview_command, "--from @ --json"},
    {&check_command, "--from @"},
    {&check_command, "--from @ --json --since @ --like @"},
    {&check_command, "--from @ --exit-codes slurm --expect-imex --expect-links 18 -i 0"},
    {&probe_command, "--from @"},
    {&probe_command, "--from @ --json"},
    {&list_command, "--from @"},
    {&query_command, "--from @ -o *"},
    {&query_command, "--from @ -o * --json"},
    {&query_command, "--from @ -o hop.* --format csv"},
    {&ps_command, "--from @"},
    {&nvlink_command, "--from @"},
    {&nvlink_command, "--from @ --c2c"},
    {&fabric_command, "--from @"},
    {&topo_command, "--from @"},
    {&topo_command, "--from @ tree"},
    {&topo_command, "--from @ paths"},
    {&topo_command, "--from @ paths --json"},
    {&topo_command, "--from @ path 0 1"},
    {&topo_command, "--from @ path 0 mlx5_0"},
    {&topo_command, "--from @ export --format nccl"},
    {&topo_command, "--from @ export --format svg"},
    {&topo_command, "--from @ export --format dot"},
    {&topo_command, "--from @ export --format gres"},
    {&place_command, "--from @ -n 2"},
    {&place_command, "--from @ -n 3 --allow-busy --json"},
    {&place_command, "--from @ --require mig --format env --nccl-nics"},
    {&smi_command, "--from @ -L"},
    {&smi_command, "--from @ --query-gpu=timestamp,name,power.draw,pci.bus_id --format=csv"},
    {&snapshot_command, "--from @ --anonymize --json"},
    {&labels_command, "--from @"},
    {&top_command, "--from @ --frame 120x50"},
    {&top_command, "--from @ --frame 60x20 links"},
    {&diff_command, "@ @ --json"},
    {&fleet_command, "@"},
    {&fleet_command, "@ --like @ --json"},
};

static const struct line on_a_stream[] = {
    {&fleet_command, "-"},
    {&fleet_command, "@ --json --expect n[1-3]"},
    {&fleet_command, "- --format topology.conf"},
    {&fleet_command, "- --pick 1"},
};

static const struct line on_a_kernel_log[] = {
    {&check_command, "--demo=desktop --kernel-log @"},
    {&query_command, "--demo=desktop --kernel-log @ -o event.* --json"},
};

static void require_json(const char *text, size_t size)
{
    json_tokener *tokener = json_tokener_new();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *parsed = json_tokener_parse_ex(tokener, text, (int)size);
    require(parsed != NULL);
    json_object_put(parsed);
    json_tokener_free(tokener);
}

static void require_xml(const char *text, size_t size)
{
    XML_Parser parser = XML_ParserCreate(NULL);
    require(XML_Parse(parser, text, (int)size, XML_TRUE) == XML_STATUS_OK);
    XML_ParserFree(parser);
}

static void require_plain_text(char *text, size_t size)
{
    require(strlen(text) == size);
    for (char *line; (line = strsep(&text, "\n\t"));) {
        char *cleaned = must(strdup(line));
        gpuvet_text_clean(cleaned);
        require(strcmp(cleaned, line) == 0);
        free(cleaned);
    }
}

static int call(const struct line *line, struct options *options, char *path)
{
    char *words = must(strdup(line->words));
    char *argv[MAX_WORDS + 1] = {"gpuvet"};
    int argc = 1;
    for (char *rest = words, *word; (word = strsep(&rest, " "));)
        argv[argc++] = strcmp(word, "@") == 0 ? path : word;
    options_init(options);
    options->arguments = argv + 1;
    options->argument_count = argc - 1;
    require(line->command->parses_itself || options_parse(options, argc, argv, false) == EXIT_DONE);
    require(options_check(options, line->command) == EXIT_DONE);
    int status = line->command->run(options);
    free(words);
    return status;
}

static void run(const struct line *line, const char *input, size_t input_size)
{
    char path[PATH_SIZE];
    int file = memfd_create("input", 0);
    require(write(file, input, input_size) == (ssize_t)input_size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    require(freopen(path, "r", stdin));

    char *output;
    size_t size;
    FILE *terminal = stdout;
    stdout = must(open_memstream(&output, &size));
    struct options options;
    int status = call(line, &options, path);
    fclose(stdout);
    stdout = terminal;
    close(file);

    require(line->command == &smi_command || (status >= EXIT_DONE && status <= EXIT_UNKNOWN));
    if (size && options.format == FORMAT_JSON)
        require_json(output, size);
    if (size && (options.format == FORMAT_SVG || options.format == FORMAT_NCCL))
        require_xml(output, size);
    require_plain_text(output, size);
    free(output);
}

static unsigned choice_of(const char *text, size_t size)
{
    return size ? (unsigned char)text[size - 1] + (unsigned)size : 0;
}

void exercise_snapshot(const gpuvet_snapshot *snapshot, unsigned choice)
{
    char *saved;
    char *again;
    gpuvet_snapshot *loaded;
    require(gpuvet_snapshot_new(&loaded) == GPUVET_OK);
    require(gpuvet_snapshot_save(snapshot, 0, &saved) == GPUVET_OK);
    require(gpuvet_snapshot_load(loaded, saved, strlen(saved)) == GPUVET_OK);
    require(gpuvet_snapshot_save(loaded, 0, &again) == GPUVET_OK);
    require(strcmp(saved, again) == 0);
    run(&on_a_snapshot[choice % COUNT_OF(on_a_snapshot)], saved, strlen(saved));
    gpuvet_text_free(saved);
    gpuvet_text_free(again);
    gpuvet_snapshot_free(loaded);
}

void fuzz_file(char *text, size_t size)
{
    /* Without the NUL, a read past the end shows. */
    char *exact = must(malloc(size ? size : 1));
    memcpy(exact, text, size);
    gpuvet_snapshot *snapshot;
    require(gpuvet_snapshot_new(&snapshot) == GPUVET_OK);
    if (gpuvet_snapshot_load(snapshot, exact, size) == GPUVET_OK)
        exercise_snapshot(snapshot, choice_of(text, size));
    gpuvet_snapshot_free(snapshot);
    free(exact);
}

void fuzz_stream(char *text, size_t size)
{
    run(&on_a_stream[choice_of(text, size) % COUNT_OF(on_a_stream)], text, size);
}

void fuzz_kernel_log(char *text, size_t size)
{
    run(&on_a_kernel_log[choice_of(text, size) % COUNT_OF(on_a_kernel_log)], text, size);
}
