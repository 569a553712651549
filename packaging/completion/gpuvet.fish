# Completion for fish. The words come from the program, so they are never out of date.
function __gpuvet_options
    gpuvet (commandline -opc | string match -rv '^-' | sed -n 2p) --help 2>/dev/null |
        string replace -rf '^  (?:-., |    )(--[a-z0-9-]+).*  (.*)' '$1\t$2'
end
function __gpuvet_fields
    gpuvet fields --format csv --no-header | cut -d, -f1
end
function __gpuvet_checks
    gpuvet check --list --format csv --no-header | cut -d, -f1
end
complete -c gpuvet -n __fish_use_subcommand -f -a '(gpuvet --help | sed -nE "1,/^Options/s/^  ([a-z]+) +/\1\t/p")'
complete -c gpuvet -n 'string match -q -- "-*" (commandline -ct)' -f -a '(__gpuvet_options)'
complete -c gpuvet -n '__fish_prev_arg_in -o --fields' -f -a '(__fish_complete_list , __gpuvet_fields)'
complete -c gpuvet -n '__fish_prev_arg_in --explain --ignore --warn --fail' -f -a '(__fish_complete_list , __gpuvet_checks)'
