#!/bin/sh
# The first process of a machine that has only BusyBox's shell and ptyhost.
export PATH=/bin HOME=/home
mkdir -p /dev /proc /home
mount -t devtmpfs none /dev
mount -t proc none /proc
mkdir /dev/pts
mount -t devpts none /dev/pts
exec >/dev/console 2>&1 </dev/null
uname -m -r
sh /checks/main-job.sh && echo 'all checks passed'
poweroff -f
