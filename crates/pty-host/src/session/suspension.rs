//! Ctrl-Z where there is no shell to resume the job.
//!
//! The kernel drops the key's own signal there, but a program that handles it, such as `top`, then
//! stops itself with SIGSTOP. Nothing tells that from a stop that someone meant, except that it
//! follows the key.

use std::time::Duration;

use nix::sys::signal::Signal;
use ptyhost_protocol::Kind;
use ptyhost_system::process::{Run, Stat};
use ptyhost_system::{Moment, os};

use super::Session;
use crate::saved::Suspension;
use crate::turn::Turn;

/// How long a program may take to stop itself after the key, and how often that is checked. The
/// first check leaves a shell of another name the time to take the terminal back.
const STOP_WAIT: Duration = Duration::from_secs(3);
const CHECK: Duration = Duration::from_millis(100);
const CTRL_Z: u8 = 0x1a;
/// What the key holds under the kitty protocol and under modifyOtherKeys.
const ENCODED: [&[u8]; 2] = [b"[122;", b";122~"];

impl Session {
    /// The stopped processes of the foreground job, unless a shell has control of that.
    fn stopped_without_shell(&mut self) -> Vec<Stat> {
        let (mut members, foreground) = (self.tree().members, self.foreground());
        let member = |pid| members.iter().find(|stat| stat.pid == pid);
        let starter = foreground.and_then(member).and_then(|leader| member(leader.parent));
        let has_shell = starter.is_some_and(Stat::runs_shell);
        members.retain(|stat| {
            !has_shell && stat.run == Run::Stopped && Some(stat.group) == foreground
        });
        members
    }

    pub(super) fn note_suspend_key(&mut self, typed: &[u8], now: Moment) {
        let has = |part: &&[u8]| typed.windows(part.len()).any(|window| window == *part);
        let may_suspend = match *typed {
            _ if self.record().kind != Kind::Terminal => false,
            [0x1b, ..] if ENCODED.iter().any(has) => true,
            // `stty susp` may have chosen another key.
            [key @ (0x04..=0x08 | 0x0b..=0x0c | 0x0e..=0x19 | 0x1d..=0x1f)] => {
                self.takes_for_signal(key)
            }
            _ => typed.contains(&CTRL_Z),
        };
        if !may_suspend {
            return;
        }
        let spared = match self.saved.live.suspension.take() {
            Some(earlier) => earlier.spared,
            None => self.stopped_without_shell().iter().map(|stat| stat.pid).collect(),
        };
        self.saved.live.suspension = Some(Suspension { until: now + STOP_WAIT, spared });
        self.probe.suspension_check = now + CHECK;
        self.unsaved = true;
    }

    pub(super) fn resume_suspended(&mut self, turn: &mut Turn) {
        if self.saved.live.suspension.is_none() || !turn.is_due(self.probe.suspension_check) {
            return;
        }
        self.probe.suspension_check = turn.after(CHECK);
        // A stop freezes the terminal's leader on purpose.
        let suspension = self.saved.live.suspension.take().filter(|_| !self.is_stopping());
        let Some(suspension) = suspension.filter(|suspension| turn.now < suspension.until) else {
            self.unsaved = true;
            return;
        };
        let mut stopped = self.stopped_without_shell();
        stopped.retain(|stat| !suspension.spared.contains(&stat.pid));
        for stat in &stopped {
            let _ = os::send_signal(&stat.identity(), &[Signal::SIGCONT]);
        }
        self.saved.live.suspension = Some(suspension);
    }
}
