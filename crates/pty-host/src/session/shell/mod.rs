//! A persistent shell that runs scripts.
//!
//! The shell is interactive, though it has no terminal: only such a shell outlives a syntax
//! error and can abandon a command. A script goes into a memory file, a short line on the shell's
//! stdin sources that, and a second line reports on a pipe of its own. So nothing of ours is in
//! the output, and both lines can be sent again after a crash without running anything twice.
//!
//! The shell saves its state after a script, and as it exits or execs. When it ends, another takes
//! its place and that state.

mod cancellation;
mod channel;
pub mod dialect;
mod options;
mod processes;
mod snapshot;
#[allow(unsafe_code, reason = "it forks")]
mod succession;

use std::fs::File;
use std::time::Duration;

use cancellation::Cancellation;
use channel::{Channel, Report};
use dialect::{Dialect, Run};
use nix::sys::signal::Signal;
pub use options::check as check_options;
pub use processes::script_tree;
use ptyhost_protocol::*;
use ptyhost_system::process::Stat;
use ptyhost_system::{Moment, os, wall_clock};
use snapshot::Snapshot;
pub use snapshot::SnapshotFile;
use succession::Succession;

use super::activity::attention;
use super::lifecycle::{Settling, Writers};
use super::output::Output;
use super::program::Program;
use super::state::{State, remember};
use crate::shared::page::Word;
use crate::turn::Turn;

/// When a script that still runs is first asked for its report again. Each pause is four times the
/// last: dash drops the lines that it has read ahead when it is interrupted, the report with them.
const FIRST_REMINDER: Duration = Duration::from_millis(250);

/// The session ends when this many shells in a row have ended at once, and before any script.
const MAX_FALSE_STARTS: u32 = 5;
const FALSE_START: Duration = Duration::from_secs(1);

pub struct ScriptShell {
    channel: Channel,
    /// `None` in a session that release 0.1.0 started, which ends with its shell.
    succession: Option<Succession>,
    phase: Phase,
    /// The last look found no process but the shell, and none can have begun since.
    is_alone: bool,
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
    lost: Option<Lost>,
}

impl ScriptShell {
    /// Goes on with the script that the previous server left, if there is one.
    pub fn new(
        commands: Option<File>,
        files: (File, File),
        succession: Option<[File; 3]>,
        state: &mut State,
    ) -> Result<ScriptShell, Error> {
        let channel = Channel::new(Dialect::of(&state.record().command), commands, files);
        let mut shell = ScriptShell {
            channel: channel.doing("watch the shell")?,
            succession: succession.map(Succession::new),
            phase: Phase::Idle,
            is_alone: false,
        };
        shell.introduce(state);
        match (state.record().running_script(), state.live().shell.cancelled) {
            (None, _) => {}
            (Some(_), Some(since)) => shell.phase = Phase::Cancelling(Cancellation::new(since)),
            (Some(_), None) => shell.run(None, state, Moment::now()),
        }
        Ok(shell)
    }

    fn introduce(&self, state: &mut State) {
        if !state.live().shell.is_introduced {
            self.channel.introduce();
            state.edit().live.shell.is_introduced = true;
        }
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
        let record = state.record();
        if let Some(running) = record.running_script() {
            let session = record.id.clone();
            return Err(Error::ScriptRunning { session, script: running.id.clone() });
        }
        check_script(text)?;
        let setup =
            request.shell.as_deref().filter(|spec| spec.cwd.is_some() || !spec.env.is_empty());
        let shell = &state.live().shell;
        let source = self.channel.dialect().source(&Run {
            script: text,
            setup,
            last_code: record.scripts.last().and_then(|last| last.code).unwrap_or(0),
            has_terminal: program.io.is_terminal(),
            session: &record.id,
            snapshot_paths: self.succession.as_ref().and_then(|own| own.snapshots.paths(record)),
            saves_first: shell.snapshot_at == 0,
        });
        let must_save = setup.is_some() || shell.is_bare;
        self.load(&source, state).doing("pass the script on")?;

        let mut script = Script::running(request.id.clone(), request.keyed, state.output_end());
        script.number = shell.count + 1;
        script.started_at = Some(wall_clock());
        if program.io.is_terminal() {
            script.terminal = Some(record.size());
            // What was typed for an earlier script is no answer to this one.
            program.io.discard_input();
        }
        state.note_input();
        let others = if self.is_alone { Vec::new() } else { program.tree(state).members };
        self.is_alone = false;
        state.transact(|state| {
            attention::clear(state);
            let saved = state.edit();
            saved.live.shell.count = script.number;
            saved.live.shell.before = others.iter().map(Stat::key).collect();
            remember(script.clone(), &mut saved.record.scripts);
            Ok(())
        })?;
        self.run((!must_save).then_some(text), state, turn.now);
        turn.after(FIRST_REMINDER);
        Ok(script)
    }

    /// Loads a script's file, with the state before it for a shell that lacks that.
    fn load(&mut self, source: &[u8], state: &State) -> std::io::Result<()> {
        let lacking = state.live().shell.is_bare.then(|| self.snapshot(state)).flatten();
        let restoration = lacking.map(|snapshot| self.channel.dialect().restoration(&snapshot));
        self.channel.load(&[&restoration.unwrap_or_default(), source].concat())
    }

    fn run(&mut self, script: Option<&str>, state: &State, now: Moment) {
        let number = state.live().shell.count;
        if let Some(shell) = &state.record().program {
            os::tag(shell.pid, number);
        }
        self.channel.run(number, script);
        self.phase = Phase::Running { remind_at: now + FIRST_REMINDER, pause: FIRST_REMINDER };
    }

    /// Begins to abandon the running script. One that the shell has reported on is just ended.
    pub fn cancel(&mut self, state: &mut State, turn: &Turn) {
        if let Phase::Running { .. } = self.phase {
            self.begin_cancellation(state, turn.now);
        }
        self.hurry();
        turn.again();
    }

    fn begin_cancellation(&mut self, state: &mut State, now: Moment) {
        state.edit().live.shell.cancelled = Some(now);
        self.phase = Phase::Cancelling(Cancellation::new(now));
    }

    /// Waits for no more of a reported script's output.
    fn hurry(&mut self) {
        if let Phase::Settling(outcome, _) = &self.phase {
            self.phase = Phase::Settled(outcome.clone());
        }
    }

    /// Whether the shell runs a script that is not being abandoned.
    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running { .. })
    }

    /// Hears the shell, and takes the step that is due.
    pub fn advance(
        &mut self,
        program: &mut Program,
        output: &Output,
        state: &mut State,
        turn: &mut Turn,
    ) {
        for report in self.channel.poll_reports(turn.cx) {
            self.take_report(report, state, turn.now);
        }
        let number = state.live().shell.count;
        let signal_shell = |signals: &[Signal]| {
            if let Some(shell) = &state.record().program {
                let _ = os::send_signal(shell, signals);
            }
        };
        match &mut self.phase {
            Phase::Running { remind_at, pause } if turn.is_due(*remind_at) => {
                self.channel.ask_for_report(number, 0);
                *pause *= 4;
                *remind_at = turn.after(*pause);
                self.note_snapshots(state);
            }
            Phase::Cancelling(_) if state.has_stop_under_way() => {}
            Phase::Cancelling(cancellation) if turn.is_due(cancellation.fails_at()) => {
                signal_shell(&[Signal::SIGKILL]);
                self.begin_cancellation(state, turn.now);
                turn.again();
            }
            Phase::Cancelling(cancellation) if turn.is_due(cancellation.next()) => {
                let step = cancellation.step(&script_tree(program, state), turn.now);
                turn.wake_at(cancellation.next());
                if step.interrupts_shell {
                    signal_shell(&[Signal::SIGURG, Signal::SIGCONT]);
                }
                step.signals.send();
                if let Some(tag) = step.report_tag {
                    self.channel.ask_for_report(number, tag);
                }
            }
            Phase::Settling(_, settling) if turn.is_due(settling.next()) => {
                let tree = program.tree(state);
                self.is_alone = tree.settled && tree.members.len() == 1;
                let members =
                    if self.is_alone { Vec::new() } else { script_tree(program, state).members };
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
        let outcome =
            |state| Outcome { state, code: report.code, cwd: Some(report.cwd), lost: None };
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

    fn snapshot(&self, state: &State) -> Option<Snapshot> {
        self.succession.as_ref()?.snapshots.latest(state.live().shell.snapshot_at)
    }

    /// The shell's directory and exported variables, as they were last saved.
    pub fn environment(&self, state: &State) -> Option<Environment> {
        Some(succession::environment(&self.snapshot(state)?, state))
    }

    /// The shell has ended with this code, and all of its output has been taken. This ends its
    /// script, and if `may_go_on` starts another shell, which it gives.
    pub fn note_exit(
        &mut self,
        code: Option<i32>,
        may_go_on: bool,
        program: &Program,
        state: &mut State,
        turn: &Turn,
    ) -> Option<Identity> {
        for report in self.channel.read_reports() {
            self.take_report(report, state, turn.now);
        }
        self.hurry();
        self.record_end(state);
        let successor = if may_go_on { self.replace(code, program, state, turn) } else { None };
        if successor.is_none() && !matches!(self.phase, Phase::Idle) {
            let outcome = Outcome { state: ScriptState::ShellExited, code, cwd: None, lost: None };
            self.phase = Phase::Settled(outcome);
            self.record_end(state);
        }
        successor
    }

    fn replace(
        &mut self,
        code: Option<i32>,
        program: &Program,
        state: &mut State,
        turn: &Turn,
    ) -> Option<Identity> {
        self.note_snapshots(state);
        let snapshot = self.snapshot(state)?;
        let unbegun = self.channel.unbegun().filter(|_| self.is_running());
        let has_run_script =
            !state.live().shell.is_bare || (self.is_running() && unbegun.is_none());
        let first_start = state.record().first_start();
        let shell = &mut state.edit().live.shell;
        let is_false_start = !has_run_script && turn.now < shell.started + FALSE_START;
        shell.false_starts = if is_false_start { shell.false_starts + 1 } else { 0 };
        if shell.false_starts >= MAX_FALSE_STARTS {
            return None;
        }
        shell.started = turn.now;
        shell.is_bare = true;
        shell.is_introduced = false;
        state.edit().record.first_start = first_start;
        if self.is_running() && unbegun.is_none() {
            let lost = if snapshot.number != Some(state.live().shell.count) {
                Some(Lost::Changes)
            } else {
                (self.channel.dialect() == Dialect::Sh).then_some(Lost::Functions)
            };
            let cwd = Some(snapshot.cwd.to_string_lossy().into_owned());
            self.phase = Phase::Settled(Outcome { state: ScriptState::Done, code, cwd, lost });
            self.record_end(state);
        }
        // A later server must not give the new shell a script that the old one has run.
        state.save();

        state.page().set(Word::WaitStatus, 0);
        let script_file = self.channel.script_file();
        let started = self.succession.as_ref()?.start(&snapshot, script_file, &program.io, state);
        let successor =
            started.inspect_err(|error| tracing::error!(%error, "no new shell")).ok()?;
        state.edit().record.program = Some(successor.clone());
        self.is_alone = false;
        self.introduce(state);
        if let Some(source) = unbegun {
            self.load(&source, state).ok()?;
            self.run(None, state, turn.now);
        }
        Some(successor)
    }

    /// Moves on to the latest snapshot, which shows that the shell has its state.
    fn note_snapshots(&self, state: &mut State) {
        let Some(Succession { snapshots, .. }) = &self.succession else { return };
        let shell = &state.live().shell;
        let len = snapshots.len();
        if len == shell.snapshots_len {
            return;
        }
        let newer = snapshots.latest(shell.snapshots_len).map(|snapshot| snapshot.at);
        let shell = &mut state.edit().live.shell;
        shell.snapshots_len = len;
        if let Some(at) = newer {
            snapshots.free_before(at);
            shell.snapshot_at = at;
            shell.is_bare = false;
        }
    }

    /// Records the end of a script that has settled.
    pub fn record_end(&mut self, state: &mut State) {
        let Phase::Settled(outcome) = &self.phase else { return };
        self.note_snapshots(state);
        let end = state.output_end();
        let saved = state.edit();
        saved.live.shell.cancelled = None;
        if let [earlier @ .., script] = &mut saved.record.scripts[..] {
            let before = earlier.last().map_or(Some(&saved.record.cwd), |last| last.cwd.as_ref());
            script.changed_cwd = outcome.cwd.is_some() && outcome.cwd.as_ref() != before;
            script.state = outcome.state;
            script.code = outcome.code;
            script.ended_at = Some(wall_clock());
            script.to = Some(end);
            script.cwd.clone_from(&outcome.cwd);
            script.lost = outcome.lost;
        }
        self.phase = Phase::Idle;
    }
}
