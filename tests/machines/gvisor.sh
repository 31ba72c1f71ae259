# shellcheck shell=bash disable=SC2016
# gVisor has no OFD locks, pidfds or signal masks, and does not show what a process waits for.
# shellcheck source=tests/machines/common.sh
. "${0%/*}/common.sh"

sh "${0%/*}/main-job.sh"

gives 0 ptyhost new asks -- sh -c 'echo ready; read line'
gives 0 ptyhost wait asks --for ready
soon says '"activity":"unknown"' ptyhost status asks --json
gives 4 ptyhost kill asks --if-idle
gives 4 ptyhost wait asks --input
gives 0 ptyhost kill asks
echo "ok: what cannot be observed is unknown, or refused"

gives 0 ptyhost new shell -- bash --norc
gives 0 ptyhost wait shell --idle --timeout 1m
gives 0 ptyhost send shell 'sh -c "echo begun \$\$; exec sleep 9999"' --enter
gives 0 ptyhost wait shell --for 'begun \d'
gives 4 ptyhost kill shell --if-idle
gives 0 timeout 20 ptyhost kill shell --grace 1h
gives 0 ptyhost new next -- bash -c 'ptyhost report idle; sleep 9999'
soon says '"command":"sleep"' ptyhost status next --json
gives 4 ptyhost kill next --if-idle
gives 0 ptyhost kill next
echo "ok: a prompt is idle, and a job is not"

gives 0 ptyhost new tidy -- bash -c 'trap "sleep 0.3; echo tidied; exit" TERM; setsid -f sleep 9998; echo ready; while :; do sleep 0.1; done'
gives 0 ptyhost wait tidy --for ready
gives 0 ptyhost kill tidy --grace 1m
says tidied ptyhost logs tidy
# The host's own processes end meanwhile, so a file may be missing.
! grep -qsa 'sleep.999[8]' /proc/[0-9]*/cmdline || fail "the daemon outlived the stop"
echo "ok: a stop lets a clean-up finish, and finds a daemon"

[ "$(ptyhost run -- seq 300000 | md5sum)" = "$(seq 300000 | md5sum)" ] || fail "a flood came through changed"
[ "$(ptyhost run --tty -- seq 100000 </dev/null | tr -d '\r' | md5sum)" = "$(seq 100000 | md5sum)" ] || fail "a terminal's flood came through changed"
echo "ok: floods are exact"
