//! `doctor`: it tries what a session needs, and says how to mend what fails.

use std::path::Path;
use std::time::Duration;

use ptyhost_client::protocol::{Coverage, Recording};
use ptyhost_client::{Client, ErrorCode, Liveness, Result, Spec, State, Status, Wait};
use serde::Serialize;

use super::Code;
use crate::print;

/// Less room than one journal takes.
const LOW_SPACE: u64 = 128 << 20;

#[derive(Serialize)]
struct Check {
    name: String,
    ok: bool,
    detail: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn pass(&mut self, name: &str, detail: String) {
        self.0.push(Check { name: name.to_owned(), ok: true, detail, fix: None });
    }

    fn fail(&mut self, name: &str, detail: impl ToString, fix: impl ToString) {
        self.0.push(Check {
            name: name.to_owned(),
            ok: false,
            detail: detail.to_string(),
            fix: Some(fix.to_string()),
        });
    }

    /// Something that works less well than it could, and fails nothing.
    fn advise(&mut self, name: &str, detail: impl ToString, fix: impl ToString) {
        self.fail(name, detail, fix);
        self.0.iter_mut().rev().take(1).for_each(|check| check.ok = true);
    }

    fn space(&mut self, dir: &Path) {
        let Some(disk) = dir.ancestors().find_map(|path| nix::sys::statvfs::statvfs(path).ok())
        else {
            return;
        };
        let free = (disk.blocks_available() as u128 * disk.fragment_size() as u128) as u64;
        let detail = format!("{} has {} MiB free", dir.display(), free >> 20);
        match free < LOW_SPACE {
            true => self.fail("disk space", detail, "free some, with `ptyhost prune` for one; on a full disk, output is kept in memory only"),
            false => self.pass("disk space", detail),
        }
    }

    fn logout(&mut self) {
        let user = nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten();
        let Some(user) = user.filter(|_| Path::new("/run/systemd/system").exists()) else { return };
        match Path::new("/var/lib/systemd/linger").join(&user.name).exists() {
            true => {
                self.pass("logout", "systemd keeps your sessions after your last logout".to_owned())
            }
            false => self.advise(
                "logout",
                "systemd may end your sessions at your last logout",
                "run `loginctl enable-linger`",
            ),
        }
    }

    async fn trial(&mut self, client: &Client) {
        let trial = async {
            let session = client
                .start(Spec {
                    cwd: Some("/".into()),
                    ..Spec::terminal(["/bin/sh", "-c", "exit 0"])
                })
                .await?;
            let waited = session
                .wait(Wait { timeout: Some(Duration::from_secs(10)), ..Wait::default() })
                .await?;
            session.kill(Default::default()).await?;
            session.remove().await?;
            waited.exit.ok_or_else(|| ErrorCode::Failed.because("its end was not reported"))
        };
        match trial.await {
            Ok(exit) if exit.coverage == Coverage::Full => {
                self.pass("trial session", "started, ended and was removed".to_owned())
            }
            Ok(_) => self.advise(
                "trial session",
                "it works, but a stop has partial coverage on this system",
                "none: a process that hides itself may outlive a stop",
            ),
            Err(error) => {
                let fix = match error.code {
                    ErrorCode::Link => {
                        "make sure that the command reaches the machine, and that ptyhost is on the PATH of a shell there that is not interactive"
                    }
                    _ if error.message.contains("PTY") => {
                        "end some sessions or raise kernel.pty.max, and make sure that /dev/pts is mounted"
                    }
                    _ if error.message.contains("open files") => "raise `ulimit -Hn`",
                    _ => {
                        "make the state directory writable and give it room, or set PTYHOST_DIR to another on a local disk"
                    }
                };
                self.fail("trial session", error, fix);
            }
        }
    }

    fn session(&mut self, status: &Status) {
        let (name, id) = (&format!("session {}", status.handle()), &status.id);
        let repair = format!("run `ptyhost repair {id}`");
        match (status.state, status.liveness, &status.problem) {
            (_, Liveness::Unresponsive, _) => self.fail(name, "its host does not answer", repair),
            (_, Liveness::Responsive, Some(problem)) if status.recording == Recording::Degraded => {
                self.fail(
                    name,
                    problem,
                    "free some disk space, or make the state directory writable",
                );
            }
            (_, _, Some(problem)) => self.advise(
                name,
                problem,
                format!("run `ptyhost rm {id}` once it is of no more use"),
            ),
            (State::Lost, ..) => self.advise(
                name,
                "its host vanished",
                format!("run `ptyhost restart {id}` or `ptyhost rm {id}`"),
            ),
            (_, Liveness::Responsive, _) if status.keeper_pid.is_none() => {
                self.advise(
                    name,
                    "its keeper has died, so its server cannot be replaced",
                    "start it again when that suits you",
                );
            }
            (_, Liveness::Responsive, _) if status.server_version != env!("CARGO_PKG_VERSION") => {
                self.advise(
                    name,
                    format!("its server is version {}", status.server_version),
                    repair,
                );
            }
            _ => {}
        }
    }
}

pub async fn run(client: Result<Client>, json: bool) -> Result<Code> {
    let mut checks = Checks::default();
    match client {
        Err(error) => {
            checks.fail("state directory", error, "set PTYHOST_DIR to a directory of your own")
        }
        Ok(client) => {
            if let Some(dir) = client.state_dir() {
                checks.space(dir);
                checks.logout();
            }
            checks.trial(&client).await;
            client.list().await.iter().flatten().for_each(|status| checks.session(status));
        }
    }
    let ok = checks.0.iter().all(|check| check.ok);
    if json {
        print::json(&serde_json::json!({ "ok": ok, "checks": checks.0 }))?;
    } else {
        for Check { name, ok, detail, fix } in &checks.0 {
            let verdict = if !ok {
                "FAIL"
            } else if fix.is_some() {
                "note"
            } else {
                "ok"
            };
            print::line(format_args!("{verdict:4}  {name}: {detail}"))?;
            fix.iter().try_for_each(|fix| print::line(format_args!("      fix: {fix}")))?;
        }
    }
    Ok((!ok).into())
}
