# shellcheck shell=sh
# What the checks share. They need nothing but a POSIX shell and ptyhost.

set -eu

fail() {
    echo "FAILED: $*"
    exit 1
}

# says TEXT COMMAND...: the command's output has this text, whatever its code.
says() {
    wanted=$1
    shift
    said=$("$@" 2>&1) || :
    case $said in *"$wanted"*) ;; *) fail "$* did not say \"$wanted\": $said" ;; esac
}

# gives CODE COMMAND...: the command exits with this code.
gives() {
    wanted=$1 code=0
    shift
    said=$("$@" 2>&1) || code=$?
    [ "$code" = "$wanted" ] || fail "$* gave $code, not $wanted: $said"
}

# soon CHECK ARGUMENT...: the check comes to hold within a minute or so.
soon() {
    tries=0
    until ("$@") >/dev/null; do
        [ $((tries += 1)) -lt 300 ] || { "$@" && return; }
        sleep 0.2
    done
}

# number SESSION FIELD: a number in the status, once the server answers.
number() {
    soon says '"liveness":"responsive"' ptyhost status "$1" --json
    status=$(ptyhost status "$1" --json)
    status=${status##*\""$2"\":}
    echo "${status%%[!0-9]*}"
}
