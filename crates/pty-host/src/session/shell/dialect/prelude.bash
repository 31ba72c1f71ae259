# shellcheck shell=bash disable=SC2016,SC2154,SC2319
# What a persistent bash is told first. Comments and indents are not sent.
#
# A script may alias or redefine any word. So these functions are parsed before the first script, are
# read-only, and reach each builtin through `builtin`. A build that changes one must rename it.

# Takes a script's number, and fails if that script has been begun.
__ptyhost_begin() {
    [[ ${__ptyhost_n-} != "$1" ]] || builtin return
    __ptyhost_n=$1 __ptyhost_c=130 __ptyhost_e=
    [[ ! ${__ptyhost_tmout-} ]] || TMOUT=$__ptyhost_tmout __ptyhost_tmout=
}

# Reports on a script. It takes the number, a tag, and the script's commands or else `-`.
__ptyhost_end() {
    __ptyhost_x=
    builtin printf -v __ptyhost_x 1 || __ptyhost_x=
    if [[ ! $__ptyhost_x ]]; then
        # Only in this mode does `unset` come before a function of that name.
        POSIXLY_CORRECT=1
        unset -f builtin
        unset POSIXLY_CORRECT
    fi
    builtin set +euvx +o pipefail
    # A signal that comes just as `wait` ends is kept for the next one, and would cut that short.
    # This one takes it, and has no child to wait for.
    (($2 == 0)) || builtin wait $$ || ((1))
    if [[ ${__ptyhost_tidied-} != "$1" ]]; then
        # A trap on DEBUG is for scripts, so it is put aside until the next.
        if [[ ${__ptyhost_trapped-}${__ptyhost_debug-} ]]; then
            __ptyhost_debug=$(builtin trap -p DEBUG) __ptyhost_trapped=
            builtin trap - DEBUG
        fi
        __ptyhost_tidy "${@:3}" || ((1))
        __ptyhost_tidied=$1
    fi
    [[ ${__ptyhost_n-} == "$1" ]] || __ptyhost_c=130
    builtin printf '%s %s %s %s\0' "$1" "$2" "$__ptyhost_c" "${PWD-}" >&9
}

__ptyhost_tidy() {
    for __ptyhost_x; do
        if [[ $__ptyhost_x == - ]] || builtin declare -F "$__ptyhost_x" || builtin alias "$__ptyhost_x"; then
            __ptyhost_hook
            __ptyhost_save
            builtin break
        fi
    done
    # The shell would take the wait for the next script for idleness, and exit.
    if [[ ${TMOUT-} ]]; then
        __ptyhost_tmout=$TMOUT
        builtin unset TMOUT || __ptyhost_tmout=
    fi
}

# `exec` runs no trap, and `trap` may replace the one on EXIT. Each gets a first word that expands to
# nothing, and so stays a builtin in its caller's scope.
__ptyhost_hook() {
    builtin enable . eval printf read set trap
    builtin unalias '{' '}'
    builtin alias exec='exec ${__ptyhost_n+$({ \__ptyhost_exec && ((1)); } &>/dev/null <<<"$BASH_COMMAND")}'
    builtin alias trap='trap ${__ptyhost_n+$({ \__ptyhost_signal && ((1)); } 2>/dev/null)}'
}

__ptyhost_return() {
    builtin return "$1"
}

# Its stdin has the `exec` command, in which redirections come last. One that has only those goes on.
__ptyhost_exec() {
    builtin set -- $?
    builtin read -r -d '' __ptyhost_x
    [[ ${__ptyhost_x#*'"$BASH_COMMAND")}'} =~ ^($|\ ([0-9]*|\&|\{[a-zA-Z0-9_]+\})[\<\>]) ]] || __ptyhost_leave 1
    builtin return "$1"
}

# Saves the state, unless this is a deeper subshell than the given one, and keeps `$?`.
__ptyhost_leave() {
    builtin set -- "$1" $?
    if ((BASH_SUBSHELL == $1 && ${#FUNCNAME[@]} > 2 + $1)); then
        (__ptyhost_drop_locals; __ptyhost_save)
    elif ((BASH_SUBSHELL == $1)); then
        __ptyhost_save
    fi
    builtin return "$2"
}

# Each round uncovers what the nearest local variables hide.
__ptyhost_drop_locals() {
    for __ptyhost_x in "${FUNCNAME[@]}"; do
        builtin eval "$(__ptyhost_find_locals)"
    done
}

# A variable is local to some caller if it lacks an attribute that the global one has been given.
# A reference passes the attribute on, so it is left alone.
__ptyhost_find_locals() {
    builtin set -f
    IFS=$'\n'
    for __ptyhost_x in $(builtin declare -p); do
        [[ ! $__ptyhost_x =~ ^declare\ [-a-zA-Z]+\ ([a-zA-Z0-9_]+) ]] || builtin declare -gt "${BASH_REMATCH[1]}"
    done
    for __ptyhost_x in $(builtin declare -p); do
        if [[ $__ptyhost_x =~ ^declare\ [-a-mo-su-zA-Z]+\ ([a-zA-Z0-9_]+) && ${BASH_REMATCH[1]} != BASH* ]]; then
            builtin printf '\\builtin unset -v %s\n' "${BASH_REMATCH[1]}"
        fi
    done
}

# Appends the state to the host's memory file. A path may lead elsewhere once its process has ended,
# so the file must begin with the session's id.
__ptyhost_save() {
    for __ptyhost_x in "${__ptyhost_file-}" "${__ptyhost_spare-}"; do
        if [[ -f $__ptyhost_x ]] && IFS= builtin read -r -n 64 __ptyhost_y <"$__ptyhost_x" && [[ $__ptyhost_y == "$__ptyhost_id" ]]; then
            {
                builtin printf '\0begin\0%s\0' "${__ptyhost_n-}"
                builtin pwd
                builtin printf '\0'
                builtin declare -p
                builtin printf '\0'
                builtin umask -p
                builtin declare -f
                builtin printf '\0'
                builtin alias -p
                builtin printf '\0end\0'
            } >>"$__ptyhost_x"
            builtin return
        fi
    done
}

# The trap on this signal runs once the script's own `trap` has. If the signal interrupted the shell's
# read of the substitution it would run at once, so that read is ended first.
__ptyhost_signal() {
    builtin set -- $?
    exec >&-
    ((BASH_SUBSHELL > 1)) || builtin kill -VTALRM $$
    builtin return "$1"
}

# Puts the saving of the state in front of whatever the trap on EXIT is.
__ptyhost_chain() {
    builtin eval "builtin set -- $(builtin trap -p EXIT)"
    if [[ ${3-} != *__ptyhost_leave* ]]; then
        builtin trap -- "{ \\__ptyhost_leave 0 && ((1)); } &>/dev/null; ${3-}" EXIT
    fi
    __ptyhost_trapped=1
}

# An interactive bash without job control says nothing when a command crashes.
__ptyhost_explain() {
    [[ $- != *m* && $2 != *exit* && $2 != return* && $2 != wait* ]] || builtin return 0
    case $1 in
        132) builtin echo 'Illegal instruction' ;;
        133) builtin echo 'Trace/breakpoint trap' ;;
        134) builtin echo 'Aborted' ;;
        135) builtin echo 'Bus error' ;;
        136) builtin echo 'Floating point exception' ;;
        137) builtin echo 'Killed' ;;
        139) builtin echo 'Segmentation fault' ;;
    esac
}

# A trap runs after the command that the shell waits for, whatever its end. SIGINT alone would be
# dropped if that command exited by itself. Outside a sourced file or a function bash is left alone:
# interrupted by a trap while it reads its stdin, it goes on past the end of its buffer.
\trap '[[ ! ${BASH_SOURCE-} ]] || { \builtin trap - INT; \builtin kill -INT $$; }' URG
\trap '{ \__ptyhost_chain || ((1)); } &>/dev/null' VTALRM
\trap '{ \__ptyhost_explain $? "$BASH_COMMAND" >&3; } 3>&2 &>/dev/null' ERR
\trap '{ \__ptyhost_leave 0 && ((1)); } &>/dev/null; ' EXIT
# Only a traced function sees the trap on DEBUG.
declare -ft __ptyhost_end
readonly -f __ptyhost_{begin,end,tidy,hook,return,exec,leave,drop_locals,find_locals,save,signal,chain,explain}
__ptyhost_hook
unset HISTFILE TMOUT PROMPT_COMMAND
