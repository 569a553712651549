# shellcheck shell=bash
# Completion for bash. The words come from the program, so they are never out of date.
_gpuvet() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} words lead="" command=()
    ((COMP_CWORD < 2)) || [[ ${COMP_WORDS[1]} == -* ]] || command=("${COMP_WORDS[1]}")
    [[ $word != *,* ]] || lead=${word%,*},
    case $before in
    -o | --fields) words=$(gpuvet fields --format csv --no-header | cut -d, -f1) ;;
    --explain | --ignore | --warn | --fail) words=$(gpuvet check --list --format csv --no-header | cut -d, -f1) ;;
    *)
        if [[ $word == -* ]]; then
            words=$(gpuvet "${command[@]}" --help 2>/dev/null | sed -nE 's/^  (-., |    )(--[a-z0-9-]+).*/\2/p')
        elif ((COMP_CWORD == 1)); then
            words=$(gpuvet --help | sed -nE '1,/^Options/s/^  ([a-z]+) .*/\1/p')
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -P "$lead" -W "${words:-}" -- "${word##*,}")
}
complete -o default -F _gpuvet gpuvet
