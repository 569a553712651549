/* gpuvet fleet */
#include "fleet/fleet.h"

#include <limits.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "check/check.h"

static int open_fleet(const struct options *options, gpuvet_fleet **fleet)
{
    struct options without_like = *options;
    const char *like = options->text[OPTION_LIKE];
    gpuvet_policy *policy = NULL;
    gpuvet_snapshot *good = NULL;
    without_like.text[OPTION_LIKE] = NULL;
    int status = make_policy(&without_like, &policy);
    if (status == EXIT_DONE && like)
        status = load_snapshot(like, &good);
    if (status == EXIT_DONE)
        status = report_on_file(gpuvet_fleet_new(policy, good, (double)time(NULL), fleet),
                                like ? like : "the fleet");
    gpuvet_snapshot_free(good);
    gpuvet_policy_free(policy);
    return status;
}

static int gather(const struct options *options, gpuvet_fleet *fleet)
{
    struct loader *loader = loader_start(fleet);
    for (int i = 0; i < options->argument_count || i == 0; i++)
        read_input(loader, options->argument_count ? options->arguments[i] : "-");
    loader_finish(loader);
    int status = report(gpuvet_fleet_finish(fleet, options->text[OPTION_EXPECT]));
    for (size_t i = 0; gpuvet_fleet_note(fleet, i); i++)
        complain(0, "note: %s", gpuvet_fleet_note(fleet, i));
    if (status == EXIT_DONE && !gpuvet_fleet_member(fleet, 0))
        return complain(EXIT_USAGE, "the input holds no node; 'gpuvet snapshot' writes one");
    return status;
}

static int pick(const struct view *view, const struct options *options)
{
    char *hosts;
    int status = report(gpuvet_fleet_pick(view->fleet, (size_t)options->number[OPTION_PICK],
                                          view->now - view->max_age, &hosts));
    if (status != EXIT_DONE)
        return status;
    hosts = for_slurm(hosts);
    printf(options->format == FORMAT_JSON ? "{\"hosts\":\"%s\"}\n" : "%s\n", hosts);
    gpuvet_text_free(hosts);
    return status;
}

static int answer_for_nccl(const gpuvet_fleet *fleet, const struct options *options)
{
    static const struct {
        const char *word;
        const char *sentence;
        int status;
    } answers[] = {
        [GPUVET_PASS] = {"yes", "NCCL would use NVLink between all of these nodes", EXIT_DONE},
        [GPUVET_WARN] = {"partly", "NCCL would use NVLink only within each clique", EXIT_UNFIT},
        [GPUVET_UNKNOWN] = {"unknown", "Whether NCCL would use multi-node NVLink is unknown",
                            EXIT_UNKNOWN},
        [GPUVET_FAIL] = {"no", "NCCL would not use multi-node NVLink", EXIT_UNFIT},
    };
    gpuvet_verdict answer;
    char *reason;
    int status =
        report(gpuvet_fleet_nccl_nvlink(fleet, options->text[OPTION_NCCL], &answer, &reason));
    if (status != EXIT_DONE)
        return status;
    if (options->format == FORMAT_JSON) {
        printf("{\"nvlink\":\"%s\",\"reason\":", answers[answer].word);
        print_json_string(reason);
        puts("}");
    } else {
        printf("%s: %s.\n", answers[answer].sentence, reason);
    }
    gpuvet_text_free(reason);
    return answers[answer].status;
}

static int show(const struct view *view, const struct options *options)
{
    const char *page = options->text[OPTION_HTML];
    if (options->given & OPTION(PICK))
        return pick(view, options);
    if (options->given & OPTION(NCCL))
        return answer_for_nccl(view->fleet, options);
    if (page && write_html(*view, page) != EXIT_DONE)
        return EXIT_USAGE;
    if (options->format >= FORMAT_SLURM_CONF)
        return print_blocks(view, options);
    if (!page || strcmp(page, "-") != 0)
        print_fleet(view, options);
    gpuvet_verdict worst = GPUVET_PASS;
    const gpuvet_member *member;
    for (size_t i = 0; (member = gpuvet_fleet_member(view->fleet, i)); i++) {
        bool is_too_old = (options->given & OPTION(MAX_AGE)) && is_stale(view, member);
        worst = member->verdict > worst ? member->verdict : worst;
        worst = is_too_old && worst < GPUVET_UNKNOWN ? GPUVET_UNKNOWN : worst;
    }
    return exit_status_of_verdict(worst);
}

static int run(struct options *options)
{
    if (options->argument_count == 0 && isatty(STDIN_FILENO))
        return complain(EXIT_USAGE, "give files or folders of snapshots, or pipe them in: "
                                    "clush -w 'n[01-18]' gpuvet snapshot | gpuvet fleet");
    gpuvet_fleet *fleet = NULL;
    int status = open_fleet(options, &fleet);
    if (status == EXIT_DONE)
        status = gather(options, fleet);
    if (status == EXIT_DONE)
        status =
            show(&(struct view){fleet, (double)time(NULL), options->number[OPTION_MAX_AGE], stdout},
                 options);
    gpuvet_fleet_free(fleet);
    return status;
}

const struct command fleet_command = {
    .name = "fleet",
    .arguments = "[PATH...]",
    .summary = "Judge many nodes, and find the odd ones",
    .examples = "It reads snapshots and nvidia-smi XML from files, folders or standard input. The\n"
                "formats topology.conf and topology.yaml are Slurm's. The exit status is 1 if a\n"
                "node fails, or else 3 if one is unknown.\n\n"
                "Examples:\n"
                "  gpuvet fleet snapshots/ --html report.html\n"
                "  gpuvet fleet snapshots/ --pick 8\n"
                "  gpuvet fleet snapshots/ --format topology.conf\n"
                "  clush -w 'n[01-36]' gpuvet snapshot 2>&1 | gpuvet fleet --expect 'n[01-36]'\n",
    .options = OPTION(EXPECT) | OPTION(PICK) | OPTION(MAX_AGE) | OPTION(NCCL) | OPTION(HTML) |
               POLICY_OPTIONS | FORMAT_OPTIONS,
    .max_arguments = INT_MAX,
    .more_formats = 1 << FORMAT_SLURM_CONF | 1 << FORMAT_SLURM_YAML,
    .run = run,
};
