//! Looking at a session's processes and terminal. Nothing here runs unless someone asks.

use ptyhost_protocol::{Pid, Work, WorkKind};
use ptyhost_system::process::{Stat, TerminalCall};
use ptyhost_system::{Moment, os};

use super::judgement::{InputSource, Judgement, Observation};
use super::{Helpers, bash_prompt, holds, reports};
use crate::session::commands::is_integrated;
use crate::session::program::Program;
use crate::session::state::{Evidence, State};

/// The processes as they were just before a turn took the output.
///
/// The order matters. A process that is seen asleep after its input was seen gone has dealt with
/// that input, and what it wrote before it slept is then taken in before its modes are read.
pub struct Look {
    has_unread_input: bool,
    foreground: Option<Pid>,
    pids: Vec<Pid>,
    /// Without helpers.
    members: Vec<Stat>,
    /// What the foreground job waits for, if it has a terminal.
    call: Option<TerminalCall>,
}

/// How a terminal takes input, now that the output has been taken.
#[derive(Clone, Copy, Default)]
pub struct TerminalModes {
    pub cooked: bool,
    pub bracketed_paste: bool,
}

impl Look {
    pub fn take(helpers: &Helpers, program: &mut Program, state: &State) -> Look {
        let has_terminal = program.io.is_terminal() && !state.has_ended();
        let has_unread_input = !state.has_ended() && program.io.has_unread_input();
        let foreground = program.foreground(state);
        let was_reading = has_terminal && program.io.has_blocked_reader();
        let mut members = program.tree(state).members;
        let pids = members.iter().map(|stat| stat.pid).collect();
        let own = state.record().program.as_ref().map(|program| program.pid);
        helpers.remove_from(&mut members, &[own, foreground]);
        let job: Vec<&Stat> =
            members.iter().filter(|stat| Some(stat.group) == foreground).collect();
        let call = has_terminal.then(|| program.terminal_call(&job, was_reading));
        Look { has_unread_input, foreground, pids, members, call }
    }

    pub fn has_unread_input(&self) -> bool {
        self.has_unread_input
    }

    /// The foreground job's processes.
    pub fn job(&self) -> impl Iterator<Item = &Stat> {
        self.members.iter().filter(|stat| Some(stat.group) == self.foreground)
    }

    /// The session's processes, helpers included.
    pub fn pids(&self) -> &[Pid] {
        &self.pids
    }

    /// Judges the session's activity, with the holds, reports and scripts as they are now.
    pub fn judge(
        &self,
        modes: TerminalModes,
        has_queued_input: bool,
        program: &Program,
        state: &mut State,
    ) -> Judgement {
        if state.live().declarations.doubted.is_some() && self.is_listening(modes) {
            state.edit().live.declarations.doubted = None;
        }
        reports::forget_departed(program, state);
        let judgement = self.observe(modes, has_queued_input, state).judge();
        let is_back_at_shell = self.call.is_some() && judgement.at_prompt;
        if is_back_at_shell && state.live().declarations.has_unfinished_records() {
            reports::forget_unfinished_records(state);
            return self.observe(modes, has_queued_input, state).judge();
        }
        judgement
    }

    /// Whether input would wake the foreground job, which is so the one that printed the records.
    fn is_listening(&self, modes: TerminalModes) -> bool {
        let Some(call) = self.call else { return false };
        // Only a main thread's call is seen, so raw mode has to do for any other's.
        let has_threads = |stat: &Stat| Some(stat.group) == self.foreground && stat.threads > 1;
        let is_opaque = !os::shows_terminal_reads() || self.members.iter().any(has_threads);
        call.listens || (!modes.cooked && is_opaque)
    }

    fn observe(
        &self,
        modes: TerminalModes,
        has_queued_input: bool,
        state: &mut State,
    ) -> Observation {
        let mut declared = holds::current(state, Moment::now());
        let declarations = &state.live().declarations;
        let said = if state.has_ended() { Evidence::default() } else { declarations.evidence() };
        declared.extend(said.work);
        let script = state.record().running_script();
        if let Some(script) = script {
            declared.push(Work::new(WorkKind::Script).with_id(Some(script.id.to_string())));
        }
        let prompt = declarations.prompt.filter(|&(_, shell)| Some(shell) == self.foreground);
        let input_source = match self.call {
            _ if state.record().kind.runs_scripts() && script.is_none() => InputSource::Scripts,
            Some(call) => InputSource::Terminal {
                cooked: modes.cooked,
                bracketed_paste: modes.bracketed_paste,
                mark: prompt.map(|(mark, _)| mark),
                is_integrated: is_integrated(self.foreground, state),
                may_listen: call.listens || !os::shows_terminal_reads(),
                wait: os::shows_terminal_reads().then_some(call.wait),
                asks: bash_prompt::is_outside_parser(self.foreground, call, state),
            },
            None => InputSource::Unseen,
        };
        Observation {
            declared,
            says_idle: said.says_idle,
            speakers: declarations.reporters.pids(),
            unread_input: has_queued_input || self.has_unread_input,
            members: self.members.clone(),
            foreground: self.foreground,
            input_source,
        }
    }
}
