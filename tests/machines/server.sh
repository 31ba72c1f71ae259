# shellcheck shell=bash disable=SC2016
# A stock Debian server with systemd, sshd and sudo. This runs as root; `dev` is an ordinary user.
# shellcheck source=tests/machines/common.sh
. "${0%/*}/common.sh"

export HOME=/root
uname -r
systemctl --version | sed 1q
useradd --create-home --uid 1000 --shell /bin/bash --groups sudo dev
echo dev:password | chpasswd
mkdir -p /root/.ssh /home/dev/.ssh
ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
cp /root/.ssh/id_ed25519.pub /home/dev/.ssh/authorized_keys
chown -R dev: /home/dev/.ssh
printf '%s\n' 'User dev' 'HostName 127.0.0.1' 'StrictHostKeyChecking accept-new' 'KexAlgorithms curve25519-sha256' >/root/.ssh/config

# A whole login, and its logout.
login() { ssh -n box "$@"; }
# The same user with no login, so that looking changes nothing.
dev() { setpriv --reuid dev --regid dev --init-groups env -i -C /home/dev HOME=/home/dev PATH="$PATH" "$@"; }
is_running() { soon says '"state":"running","liveness":"responsive"' dev ptyhost status "$1" --json; }
cgroup() { cat "/proc/$("$@" --json | jq .keeper_pid)/cgroup"; }
# Any process that is left in a login keeps the user's manager up, and would hide a fault.
start_afresh() {
    loginctl terminate-user dev 2>/dev/null || :
    soon says inactive systemctl is-active user@1000.service
}
# logind stops the user's manager 10 s after the last logout.
outwait_logind() { sleep 20; }

soon gives 0 login true

gives 0 login ptyhost new plain -- sleep 9999
outwait_logind
is_running plain
says /session- cgroup dev ptyhost status plain
gives 0 login ptyhost doctor
gives 0 dev ptyhost kill plain
start_afresh
gives 0 ptyhost --on box new far -- sleep 9999
outwait_logind
is_running far
gives 0 dev ptyhost kill far
echo "ok: a session survives logout, also one made through --on"

says 'enable-linger dev' login 'systemd-run --user --quiet --pipe ptyhost new doomed -- sleep 9999'
gives 1 login 'systemd-run --user --quiet --pipe ptyhost doctor'
says 'when plain.service stops' systemd-run --quiet --pipe --uid dev --unit plain ptyhost new doomed-too -- sleep 9999
echo "ok: a service of a user who does not linger is told what will end its session"

mkdir -p /etc/systemd/logind.conf.d
printf '[Login]\nKillUserProcesses=yes\n' >/etc/systemd/logind.conf.d/kill.conf
start_afresh
systemctl restart systemd-logind
says 'KillUserProcesses is on; to prevent that, run `loginctl enable-linger dev`' login ptyhost new doomed -- sleep 9999
soon says '"liveness":"gone"' dev ptyhost status doomed --json
says 'enable-linger dev' ptyhost --on box new doomed -- sleep 9999
gives 1 login ptyhost doctor
gives 1 ptyhost --on box doctor
echo "ok: under KillUserProcesses=yes, new gives the cure and doctor fails"

loginctl enable-linger dev
soon gives 0 systemctl is-active user@1000.service
[ -z "$(login ptyhost new lingering -- sleep 9999 2>&1 >/dev/null)" ] || fail "new warned a user who lingers"
gives 0 ptyhost --on box new far -- sleep 9999
gives 0 login ptyhost doctor
gives 3 login 'echo 3 | ptyhost run -- sh -c "read code; exit \$code"'
outwait_logind
is_running lingering
is_running far
rm /etc/systemd/logind.conf.d/kill.conf
systemctl restart systemd-logind
gives 0 login ptyhost new stock -- sleep 9999
outwait_logind
is_running stock
says /ptyhost- cgroup dev ptyhost status stock
echo "ok: with lingering a session survives logout, whatever KillUserProcesses says"

cat >/home/maker <<'END'
ptyhost new "$1" -- sh -c 'echo "runtime=$XDG_RUNTIME_DIR."; exec sleep 9999'
exec sleep 9999
END
gives 0 login systemd-run --user --unit maker sh /home/maker by-user
gives 0 systemd-run --unit for-dev --uid dev sh /home/maker by-system
gives 0 systemd-run --unit for-root --uid root sh /home/maker by-root
soon says runtime=/run/user/1000. dev ptyhost logs by-user
soon says runtime=. dev ptyhost logs by-system
soon says runtime=. ptyhost logs by-root
gives 0 login systemctl --user stop maker
gives 0 systemctl stop for-dev for-root
is_running by-user
is_running by-system
says '"state":"running"' ptyhost status by-root --json
echo "ok: a session survives the stop of the user's or the system's service that made it"

gives 0 login ptyhost new hungry -- bash --norc
scope=$(cgroup dev ptyhost status hungry)
says yes login systemctl --user show --value --property=Delegate "${scope##*/}"
gives 0 dev ptyhost send hungry '(echo 1000 >/proc/self/oom_score_adj; exec tail /dev/zero); echo "gave $?"' --enter
says 'gave 137' dev ptyhost wait hungry --for 'gave \d+' --timeout 5m
gives 0 dev ptyhost wait hungry --quiet 3s
is_running hungry
gives 0 dev ptyhost kill hungry
says 'Out of memory' dmesg
echo "ok: a child that the kernel kills for memory takes only itself"

gives 0 login sh /checks/main-job.sh
echo "ok: the main job and the promises about recovery"

sysctl -q kernel.yama.ptrace_scope=1
mount -o remount,hidepid=2 /proc
gives 0 login ptyhost new direct -- "sudo -k sh -c 'sleep 6; exit 7'"
gives 0 login ptyhost new typed -- dash
gives 0 dev ptyhost wait typed --idle --timeout 1m
gives 0 dev ptyhost send typed "sudo -k sh -c 'sleep 6; exit 7'; exit" --enter
for session in direct typed; do
    gives 0 dev ptyhost wait $session --for 'password for dev' --timeout 1m
    gives 0 dev ptyhost wait $session --input --timeout 1m
    gives 0 dev ptyhost wait $session --quiet 3s
    says '"activity":"waiting"' dev ptyhost status $session --json
    gives 0 dev ptyhost send $session password --enter
    gives 7 dev ptyhost wait $session --timeout 1m
done
gives 0 login ptyhost new asks -- sudo -k true
gives 0 dev ptyhost wait asks --input --timeout 1m
gives 0 dev ptyhost kill asks
gives 1 pgrep -x sudo
echo "ok: with Yama and hidepid=2, sudo is waiting, gives its code, and can be stopped"

echo 'all checks passed'
