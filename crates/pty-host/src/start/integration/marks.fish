# Fish reads this after the user's configuration. fish.rs sets the key in front of it.

# Fish cannot close a descriptor, so the key came in this file, which it has read whole by now.
builtin true >(builtin status current-filename)

set -g __ptyhost_count 0
set -g __ptyhost_code 0
# `command` while one runs, `reported` from its D mark to the prompt, and `prompt` there.
set -g __ptyhost_state prompt

function __ptyhost_print
    builtin printf '\e]7770;%s;%s\a' $__ptyhost_key $argv >/dev/tty
end

function __ptyhost_command --on-event fish_preexec
    set -g __ptyhost_count (builtin math $__ptyhost_count + 1)
    set -g __ptyhost_state command
    # A substitution splits at newlines, and `string join` then writes them out.
    set -l lines (builtin string sub --length 900 -- $argv[1])
    set lines (builtin string replace --all -- \\ \\\\ $lines)
    set lines (builtin string replace --all --regex -- '\p{Cc}' ' ' $lines)
    __ptyhost_print "C;$__ptyhost_count;1;"(builtin string join -- '\n' $lines)
end

function __ptyhost_done --on-event fish_postexec
    set -g __ptyhost_code $status
    set -g __ptyhost_state reported
    __ptyhost_print "D;$__ptyhost_count;$__ptyhost_code"
end

# After Ctrl-C or a syntax error fish draws a prompt without the event for one.
function __ptyhost_prompt --on-event fish_prompt --on-event fish_cancel --on-event fish_posterror
    switch $__ptyhost_state
        case command
            return
        case prompt
            __ptyhost_print "D;$__ptyhost_count;$__ptyhost_code"
    end
    set -g __ptyhost_state prompt
    __ptyhost_print P
end
