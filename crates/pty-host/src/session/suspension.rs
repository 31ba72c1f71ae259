//! Ctrl-Z where there is no shell to resume the job.
//!
//! The kernel drops the key's own signal there, but a program that handles it, such as `top`, then
//! stops itself with SIGSTOP. Nothing tells that from a stop that someone meant, except that it
//! follows the key.

use std::time::Duration;

use nix::sys::signal::Signal;
use ptyhost_system::process::{Run, Stat};
use ptyhost_system::{Moment, os};

use super::program::Program;
use super::state::{State, Suspension};
use crate::turn::Turn;

/// How long a program may take to stop itself after the key, and how often that is checked. The
/// first check leaves a shell of another name the time to take the terminal back.
const STOP_WAIT: Duration = Duration::from_secs(3);
const CHECK: Duration = Duration::from_millis(100);
const CTRL_Z: u8 = 0x1a;
/// What the key holds under the kitty protocol and under modifyOtherKeys.
const ENCODED: [&[u8]; 2] = [b"[122;", b";122~"];

/// Continues a job that has stopped itself for the suspend key.
#[derive(Default)]
pub struct SuspendKey {
    /// When to look next for such a job.
    check_at: Moment,
}

impl SuspendKey {
    /// Called before typed bytes are written.
    pub fn note_typing(
        &mut self,
        typed: &[u8],
        program: &mut Program,
        state: &mut State,
        turn: &mut Turn,
    ) {
        let has = |part: &&[u8]| typed.windows(part.len()).any(|window| window == *part);
        let may_suspend = match *typed {
            _ if !program.io.is_terminal() => false,
            [0x1b, ..] if ENCODED.iter().any(has) => true,
            // `stty susp` may have chosen another key.
            [key @ (0x04..=0x08 | 0x0b..=0x0c | 0x0e..=0x19 | 0x1d..=0x1f)] => {
                program.io.takes_for_signal(key)
            }
            _ => typed.contains(&CTRL_Z),
        };
        if !may_suspend {
            return;
        }
        let spared = match &state.live().suspension {
            Some(earlier) => earlier.spared.clone(),
            None => stopped_without_shell(program, state).iter().map(|stat| stat.pid).collect(),
        };
        state.edit().live.suspension = Some(Suspension { until: turn.now + STOP_WAIT, spared });
        self.check_at = turn.after(CHECK);
    }

    pub fn advance(&mut self, program: &mut Program, state: &mut State, turn: &mut Turn) {
        let Some(suspension) = &state.live().suspension else { return };
        if !turn.is_due(self.check_at) {
            return;
        }
        // A stop freezes the terminal's leader on purpose.
        if turn.now >= suspension.until || state.has_stop_under_way() {
            state.edit().live.suspension = None;
            return;
        }
        self.check_at = turn.after(CHECK);
        for stat in stopped_without_shell(program, state) {
            if !suspension.spared.contains(&stat.pid) {
                let _ = os::send_signal(&stat.identity(), &[Signal::SIGCONT]);
            }
        }
    }
}

/// The stopped processes of the foreground job, unless a shell has control of that job.
fn stopped_without_shell(program: &mut Program, state: &State) -> Vec<Stat> {
    let mut members = program.tree(state).members;
    let foreground = program.foreground(state);
    let member = |pid| members.iter().find(|stat| stat.pid == pid);
    let starter = foreground.and_then(member).and_then(|leader| member(leader.parent));
    if starter.is_some_and(Stat::runs_shell) {
        return Vec::new();
    }
    members.retain(|stat| stat.run == Run::Stopped && Some(stat.group) == foreground);
    members
}
