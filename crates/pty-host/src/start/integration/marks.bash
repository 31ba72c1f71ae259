# Bash reads this in place of the user's start-up files, which it then runs. bash.rs assigns the key
# and some other variables in front of it. Everything is defined before those files run, so that
# their aliases and options do not reach into it.
# shellcheck shell=bash disable=SC1003,SC1090,SC1091,SC2016,SC2034,SC2128,SC2154,SC2178

exec 9<&-

# PS0 came in 4.4. Since 5.1 PROMPT_COMMAND may be an array, and HISTCMD is right while it runs.
__ptyhost_version=$((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1]))

# These go round the user's PROMPT_COMMAND, which stays in element 0 for an assignment to replace.
# The arithmetic puts PIPESTATUS back, as no command can. A child shell that inherits the text goes
# straight to the user's hooks. bash-preexec must find the `case` on a line of its own.
__ptyhost_head='case ${__ptyhost_key+marked} in
marked) { __ptyhost_before "$_" && : "$_"; } >/dev/null 2>&1 ;;& $((${__ptyhost_pipes-})) | *)
'
__ptyhost_tail=$'\n;; __ptyhost) esac'

# A DEBUG trap would take a command after the user's hooks for the next one typed, but it does not
# see a subshell. A redirection chooses between the two, since any test would fire the trap.
__ptyhost_last='{ { __ptyhost_after; } <&"$((${__ptyhost_key+__ptyhost_status = $?,} ${__ptyhost_gate-999}))"'
__ptyhost_last+=' || (${__ptyhost_key+__ptyhost_after}); } >/dev/null 2>&1'
__ptyhost_gate='__ptyhost_history = HISTCMD, __ptyhost_trapped ? 999 : 0'

# PS0 can run a command only in a fork, so one fork fetches the line and expansions do the rest.
# `=` assigns only once, so each step of each command has an element of its own.
__ptyhost_steps='
    ${__ptyhost_text[\#1]=$({ __ptyhost_fetch; } 3>&1 >/dev/null 2>&1)}
    ${PROMPT_COMMAND[0${__ptyhost_text[\#1]:0:1}]=$__ptyhost_last}
    ${__ptyhost_text[\#2]=${__ptyhost_text[\#1]:1}}
    ${__ptyhost_text[\#3]=${__ptyhost_text[\#2]#*[0-9][ *] }}
    ${__ptyhost_text[\#4]=${__ptyhost_text[\#3]:0:900}}
    ${__ptyhost_text[\#5]=${__ptyhost_text[\#4]//"${__ptyhost_swap[0]}"/"${__ptyhost_swap[1]}"}}
    ${__ptyhost_text[\#6]=${__ptyhost_text[\#5]//"${__ptyhost_swap[2]}"/"${__ptyhost_swap[3]}"}}
    $((__ptyhost_sure = __ptyhost_version >= 501 && HISTCMD == __ptyhost_history + 1 && ${#__ptyhost_text[\#4]}))
    $((__ptyhost_history = HISTCMD, __ptyhost_trapped = 0))'
# The steps are expanded as a pattern that never matches, which keeps their values off the screen.
__ptyhost_line='${__ptyhost_separator#"${__ptyhost_steps@P}"}$__ptyhost_sure;${__ptyhost_text[\#6]//[[:cntrl:]]/ }'
__ptyhost_swap=('\' '\\' $'\n' '\n')
__ptyhost_separator=';'
__ptyhost_counter='\#'

# Arrays, because `set -a` exports any other variable that is assigned.
declare -a __ptyhost_{sure,history,pipes,status,reported,seen,trapped}=0 __ptyhost_added=()

# Gives one digit and the newest line of the history. The digit is an element of PROMPT_COMMAND for
# the last hook: a free one if that hook has been lost, or else 0, which is taken.
__ptyhost_fetch() {
    if [[ ${PROMPT_COMMAND[*]-} == *__ptyhost_after* || ${PROMPT_COMMAND+${PROMPT_COMMAND@a}} == *r* ]]; then
        builtin printf 0 >&3
    else
        builtin printf %s "$((__ptyhost_version >= 501 ? 7 : 0))" >&3
    fi
    HISTTIMEFORMAT=
    builtin history 1 >&3
}

__ptyhost_done() {
    __ptyhost_reported=$((${__ptyhost_counter@P} - __ptyhost_base))
    builtin printf '\e]7770;%s;D;%s;%s\a' "$__ptyhost_key" "$__ptyhost_reported" "$1" >/dev/tty
}

# It has the trace attribute, without which a function sees no DEBUG trap. Listing one to a closed
# descriptor fails.
__ptyhost_before() {
    __ptyhost_report "$?" "${PIPESTATUS[@]}"
    builtin trap -p DEBUG >&- || __ptyhost_note_trap
    builtin return "$__ptyhost_status"
}
declare -ft __ptyhost_before

__ptyhost_report() {
    local code index=0
    __ptyhost_status=$1
    __ptyhost_pipes=0
    for code in "${@:2}"; do
        __ptyhost_pipes+=",PIPESTATUS[$((index++))]=$code"
    done
    # A framework may have taken a copy of PROMPT_COMMAND to run from a function of its own.
    ((${#FUNCNAME[@]} == 2)) || builtin return 0
    # If a hook has got in front, the status is that hook's. An element of its own gets the true one.
    if [[ ${PROMPT_COMMAND-} == 'case ${__ptyhost'* || ${PROMPT_COMMAND-} == *__ptyhost_after* ]]; then
        __ptyhost_done "$1"
    fi
    __ptyhost_text=()
}

# The last hook will run in a subshell, where it can repair nothing.
__ptyhost_note_trap() {
    __ptyhost_trapped=1
    __ptyhost_repair
}

__ptyhost_after() {
    ((${#FUNCNAME[@]} == 1)) || builtin return 0
    ((${__ptyhost_counter@P} - __ptyhost_base == __ptyhost_reported)) || __ptyhost_done "$__ptyhost_status"
    __ptyhost_repair
    builtin printf '\e]7770;%s;P\a' "$__ptyhost_key" >/dev/tty
    builtin return 0
}

# Puts the hooks and marks in their places, if anything that bears on them has changed.
__ptyhost_repair() {
    local settings options
    __ptyhost_settings
    builtin test "$settings" != "$__ptyhost_seen" || builtin return 0
    options=${-//[^au]/}
    builtin set +au
    # This fails if it is read-only. An unset variable would show no attributes, here and below.
    if builtin printf -v PROMPT_COMMAND %s "$PROMPT_COMMAND"; then
        __ptyhost_wrap_hooks
        __ptyhost_mark_prompts
    fi
    __ptyhost_settings
    __ptyhost_seen=$settings
    [[ -z $options ]] || builtin set "-$options"
}

__ptyhost_settings() {
    settings="${PROMPT_COMMAND[*]-} ${PROMPT_COMMAND+${PROMPT_COMMAND@a}} ${PS0-} ${PS2-}"
    builtin shopt -q promptvars || settings+=plain
}

__ptyhost_wrap_hooks() {
    local index others=() first=$PROMPT_COMMAND attributes=${PROMPT_COMMAND@a}
    first=${first//$'\n'"$__ptyhost_last"/}
    first=${first//"$__ptyhost_last"/:}
    # Whatever was joined to an empty pair must still parse without it.
    first=${first//"$__ptyhost_head$__ptyhost_tail"[$';\n']/}
    first=${first//"$__ptyhost_head$__ptyhost_tail"/:}
    first=${first//"$__ptyhost_head"/}
    first=${first//"$__ptyhost_tail"/}
    [[ $first != : ]] || first=
    first=$__ptyhost_head$first$__ptyhost_tail
    for index in "${!PROMPT_COMMAND[@]}"; do
        if [[ $index != 0 && ${PROMPT_COMMAND[index]} != "$__ptyhost_last" ]]; then
            others+=("${PROMPT_COMMAND[index]}")
        fi
    done
    if ((__ptyhost_version < 501)); then
        PROMPT_COMMAND=$first$'\n'$__ptyhost_last
    elif [[ $attributes == *x* && ${#others[@]} == 0 ]]; then
        # An array would not reach child shells.
        builtin unset PROMPT_COMMAND
        builtin export PROMPT_COMMAND="$first"$'\n'"$__ptyhost_last"
    else
        PROMPT_COMMAND=("$first" "${others[@]}" "$__ptyhost_last")
    fi
}

__ptyhost_mark_prompts() {
    if builtin shopt -q promptvars; then
        # Bash 4.4 counts a command before it expands PS0.
        __ptyhost_append PS0 '${__ptyhost_key+\e]7770;$__ptyhost_key;C;$((\# - (__ptyhost_version < 500)))${__ptyhost_line@P}\a}'
        __ptyhost_append PS2 '${__ptyhost_key+\[\e]7770;$__ptyhost_key;M\a\]}'
    else
        __ptyhost_append PS0 '\e]7770;'"$__ptyhost_key"';C;\#;0;\a'
        __ptyhost_append PS2 '\[\e]7770;'"$__ptyhost_key"';M\a\]'
    fi
}

# Ends a prompt variable with a mark in place of its last one, unless that would export the key.
__ptyhost_append() {
    local slot=${1#PS} mark=$2
    builtin printf -v "$1" %s "${!1//"${__ptyhost_added[slot]}"/}" || builtin return 0
    [[ ${!1@a} != *x* || $mark != *"$__ptyhost_key"* ]] || mark=
    builtin printf -v "$1" %s "${!1}$mark"
    __ptyhost_added[slot]=$mark
}

# Returns the status of the start-up files, which the first prompt may show.
__ptyhost_start() {
    local code=$?
    builtin unset -v __ptyhost_files __ptyhost_rcfile __ptyhost_file
    if ((__ptyhost_version >= 404)) && [[ $- != *r* ]]; then
        __ptyhost_base=("${__ptyhost_counter@P}")
        # bash-preexec sets its trap in the middle of the first prompt.
        [[ ${PROMPT_COMMAND-} != *__bp_install* ]] || __ptyhost_trapped=1
        __ptyhost_repair
    fi
    builtin return "$code"
}

# POSIX mode was only the way to have this file read, but it has left its defaults behind.
if [[ $__ptyhost_files != rc ]]; then
    set +o posix
    shopt -u inherit_errexit shift_verbose 2>/dev/null
    [[ -n ${__ptyhost_HISTFILE+set} ]] || HISTFILE=~/.bash_history
    [[ -n ${__ptyhost_MAILCHECK+set} ]] || MAILCHECK=60
    unset ENV
    [[ -z ${__ptyhost_ENV+set} ]] || export ENV=$__ptyhost_ENV
    unset __ptyhost_{ENV,HISTFILE,MAILCHECK}
fi

# In a function, what the files declare would be local. `&& :` keeps a file's last status from
# ending a shell in which it has turned on `set -e`.
{
    case $__ptyhost_files in
    rc)
        [[ -n ${__ptyhost_rcfile-} ]] || __ptyhost_rcfile=~/.bashrc
        [[ ! -e $__ptyhost_rcfile ]] || builtin . "$__ptyhost_rcfile" && :
        ;;
    profile)
        [[ ! -e /etc/profile ]] || builtin . /etc/profile && :
        for __ptyhost_file in ~/.bash_profile ~/.bash_login ~/.profile; do
            [[ ! -e $__ptyhost_file ]] || break
        done
        [[ ! -e $__ptyhost_file ]] || builtin . "$__ptyhost_file" && :
        ;;
    esac
    { __ptyhost_start && :; } >/dev/null 2>&1
}
