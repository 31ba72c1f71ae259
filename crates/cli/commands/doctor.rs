//! `doctor`: it tries what a session needs, and says how to mend what fails.

use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use ptyhost_client::{
    Client, Coverage, Error, ErrorCode, Liveness, Peril, Recording, Result, Session, Source, Spec,
    State, Status, Typed, Wait, WaitReason,
};
use semver::Version;
use serde::Serialize;

use crate::exit_code::ExitCode;
use crate::output::print;

/// Free space below this is less than one journal takes.
const LOW_SPACE: u64 = 128 << 20;
/// How long each step of the trial may take.
const TRIAL_WAIT: Duration = Duration::from_secs(10);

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

    /// Records something that works less well than it could. It does not make `doctor` fail.
    fn advise(&mut self, name: &str, detail: impl ToString, fix: impl ToString) {
        self.0.push(Check {
            name: name.to_owned(),
            ok: true,
            detail: detail.to_string(),
            fix: Some(fix.to_string()),
        });
    }

    fn space(&mut self, dir: &Path) {
        let Some(disk) = dir.ancestors().find_map(|path| nix::sys::statvfs::statvfs(path).ok())
        else {
            return;
        };
        let free = (disk.blocks_available() as u128 * disk.fragment_size() as u128) as u64;
        let detail = format!("{} has {} MiB free", dir.display(), free >> 20);
        if free < LOW_SPACE {
            let fix = "free some, with `ptyhost prune` for one; on a full disk, output is kept in memory only";
            self.fail("disk space", detail, fix);
        } else {
            self.pass("disk space", detail);
        }
    }

    fn survival(&mut self, peril: Option<Peril>) {
        match peril {
            None => self.pass("logout", "nothing here ends a session with its login".to_owned()),
            Some(peril) if peril.at_logout => self.fail("logout", peril.danger, peril.cure),
            Some(peril) => self.advise("service", peril.danger, peril.cure),
        }
    }

    async fn trial(&mut self, client: &Client) {
        let trial = async {
            let script = r#"read line; echo "got $line"; read line"#;
            let spec = Spec { cwd: Some("/".into()), ..Spec::terminal(["/bin/sh", "-c", script]) };
            let session = client.start(spec).await?;
            if let Ok(peril) = session.peril().await {
                self.survival(peril);
            }
            let echoed = echo(&session).await;
            let stopped = session.kill(Default::default()).await;
            if stopped.is_err() {
                // The trial session must not be left behind. Its script exits after one more line.
                let _ = session.send(Typed::line("")).await;
            }
            let removed = session.remove().await;
            let exit = echoed.and(stopped)?.exit;
            removed?;
            exit.ok_or_else(|| ErrorCode::Failed.because("its end was not reported"))
        };
        match trial.await {
            Ok(exit) if exit.coverage == Coverage::Full => self
                .pass("trial session", "started, answered, and was stopped and removed".to_owned()),
            Ok(_) => self.advise(
                "trial session",
                "it works, but a stop has partial coverage on this system",
                "none: a process that hides itself may outlive a stop",
            ),
            Err(error) => self.fail("trial session", &error, cure_for_trial(&error)),
        }
    }

    fn session(&mut self, status: &Status) {
        let name = &format!("session {}", status.handle());
        let id = &status.id;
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
            (_, Liveness::Responsive, _) if is_earlier_release(&status.server_version) => {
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

/// A later release needs no cure: it serves this one, and a repair would not replace it.
fn is_earlier_release(version: &str) -> bool {
    let own = Version::parse(env!("CARGO_PKG_VERSION")).expect("cargo has checked it");
    Version::parse(version).is_ok_and(|version| version < own)
}

/// What to do about a trial session that has failed with this error.
fn cure_for_trial(error: &Error) -> &'static str {
    match error {
        Error::NoPty { .. } => {
            "end some sessions or raise kernel.pty.max, and make sure that /dev/pts is mounted"
        }
        Error::Survived { .. } => {
            "let the sandbox or the security policy pass signals between your processes"
        }
        Error::NoProcessFiles { .. } => "mount /proc",
        Error::TooFewDescriptors { .. } => "raise `ulimit -Hn`",
        Error::Failed { source, .. } if is_out_of_descriptors(source) => "raise `ulimit -Hn`",
        Error::OutdatedPeer { .. } => "install this release of ptyhost there",
        _ if error.code() == ErrorCode::TimedOut => "make sure that /dev/pts is mounted and works",
        _ if error.code() == ErrorCode::Link => {
            "make sure that the command reaches the machine, and that ptyhost is on the PATH of a \
             shell there that is not interactive"
        }
        _ => {
            "make the state directory writable and give it room, or set PTYHOST_DIR to another on \
             a local disk"
        }
    }
}

fn is_out_of_descriptors(source: &Source) -> bool {
    let number = source.downcast_ref::<std::io::Error>().and_then(std::io::Error::raw_os_error);
    number == Some(Errno::EMFILE as i32) || source.downcast_ref() == Some(&Errno::EMFILE)
}

/// Types a line, and waits for the trial's program to answer.
async fn echo(session: &Session) -> Result<()> {
    session.send(Typed::line("it").timeout(TRIAL_WAIT)).await?;
    match session.wait(Wait::matching("got it")?.timeout(TRIAL_WAIT)).await?.reason {
        WaitReason::Match => Ok(()),
        _ => Err(ErrorCode::TimedOut.because("its program's output did not come through the PTY")),
    }
}

pub async fn run(client: Result<Client>, json: bool) -> Result<ExitCode> {
    let mut checks = Checks::default();
    match client {
        Err(error) => {
            checks.fail("state directory", error, "set PTYHOST_DIR to a directory of your own")
        }
        Ok(client) => {
            if let Some(dir) = client.state_dir() {
                checks.space(dir);
            }
            checks.trial(&client).await;
            for status in client.list().await.unwrap_or_default() {
                checks.session(&status);
            }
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
            if let Some(fix) = fix {
                print::line(format_args!("      fix: {fix}"))?;
            }
        }
    }
    Ok(if ok { 0 } else { 1 })
}
