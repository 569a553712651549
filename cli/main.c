/* Choosing the command, and help. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "check/check.h"

static const struct command *const commands[] = {
    &overview_command, &check_command,  &probe_command, &top_command,    &list_command,
    &query_command,    &fields_command, &ps_command,    &nvlink_command, &fabric_command,
    &topo_command,     &place_command,  &run_command,   &smi_command,    &snapshot_command,
    &serve_command,    &diff_command,   &fleet_command, &labels_command,
};

static void print_help(const struct command *command)
{
    bool general = command == &overview_command;
    printf("Usage: gpuvet %s [OPTION...]%s%s\n\n", general ? "[COMMAND]" : command->name,
           command->arguments ? " " : "", command->arguments ? command->arguments : "");
    if (general) {
        puts("What is in an NVIDIA GPU node, how it is wired, and whether it is fit.\n\nCommands:");
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            printf("  %-10s %s\n", i ? commands[i]->name : "(none)", commands[i]->summary);
    } else {
        printf("%s.\n", command->summary);
    }
    puts("\nOptions:");
    option_set options = command->options | OPTION(HELP) | (general ? OPTION(VERSION) : 0);
    options_print_help(command->parses_itself ? options & ~OPTION(GPU) : options);
    printf("\n%s", command->examples);
    if (general)
        puts("\nExit status: 0 done; 2 bad usage or input; 3 could not tell (no GPU, no access).\n"
             "'gpuvet COMMAND --help' says more about a command.");
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 1; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    }
    return NULL;
}

static int refuse_word(const struct options *options, const char *problem, const char *word)
{
    if (options->given & OPTION(DEMO) && !options->text[OPTION_DEMO])
        return complain(EXIT_USAGE, "%s '%s'; if that is a demo machine, write --demo=%s", problem,
                        word, word);
    return complain(EXIT_USAGE, "%s '%s'; see 'gpuvet --help'", problem, word);
}

/* Takes the command's name off the arguments, and parses the options that follow it. */
static int choose_command(struct options *options, const struct command **command)
{
    if (options->argument_count && strcmp(options->arguments[0], "help") == 0) {
        options->given |= OPTION(HELP);
        options->arguments++;
        options->argument_count--;
    }
    *command = options->argument_count ? find_command(options->arguments[0]) : &overview_command;
    if (!*command)
        return refuse_word(options, "there is no command", options->arguments[0]);
    if (*command == &overview_command)
        return EXIT_DONE;
    if (!(*command)->parses_itself)
        return options_parse(options, options->argument_count, options->arguments,
                             (*command)->runs_a_command);

    options->arguments++;
    options->argument_count--;
    for (int i = 0; i < options->argument_count; i++) {
        if (strcmp(options->arguments[i], "-h") == 0 ||
            strcmp(options->arguments[i], "--help") == 0)
            options->given |= OPTION(HELP);
    }
    return EXIT_DONE;
}

static int run(int argc, char **argv)
{
    struct options options;
    const struct command *command = NULL;
    options_init(&options);
    int status = options_parse(&options, argc, argv, true);
    if (status == EXIT_DONE)
        status = choose_command(&options, &command);
    if (status != EXIT_DONE || !command)
        return status == EXIT_USAGE ? status_for_bad_usage(argv) : status;

    if (options.given & OPTION(HELP))
        print_help(command);
    else if (options.given & OPTION(VERSION))
        printf("gpuvet %s\n", gpuvet_version());
    else if (!command->parses_itself && options.argument_count > command->max_arguments)
        status =
            refuse_word(&options, "unexpected argument", options.arguments[command->max_arguments]);
    else if ((status = options_check(&options, command)) == EXIT_DONE)
        return command->run(&options);
    return status == EXIT_USAGE ? status_for_bad_usage(argv) : status;
}

int main(int argc, char **argv)
{
    static char buffer[32 * 1024];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    int status = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain(EXIT_USAGE, "cannot write the output: %s", strerror(errno));
    return status;
}
