//! Another machine: a real sshd on a loopback port.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::Child;
use std::sync::{Arc, Mutex};

use super::*;

/// Makes the keys, the settings of both ends, and an `ssh` that reads only those.
const SET_UP: &str = r#"
set -e
for key in host user stranger; do ssh-keygen -q -t ed25519 -N '' -f $key; done
cat >sshd_config <<END
HostKey $T/host
AuthorizedKeysFile $T/user.pub
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
SetEnv T=$T HOME=$T PTYHOST_DIR=$T/far PATH=$T/bin:/usr/bin:/bin
END
echo "box $(cat host.pub)" >known_hosts
cat >ssh_config <<END
Host locked
  IdentityFile $T/stranger
Host box
  IdentityFile $T/user
Host *
  HostName 127.0.0.1
  Port $PORT
  HostKeyAlias box
  UserKnownHostsFile $T/known_hosts
  IdentitiesOnly yes
  BatchMode yes
  KexAlgorithms curve25519-sha256
END
mkdir bin
ln -s "$(command -v ptyhost)" bin/ptyhost
printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(command -v ssh)" $T/ssh_config >bin/ssh
chmod +x bin/ssh
# Run by root, sshd wants the empty directory that its service would have made.
[ $(id -u) != 0 ] || mkdir -p /run/sshd
"#;

/// The machine `box`. Each connection to its port gets an sshd of its own, as under inetd, so the
/// test holds every link and can cut it.
pub struct Machine {
    pub world: World,
    port: u16,
    links: Arc<Mutex<Links>>,
}

#[derive(Default)]
struct Links {
    open: Vec<(TcpStream, Child)>,
    down: bool,
    closed: bool,
}

impl Machine {
    pub fn new() -> Machine {
        let (mut world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = listener.local_addr().unwrap().port();
        world.sh(&format!("PORT={port}{SET_UP}")).ok();
        world.binary = world.path("bin/ptyhost");
        let mut sshd = world.program("/usr/sbin/sshd");
        sshd.args(["-i", "-E", "sshd.log", "-f"]).arg(world.path("sshd_config"));
        let links = Arc::new(Mutex::new(Links::default()));
        let shared = links.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let mut links = shared.lock().unwrap();
                let end = || OwnedFd::from(stream.try_clone().unwrap());
                if links.closed {
                    return;
                } else if !links.down {
                    let child = sshd.stdin(end()).stdout(end()).spawn().expect("OpenSSH's sshd");
                    links.open.push((stream, child));
                }
            }
        });
        Machine { world, port, links }
    }

    /// Cuts every link, and turns new ones away.
    pub fn cut(&self) {
        let mut links = self.links.lock().unwrap();
        links.down = true;
        for (stream, mut sshd) in links.open.drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
            sshd.wait().unwrap();
        }
    }

    pub fn mend(&self) {
        self.links.lock().unwrap().down = false;
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        self.world.spawn(&[&["--on", "box"], args].concat())
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.spawn(args).finish().ok()
    }

    /// Runs `ptyhost WORDS` as someone who sits at that machine.
    #[track_caller]
    pub fn there(&self, words: &str) -> String {
        self.world.sh(&format!("PTYHOST_DIR=$T/far ptyhost {words}")).ok()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.cut();
        self.links.lock().unwrap().closed = true;
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
