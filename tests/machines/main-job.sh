# shellcheck shell=sh disable=SC2016
# The main job, and the promises about recovery, on whatever machine this runs on.
# shellcheck source=tests/machines/common.sh
. "${0%/*}/common.sh"

gives 0 ptyhost new work
gives 0 ptyhost send work 'echo "answer $((6 * 7))"' --enter
says 'answer 42' ptyhost wait work --for 'answer \d+' --timeout 1m
says '"type":"repaint"' ptyhost attach work --json </dev/null
gives 4 ptyhost new work
gives 0 ptyhost new outer -- ptyhost attach work
gives 0 ptyhost wait outer --for 'answer 42' --timeout 1m
gives 0 ptyhost send outer 'echo "typed $((6 * 9))"' --enter
gives 0 ptyhost wait work --for 'typed 54' --timeout 1m
gives 0 ptyhost kill outer
echo "ok: a terminal outlives its client"

gives 0 ptyhost repair work
kill -KILL "$(number work server_pid)"
soon says 'typed 54' ptyhost screen work
gives 0 ptyhost send work 'sh -c "echo job \$\$; while :; do sleep 1; done" &' --enter
job=$(ptyhost wait work --for 'job \d+' --timeout 1m)
says killed ptyhost kill work
soon gives 1 kill -0 "${job#job }"
gives 0 ptyhost rm work
echo "ok: repair, a killed server, kill and rm"

gives 7 ptyhost run -- sh -c 'exit 7'
says 'a b' ptyhost run --no-record -- sh -c 'echo a b'
gives 127 ptyhost run -- no-such-command
gives 0 ptyhost exec shell -- 'kept=yes'
says 'kept yes' ptyhost exec shell -- 'echo kept $kept'
gives 124 ptyhost exec shell --timeout 200ms -- 'sleep 9999'
says cancelled ptyhost exec shell --cancel
gives 3 ptyhost exec shell -- 'also=this; exit 3'
gives 4 ptyhost exec shell -- 'exit 4'
says 'yes this' ptyhost exec shell -- 'echo $kept $also'
gives 0 ptyhost kill shell
echo "ok: run and exec"

for signal in KILL STOP; do
    gives 0 ptyhost new job -- sh -c 'read line; echo "got $line"; exit 7'
    kill -$signal "$(number job keeper_pid)"
    gives 0 ptyhost send job it --enter
    gives 7 ptyhost wait job
    says 'got it' ptyhost logs job
    says 'still here' ptyhost run --name job -- sh -c "kill -$signal \$PPID; echo still here; exit 3"
    # Where nothing can adopt orphans, as in gVisor, a parent that is killed takes the code with it.
    case $signal$(ptyhost doctor) in KILL*'partial coverage'*) ;; *) gives 3 ptyhost wait job ;; esac
done
gives 0 ptyhost new job -- sh -c 'read line'
kill -STOP "$(number job server_pid)"
says killed ptyhost kill job
echo "ok: a killed or frozen host process costs no result"

gives 0 ptyhost doctor
echo "ok: doctor"
