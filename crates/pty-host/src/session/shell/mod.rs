//! A persistent shell that runs scripts.
//!
//! The shell is interactive, though it has no terminal: only such a shell outlives a syntax
//! error and can abandon a command. A script goes into a memory file, a short line on the shell's
//! stdin sources that, and a second line reports on a pipe of its own. So nothing of ours is in
//! the output, and both lines can be sent again after a crash without running anything twice.

mod cancellation;
mod channel;
pub mod dialect;

use std::fs::File;
use std::time::Duration;

use cancellation::Cancellation;
use channel::{Channel, Report};
use dialect::Dialect;
use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_store::members::remove_with_descendants;
use ptyhost_system::process::Stat;
use ptyhost_system::{Moment, Tree, os};

use super::activity::attention;
use super::lifecycle::{Settling, Writers};
use super::output::Output;
use super::program::Program;
use super::state::State;
use crate::turn::Turn;

/// How many scripts are remembered whose callers chose an id, and how many others.
const KEYED_SCRIPTS: usize = 1000;
const OTHER_SCRIPTS: usize = 16;
/// When a script that still runs is first asked for its report again. Each pause is four times the
/// last: dash drops the lines that it has read ahead when it is interrupted, the report with them.
const FIRST_REMINDER: Duration = Duration::from_millis(250);

pub struct ScriptShell {
    channel: Channel,
    phase: Phase,
}

/// How far the latest script has got.
enum Phase {
    /// Its end is recorded, or there has been none.
    Idle,
    Running {
        remind_at: Moment,
        pause: Duration,
    },
    Cancelling(Cancellation),
    /// The shell has reported, and output may still be on its way through other processes.
    Settling(Outcome, Settling),
    /// Its end is recorded as soon as the output so far has been taken.
    Settled(Outcome),
}

#[derive(Clone)]
struct Outcome {
    state: ScriptState,
    code: Option<i32>,
    cwd: Option<String>,
}

impl ScriptShell {
    /// Goes on with the script that the previous server left, if there is one.
    pub fn new(
        commands: Option<File>,
        files: (File, File),
        state: &State,
    ) -> Result<ScriptShell, Error> {
        let channel = Channel::new(Dialect::of(&state.record().command), commands, files);
        let mut shell =
            ScriptShell { channel: channel.doing("watch the shell")?, phase: Phase::Idle };
        match (state.record().running_script(), state.live().shell.cancelled) {
            (None, _) => {}
            (Some(_), Some(since)) => shell.phase = Phase::Cancelling(Cancellation::new(since)),
            (Some(_), None) => shell.run(state, Moment::now()),
        }
        Ok(shell)
    }

    /// Starts a script whose output begins at the end of what has been taken.
    pub fn start(
        &mut self,
        request: &ExecRequest,
        text: &str,
        program: &mut Program,
        state: &mut State,
        turn: &mut Turn,
    ) -> Result<Script, Error> {
        if let Some(running) = state.record().running_script() {
            let session = state.record().id.clone();
            return Err(Error::ScriptRunning { session, script: running.id.clone() });
        }
        check_script(text)?;
        self.channel.load(text).doing("pass the script on")?;
        state.note_input();
        let before = program.tree(state).members.iter().map(Stat::key).collect();
        let script = Script::running(request.id.clone(), request.keyed, state.output_end());
        state.transact(|state| {
            attention::clear(state);
            let saved = state.edit();
            saved.live.shell.count += 1;
            saved.live.shell.before = before;
            remember(script.clone(), &mut saved.record.scripts);
            Ok(())
        })?;
        self.run(state, turn.now);
        turn.after(FIRST_REMINDER);
        Ok(script)
    }

    fn run(&mut self, state: &State, now: Moment) {
        self.channel.run(state.live().shell.count);
        self.phase = Phase::Running { remind_at: now + FIRST_REMINDER, pause: FIRST_REMINDER };
    }

    /// Begins to abandon the running script. One that the shell has reported on is just ended.
    pub fn cancel(&mut self, state: &mut State, turn: &Turn) {
        if let Phase::Running { .. } = self.phase {
            state.edit().live.shell.cancelled = Some(turn.now);
            self.phase = Phase::Cancelling(Cancellation::new(turn.now));
        }
        self.hurry();
        turn.again();
    }

    /// Waits for no more of a reported script's output.
    fn hurry(&mut self) {
        if let Phase::Settling(outcome, _) = &self.phase {
            self.phase = Phase::Settled(outcome.clone());
        }
    }

    /// Whether a cancellation has failed, so that only a stop of the session can end the script.
    /// With the reports' pipe closed there is no shell to keep: the script has exec'd a program.
    pub fn is_stuck(&self, turn: &mut Turn) -> bool {
        let Phase::Cancelling(cancellation) = &self.phase else { return false };
        self.channel.is_closed() || turn.is_due(cancellation.fails_at())
    }

    /// Hears the shell, and takes the step that is due.
    pub fn advance(
        &mut self,
        program: &mut Program,
        output: &Output,
        state: &State,
        turn: &mut Turn,
    ) {
        for report in self.channel.poll_reports(turn.cx) {
            self.take_report(report, state, turn.now);
        }
        let number = state.live().shell.count;
        let may_cancel = !state.has_stop_under_way() && !self.is_stuck(turn);
        match &mut self.phase {
            Phase::Running { remind_at, pause } if turn.is_due(*remind_at) => {
                self.channel.ask_for_report(number, 0);
                *pause *= 4;
                *remind_at = turn.after(*pause);
            }
            Phase::Cancelling(cancellation) if may_cancel && turn.is_due(cancellation.next()) => {
                let step = cancellation.step(&script_tree(program, state), turn.now);
                turn.wake_at(cancellation.next());
                if let Some(shell) =
                    state.record().program.as_ref().filter(|_| step.interrupts_shell)
                {
                    let _ = os::send_signal(shell, &[Signal::SIGURG, Signal::SIGCONT]);
                }
                step.signals.send();
                if let Some(tag) = step.report_tag {
                    self.channel.ask_for_report(number, tag);
                }
            }
            Phase::Settling(_, settling) if turn.is_due(settling.next()) => {
                let members = script_tree(program, state).members;
                let is_over =
                    settling.is_over(turn.now, Writers::among(&members, program, output, state));
                if is_over {
                    self.hurry();
                } else {
                    turn.wake_at(settling.next());
                }
            }
            _ => {}
        }
    }

    fn take_report(&mut self, report: Report, state: &State, now: Moment) {
        if report.number != state.live().shell.count {
            return;
        }
        let outcome = |state| Outcome { state, code: report.code, cwd: Some(report.cwd) };
        match &self.phase {
            Phase::Running { .. } if report.tag == 0 => {
                let settling = Settling::new(now, state.output_end());
                self.phase = Phase::Settling(outcome(ScriptState::Done), settling);
            }
            Phase::Cancelling(cancellation) if cancellation.is_answered_by(report.tag) => {
                self.phase = Phase::Settled(outcome(ScriptState::Cancelled));
            }
            _ => {}
        }
    }

    /// Whether a script's end is to be recorded, once the output so far has been taken. All that
    /// the script itself wrote is in the pipe by the time that the shell reports.
    pub fn is_settled(&self) -> bool {
        matches!(self.phase, Phase::Settled(_))
    }

    /// The shell has ended with this code. A script that it had reported on is done all the same.
    pub fn note_exit(&mut self, code: Option<i32>, state: &State, now: Moment) {
        for report in self.channel.read_reports() {
            self.take_report(report, state, now);
        }
        self.hurry();
        if let Phase::Running { .. } | Phase::Cancelling(_) = self.phase {
            self.phase =
                Phase::Settled(Outcome { state: ScriptState::ShellExited, code, cwd: None });
        }
    }

    /// Records the end of a script that has settled.
    pub fn record_end(&mut self, state: &mut State) {
        let Phase::Settled(outcome) = &self.phase else { return };
        let end = state.output_end();
        let saved = state.edit();
        saved.live.shell.cancelled = None;
        if let Some(script) = saved.record.scripts.last_mut() {
            script.state = outcome.state;
            script.code = outcome.code;
            script.to = Some(end);
            script.cwd.clone_from(&outcome.cwd);
        }
        self.phase = Phase::Idle;
    }
}

/// Adds a script, and forgets the oldest of its kind if there are too many.
fn remember(script: Script, scripts: &mut Vec<Script>) {
    let most = if script.keyed { KEYED_SCRIPTS } else { OTHER_SCRIPTS };
    let is_alike = |other: &Script| other.keyed == script.keyed;
    if scripts.iter().filter(|other| is_alike(other)).count() >= most
        && let Some(oldest) = scripts.iter().position(is_alike)
    {
        scripts.remove(oldest);
    }
    scripts.push(script);
}

/// The processes that began during the running script.
fn script_tree(program: &mut Program, state: &State) -> Tree {
    let mut tree = program.tree(state);
    if let Some(shell) = &state.record().program {
        tree.members.retain(|stat| !stat.is(shell));
    }
    remove_with_descendants(&mut tree.members, |stat| {
        state.live().shell.before.contains(&stat.key())
    });
    tree
}
