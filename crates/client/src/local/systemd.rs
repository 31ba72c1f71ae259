//! Where systemd lets a session live longest.
//!
//! `setsid` does not leave a cgroup, so a session would end with the service that started it. A
//! scope of its own cures that. But a user's scopes end with the user's manager, soon after the last
//! logout unless the user lingers, while a login's own scope outlasts it unless the administrator
//! has said otherwise. So a session leaves a login only for a manager that stays.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ptyhost_protocol::{Peril, Pid, SessionId, Spec};
use ptyhost_store::Folder;
use ptyhost_system::{os, process};

use crate::Result;
use crate::blocking::blocking;

const RUNTIME_VARIABLE: &str = "XDG_RUNTIME_DIR";

/// The kind of unit that a process is in.
#[derive(Debug, PartialEq, Eq)]
enum Place {
    /// A login of this user.
    Login(u32),
    /// Under the manager of this user.
    Manager(u32),
    /// This service of the system's.
    Service(String),
    /// Anything else, such as a scope of the system's or a container.
    Other,
}

impl Place {
    fn of(pid: Pid) -> Place {
        Place::parse(&fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default())
    }

    fn parse(cgroups: &str) -> Place {
        let path = |key| cgroups.lines().find_map(|line| line.split_once(':')?.1.strip_prefix(key));
        let path = path("name=systemd:").or_else(|| path(":")).unwrap_or_default();
        let user_in = |part: &str| part.strip_prefix("user-")?.strip_suffix(".slice")?.parse().ok();
        let unit = path.split('/').find(|part| !part.is_empty() && !part.ends_with(".slice"));
        match (unit.unwrap_or_default(), path.split('/').find_map(user_in)) {
            (unit, Some(user)) if unit.starts_with("session-") => Place::Login(user),
            (unit, Some(user)) if unit.starts_with("user@") => Place::Manager(user),
            (unit, _) if unit.ends_with(".service") => Place::Service(unit.to_owned()),
            _ => Place::Other,
        }
    }
}

fn is_running() -> bool {
    Path::new("/run/systemd/system").exists()
}

/// A user from a directory service is known to a static binary only through the login's variable.
fn user_name() -> String {
    os::own_user().map(|user| user.name).or_else(|| std::env::var("USER").ok()).unwrap_or_default()
}

fn lingers() -> bool {
    Path::new("/var/lib/systemd/linger").join(user_name()).is_file()
}

/// Whose manager a new session gets its scope from.
#[derive(Debug, PartialEq, Eq)]
pub enum Scope {
    User,
    System,
}

impl Scope {
    /// `None` if a session is safest where its creator is.
    pub fn wanted() -> Option<Scope> {
        if !is_running() {
            return None;
        }
        Scope::choose(Place::of(process::own_pid()), process::own_uid(), lingers())
    }

    fn choose(place: Place, user: u32, lingers: bool) -> Option<Scope> {
        match place {
            Place::Other => None,
            Place::Login(own) if own == user && !lingers => None,
            _ if user == 0 => Some(Scope::System),
            Place::Manager(own) if own == user => Some(Scope::User),
            _ => lingers.then_some(Scope::User),
        }
    }

    /// The command that runs its further arguments in the scope. A variable that is set only for
    /// `systemd-run` gets its old value back through `spec`.
    pub fn command(self, id: &SessionId, spec: &mut Spec) -> Command {
        let mut command = Command::new("systemd-run");
        command.args(["--scope", "--quiet", "--collect", "--no-ask-password"]);
        command
            .arg(format!("--unit=ptyhost-{id}"))
            .arg(format!("--description=ptyhost session {id}"));
        // Without it, systemd 253 stops the whole scope when the kernel kills one process for memory.
        command.arg("--property=Delegate=yes");
        if self == Scope::User {
            // A service of the system's has no such variable, and `su` leaves another user's.
            let runtime = PathBuf::from(format!("/run/user/{}", process::own_uid()));
            command.arg("--user").env(RUNTIME_VARIABLE, runtime);
            spec.env.insert(0, (RUNTIME_VARIABLE.into(), std::env::var_os(RUNTIME_VARIABLE)));
        }
        command
    }
}

/// What in systemd's set-up will end this session.
pub async fn peril(folder: &Folder) -> Result<Option<Peril>> {
    if !is_running() {
        return Ok(None);
    }
    let keeper = folder.read_record().ok().and_then(|record| record.keeper);
    let Some(keeper) = keeper else { return Ok(None) };
    blocking(move || Ok(peril_in(Place::of(keeper.pid)))).await
}

fn peril_in(place: Place) -> Option<Peril> {
    let danger = match &place {
        Place::Login(_) if kills_at_logout() => {
            "systemd will end the session when you log out, since KillUserProcesses is on"
                .to_owned()
        }
        Place::Manager(_) if !lingers() => {
            "systemd will end the session at your last logout, with your user manager".to_owned()
        }
        Place::Service(unit) if kills_at_stop(unit) => {
            format!("systemd will end the session when {unit} stops")
        }
        _ => return None,
    };
    let cure = if lingers() {
        "make `systemd-run --user --scope true` work, and start it again".to_owned()
    } else {
        format!("run `loginctl enable-linger {}`, and start it again", user_name())
    };
    Some(Peril { danger, cure, at_logout: !matches!(place, Place::Service(_)) })
}

fn output_of(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    String::from_utf8_lossy(&output.map(|output| output.stdout).unwrap_or_default()).into_owned()
}

fn kills_at_stop(unit: &str) -> bool {
    let mode = output_of("systemctl", &["show", "--property=KillMode", "--value", "--", unit]);
    matches!(mode.trim(), "control-group" | "mixed")
}

/// logind is asked, since the default is chosen when it is built and is in no file.
fn kills_at_logout() -> bool {
    let logind =
        ["org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager"];
    let settings = ["KillExcludeUsers", "KillOnlyUsers", "KillUserProcesses"];
    let answer =
        output_of("busctl", &[&["--timeout=2", "get-property"][..], &logind, &settings].concat());
    applies_to(&answer, &user_name())
}

/// Reads lines such as `as 1 "root"` and `b true`, and decides as logind does.
fn applies_to(settings: &str, user: &str) -> bool {
    let [excluded, only, all] = settings.lines().collect::<Vec<_>>()[..] else { return false };
    let names = |list: &str| list.contains(&format!("\"{user}\""));
    let is_excluded = names(excluded) || (excluded == "as 0" && user == "root");
    if is_excluded {
        return false;
    }
    if only == "as 0" { all == "b true" } else { names(only) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_moves_only_to_where_it_is_safer() {
        let login = "0::/user.slice/user-1000.slice/session-4.scope";
        let desktop = "0::/user.slice/user-1000.slice/user@1000.service/app.slice/term.scope";
        let service = "3:cpu:/\n1:name=systemd:/system.slice/agent.service/worker\n0::/";
        for (cgroups, user, lingers, scope) in [
            (login, 1000, false, None),
            (login, 1000, true, Some(Scope::User)),
            (login, 0, false, Some(Scope::System)),
            (desktop, 1000, false, Some(Scope::User)),
            (service, 1000, false, None),
            (service, 1000, true, Some(Scope::User)),
            (service, 0, false, Some(Scope::System)),
            ("0::/", 0, true, None),
        ] {
            assert_eq!(Scope::choose(Place::parse(cgroups), user, lingers), scope, "{cgroups}");
        }
    }

    #[test]
    fn loginds_lists_count_before_its_switch() {
        let kills = |settings: &str| ["dev", "root"].map(|user| applies_to(settings, user));
        assert_eq!(kills("as 0\nas 0\nb false\n"), [false, false]);
        assert_eq!(kills("as 0\nas 0\nb true\n"), [true, false]);
        assert_eq!(kills("as 1 \"dev\"\nas 0\nb true\n"), [false, true]);
        assert_eq!(kills("as 0\nas 1 \"dev\"\nb false\n"), [true, false]);
    }
}
