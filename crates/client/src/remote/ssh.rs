//! Running ssh as a pipe, whatever the user's settings for a login are.

use std::process::{Command, Stdio};

/// What makes sense only for a person's login. Forwarded ports stay, but may be taken already by
/// another of the user's connections.
const OVERRIDES: &[&str] = &[
    "-T",
    "-oRemoteCommand=none",
    "-oPermitLocalCommand=no",
    "-oEscapeChar=none",
    "-oExitOnForwardFailure=no",
];

/// What to do about a connection that the user's settings share between logins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// As the settings say.
    Usual,
    /// The first ssh would carry the others itself, and they would be cut when it is ended, as by
    /// Ctrl-C. So the connection gets a process of its own, which leaves after the last of them.
    Detached,
    /// The shared connection has gone silent, and would swallow each new try.
    Bypassed,
}

impl Sharing {
    /// Asks ssh what its settings come to. It connects to nothing.
    pub fn of(host: &str) -> Sharing {
        let output = Command::new("ssh").args(["-G", host]).stdin(Stdio::null()).output();
        let settings = output.map(|output| output.stdout).unwrap_or_default();
        let has =
            |line: &str| settings.split(|&byte| byte == b'\n').any(|own| own == line.as_bytes());
        if has("controlpersist no") && !has("controlmaster false") {
            Sharing::Detached
        } else {
            Sharing::Usual
        }
    }
}

/// `ssh HOST`, to which the remote command is yet to be added.
pub fn command(host: &str, sharing: Sharing) -> Command {
    let mut command = Command::new("ssh");
    command.args(OVERRIDES).args(match sharing {
        Sharing::Usual => None,
        Sharing::Detached => Some("-oControlPersist=1"),
        Sharing::Bypassed => Some("-oControlPath=none"),
    });
    command.arg(host);
    command
}
