//! What clients ask to have changed.

use std::ffi::OsStr;
use std::path::Path;
use std::str::FromStr;

use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_system::{Moment, os, process};

use super::Session;
use crate::saved::{Held, Saved};
use crate::turn::ExitWatch;

/// The most holds of one session.
const MAX_HOLDS: usize = 1024;

impl Session {
    /// Refuses unless the program runs and no stop has begun. Work that is declared after that
    /// would be accepted and then lost.
    pub fn require_running(&self) -> Result<(), Refusal> {
        let id = self.folder.id();
        if self.has_ended() {
            Err(Refusal::ended(id))
        } else if self.is_settling() {
            Err(ErrorCode::Busy.because(format!("session {id} is being stopped")))
        } else {
            Ok(())
        }
    }

    /// Makes a change and saves it, or makes none. `None` means that another process has the lock
    /// on a name, and the change is to be tried again.
    pub fn change(&mut self, change: Change, by: Sender) -> Result<Option<()>, Refusal> {
        let before = self.saved.clone();
        let happening = match change {
            Change::Retitle(change) => {
                let Some(happening) = self.folder.retitle(&mut self.saved.record, change, by)?
                else {
                    return Ok(None);
                };
                self.record_now();
                Some(happening)
            }
            // The terminal itself keeps its size, so there is nothing to take back.
            Change::Resize(size) => {
                self.require_running()?;
                self.resize(size);
                return Ok(Some(()));
            }
            Change::Detach => None,
            Change::Hold(hold) => Some(self.hold(hold, by)?),
            Change::Release(id) => Some(self.release(id, by)?),
            Change::Report(declared, text) => {
                self.require_running()?;
                text.iter().try_for_each(|text| check_text("report", text))?;
                // To say once more that it is idle is no sign of work.
                let earlier = self.saved.live.signs.report.as_ref().map(|(earlier, _)| *earlier);
                self.touches += u64::from(earlier != Some(declared));
                self.note_report(declared, text, by.pid);
                None
            }
            Change::Adopt(owner) => Some(self.adopt(owner, by)?),
        };
        self.save_or_undo(before)?;
        happening.into_iter().for_each(|happening| self.log(happening));
        Ok(Some(()))
    }

    /// Saves what a client has asked for. What cannot be saved is taken back and refused, since the
    /// next server would not know of it.
    pub(super) fn save_or_undo(&mut self, before: Saved) -> Result<(), Refusal> {
        self.decided();
        let Err(refusal) = self.try_save() else { return Ok(()) };
        if let Some(name) = &before.record.name {
            let _ = self.folder.rename(self.record().name.as_ref(), name);
        }
        self.saved = before;
        self.watch_owner();
        Err(refusal)
    }

    fn hold(
        &mut self,
        Hold { id, reason, lasts, process }: Hold,
        by: Sender,
    ) -> Result<Happening, Refusal> {
        self.require_running()?;
        check_text("reason", &reason)?;
        self.saved.live.holds.retain(|hold| hold.id != id);
        if self.saved.live.holds.len() >= MAX_HOLDS && self.holds().len() >= MAX_HOLDS {
            return Err(
                ErrorCode::Refused.because(format!("a session can have {MAX_HOLDS} holds at most"))
            );
        }
        let happening = Happening::Held { hold: id.clone(), reason: reason.clone(), by };
        let until = lasts.map(|lasts| Moment::now() + lasts);
        self.saved.live.holds.push(Held { id, reason, until, process });
        self.touches += 1;
        Ok(happening)
    }

    fn release(&mut self, id: HoldId, by: Sender) -> Result<Happening, Refusal> {
        let holds = &mut self.saved.live.holds;
        let Some(index) = holds.iter().position(|hold| hold.id == id) else {
            let session = self.folder.id();
            return Err(ErrorCode::Failed.because(format!("session {session} has no hold {id}")));
        };
        holds.remove(index);
        Ok(Happening::Released { hold: id, by })
    }

    fn adopt(&mut self, owner: Option<Known>, by: Sender) -> Result<Happening, Refusal> {
        // What an ended program left running still has an owner.
        if self.is_over() || self.is_settling() || self.record().service {
            self.require_running()?;
        }
        if let Some(owner) = owner.as_ref().filter(|owner| !process::is_alive(&owner.identity)) {
            return Err(Refusal::usage(format!("no process has pid {}", owner.identity.pid)));
        }
        let happening = Happening::Adopted { owner: owner.as_ref().map(Process::from), by };
        (self.saved.record.owner, self.saved.live.owner_gone) = (owner, None);
        self.watch_owner();
        self.record_now();
        Ok(happening)
    }

    fn watch_owner(&mut self) {
        self.owner =
            ExitWatch::new(self.record().owner.as_ref().map(|owner| owner.identity.clone()));
    }

    /// Signals each process of the foreground job.
    pub fn signal(&mut self, name: &str, by: Sender) -> Result<Vec<Pid>, Refusal> {
        let signal = Signal::from_str(name)
            .map_err(|_| Refusal::usage(format!("{name:?} is not a signal")))?;
        let foreground = self.foreground().ok_or_else(|| Refusal::ended(self.folder.id()))?;
        let mut job = self.tree().members;
        if self.hides_foreground() && job.iter().any(|stat| stat.group != foreground) {
            return Err(ErrorCode::Refused.because(
                "this system does not show which of the session's jobs is in the foreground",
            ));
        }
        // A stop that follows is the sender's wish, not the suspend key's doing.
        self.saved.live.suspension = None;
        let shell = (self.record().kind == Kind::ScriptShell).then_some(foreground);
        job.retain(|stat| stat.group == foreground && Some(stat.pid) != shell);
        job.retain(|stat| !self.saved.live.shell.before.contains(&(stat.pid, stat.start)));
        job.retain(|stat| os::send_signal(&stat.identity(), &[signal]).unwrap_or(false));
        let pids: Vec<Pid> = job.iter().map(|stat| stat.pid).collect();
        let listed = pids.iter().copied().take(MAX_LISTED).collect();
        self.log(Happening::Signalled { signal: name.to_owned(), pids: listed, by: by.clone() });
        self.signalled = Some((signal as i32, by));
        self.touches += 1;
        self.changes += 1;
        Ok(pids)
    }

    /// Learns what a viewer's terminal said of itself.
    pub fn learn_theme(&mut self, new: Theme) {
        let old = self.saved.live.theme;
        self.saved.live.theme = Theme {
            foreground: new.foreground.or(old.foreground),
            background: new.background.or(old.background),
            cell: new.cell.or(old.cell),
        };
        self.unsaved |= self.saved.live.theme != old;
    }

    /// Like [`Session::follow_agent`], if the link leads nowhere, as after its login has ended.
    pub fn offer_agent(&mut self, agent: &OsStr) {
        if self.saved.live.agent.as_ref().is_some_and(|target| !Path::new(target).exists()) {
            self.follow_agent(agent);
        }
    }

    /// Points the session's `SSH_AUTH_SOCK` at a viewer's agent. The path is resolved first, so
    /// the link never leads to itself or through another session's.
    pub fn follow_agent(&mut self, agent: &OsStr) {
        if let Some(current) = &self.saved.live.agent
            && let Ok(target) = Path::new(agent).canonicalize()
            && target != *current
            && self.folder.point(self.folder.agent_path(), &target).is_ok()
        {
            self.saved.live.agent = Some(target.into());
            self.decided();
        }
    }
}
