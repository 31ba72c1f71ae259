# Zsh reads this in place of the user's .zshenv, which it then runs. zsh.rs assigns the key and some
# other variables in front of it.

exec 9<&-

typeset -gi __ptyhost_count=0
typeset -g __ptyhost_eol= __ptyhost_more= __ptyhost_exports_ps2=

__ptyhost_print() {
    builtin print -rn -- $'\e]7770;'"$__ptyhost_key;$1"$'\a' >/dev/tty
}

# Gives a mark for a prompt in REPLY. It is in two pieces, so that printing the variable is no mark.
__ptyhost_embed() {
    REPLY=$'%{\e]77%}%{70;'"$__ptyhost_key;$1"$'\a%}'
}

# The hooks drop their stderr, where xtrace would show their first lines.
__ptyhost_before() { {
    local code=$? printed=
    [[ -o prompt_sp && -o prompt_cr ]] && printed=${PROMPT_EOL_MARK-}
    builtin emulate -L zsh -o no_xtrace
    [[ -n $__ptyhost_eol && $printed == *$__ptyhost_eol* ]] || __ptyhost_print "D;$__ptyhost_count;$code"
    __ptyhost_hook
} 2>/dev/null }

__ptyhost_after() { {
    local REPLY percent=
    [[ -o prompt_percent ]] && percent=on
    builtin emulate -L zsh -o no_xtrace
    __ptyhost_unmark_ps2
    if [[ -n $percent && ${(t)PS2} != *readonly* ]]; then
        # What a widget or a prompt runs must not inherit the key.
        [[ ${(t)PS2} != *export* ]] || __ptyhost_exports_ps2=yes
        typeset -g +x PS2
        __ptyhost_embed M
        __ptyhost_more=$REPLY
        PS2+=$REPLY
    fi
    __ptyhost_print P
} 2>/dev/null }

__ptyhost_unmark_ps2() {
    [[ -z $__ptyhost_more ]] || PS2=${PS2//$__ptyhost_more}
    [[ -z $__ptyhost_exports_ps2 ]] || typeset -gx PS2
    __ptyhost_more=
    __ptyhost_exports_ps2=
}

__ptyhost_command() { {
    builtin emulate -L zsh -o no_xtrace
    local REPLY text=${${1:-$3}[1,900]}
    text=${text//\\/\\\\}
    text=${text//$'\n'/\\n}
    ((++__ptyhost_count))
    __ptyhost_unmark_ps2
    __ptyhost_hook
    # Zsh prints PROMPT_EOL_MARK and a row of spaces before any hook, and those are not output.
    if [[ ${(t)PROMPT_EOL_MARK} != *(export|readonly)* ]]; then
        __ptyhost_embed "D;$__ptyhost_count;%?"
        typeset -g PROMPT_EOL_MARK=$REPLY${${PROMPT_EOL_MARK-%B%S%#%s%b}//$__ptyhost_eol}
        __ptyhost_eol=$REPLY
    else
        __ptyhost_eol=
    fi
    __ptyhost_print "C;$__ptyhost_count;$(($#1 > 0));${text//[[:cntrl:]]/ }"
} 2>/dev/null }

# Hooks that were added since the last time go between these.
__ptyhost_hook() {
    typeset -ga precmd_functions preexec_functions
    precmd_functions=(__ptyhost_before ${precmd_functions:#__ptyhost_(before|after)} __ptyhost_after)
    preexec_functions=(${preexec_functions:#__ptyhost_command} __ptyhost_command)
}

# Returns the status of the start-up files, which the first prompt may show.
__ptyhost_start() { {
    local code=$?
    () {
        builtin emulate -L zsh -o no_xtrace
        __ptyhost_print "D;0;$code"
        __ptyhost_hook
    }
    __ptyhost_after
    builtin return $code
} 2>/dev/null }

# This runs just before the first prompt, so the user's files can neither see nor drop the hooks.
zmodload -s zsh/sched && sched +0 '__ptyhost_start && :'

unset ZDOTDIR
[[ -z ${__ptyhost_zdotdir+set} ]] || export ZDOTDIR=$__ptyhost_zdotdir
if [[ $__ptyhost_files == none ]]; then
    unset __ptyhost_files __ptyhost_zdotdir
    unsetopt rcs
else
    unset __ptyhost_files __ptyhost_zdotdir
    # Zsh offers its set-up for new users by loading this module, which has so far seen our folder.
    zmodload -s zsh/newuser && zmodload -u zsh/newuser
    [[ ! -r ${ZDOTDIR-$HOME}/.zshenv ]] || builtin source ${ZDOTDIR-$HOME}/.zshenv
fi
