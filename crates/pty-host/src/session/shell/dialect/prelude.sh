# shellcheck shell=dash disable=SC2016,SC2034,SC2064,SC2154
# What a persistent `sh` is told first. Comments and indents are not sent. `prelude.bash` has the
# same functions, and explains them.

__ptyhost_begin() {
    case ${__ptyhost_n-} in "$1") return 1 ;; esac
    __ptyhost_n=$1 __ptyhost_c=130 __ptyhost_e=
}

__ptyhost_end() {
    set +euvx
    unset -f command
    case ${__ptyhost_tidied-} in
        "$1") ;;
        *) __ptyhost_hook; __ptyhost_save; __ptyhost_tidied=$1 ;;
    esac
    case ${__ptyhost_n-} in "$1") ;; *) __ptyhost_c=130 ;; esac
    command printf '%s %s %s %s\0' "$1" "$2" "$__ptyhost_c" "${PWD-}" >&9
}

__ptyhost_hook() {
    command alias exec='exec ${__ptyhost_n+$({ \__ptyhost_leave 1 && :; } >/dev/null 2>&1)}'
    command alias trap='\__ptyhost_trap'
}

__ptyhost_return() {
    return "$1"
}

# `sh` does not count subshells, so this asks for its own pid and its parent's.
__ptyhost_leave() {
    set -- "$1" $?
    IFS=' ' command read -r __ptyhost_x __ptyhost_y __ptyhost_y __ptyhost_y __ptyhost_z </proc/self/stat
    case $1 in 1) __ptyhost_x=$__ptyhost_y ;; esac
    case $__ptyhost_x in "$$") __ptyhost_save ;; esac
    return "$2"
}

__ptyhost_save() {
    for __ptyhost_x in "${__ptyhost_file-}" "${__ptyhost_spare-}"; do
        if command test -f "$__ptyhost_x" && IFS='' command read -r __ptyhost_y <"$__ptyhost_x" && command test "$__ptyhost_y" = "$__ptyhost_id"; then
            {
                command printf '\0begin\0%s\0' "${__ptyhost_n-}"
                command pwd
                command printf '\0'
                set
                export -p
                readonly -p
                command printf '\0umask '
                command umask
                command printf '\0'
                command alias
                command printf '\0end\0'
            } >>"$__ptyhost_x"
            return
        fi
    done
}

# `sh` has no trap that depends on its scope, so a function can stand in for `trap`.
__ptyhost_trap() {
    trap "$@" || return
    case ${1-} in --) shift ;; esac
    case $#:${1-} in 1:* | *:- | *:0) __ptyhost_y= ;; *) __ptyhost_y=${1-} ;; esac
    for __ptyhost_x; do
        case $__ptyhost_x in
            0 | EXIT | exit) trap -- "{ \\__ptyhost_leave 0 && :; } >/dev/null 2>&1; $__ptyhost_y" EXIT ;;
        esac
    done
}

\trap '\trap - INT; \command kill -INT $$' URG
__ptyhost_trap - EXIT
__ptyhost_hook
unset HISTFILE TMOUT
