# Bash completion for ptflow. The program works out what to offer, and quotes it.
#
# shellcheck shell=bash

_ptflow() {
    local program=${1/#\~\//"${HOME-}"/}
    local answer

    mapfile -t answer < <(command "$program" _complete "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
    COMPREPLY=("${answer[@]:1}")

    case ${answer[0]-files} in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    esac

    # More follows a key, or a part of one.
    if [[ ${COMPREPLY[0]-} == *[.=] ]]; then
        compopt -o nospace
    fi
}

complete -F _ptflow ptflow
