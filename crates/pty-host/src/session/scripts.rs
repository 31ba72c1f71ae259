//! A persistent shell that runs scripts.
//!
//! The shell is interactive, though it has no terminal: only such a shell outlives a syntax
//! error and can abandon a command. A script goes into a memory file, a short line on the shell's
//! stdin sources that, and a second line reports on a pipe of its own. So nothing of ours is in
//! the output, and both lines can be sent again after a crash without running anything twice.

use std::collections::HashSet;
use std::io::{Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_system::{Doing, Moment, Port, Progress, Sweep, Tree, os, process};

use super::Session;
use super::dialect::Dialect;
use crate::settling::Settling;
use crate::turn::Turn;

/// How many scripts are remembered whose callers chose an id, and how many others.
const KEYED_SCRIPTS: usize = 1000;
const OTHER_SCRIPTS: usize = 16;
/// How long a cancelled script's processes get to end before they are killed.
const CANCEL_GRACE: Duration = Duration::from_secs(1);
/// How long the shell gets to answer a cancellation before the whole session is stopped.
const CANCEL_WAIT: Duration = Duration::from_secs(10);
/// A cancellation interrupts the shell and then asks it to report, twice: a dash that was idle runs
/// its trap only when the next line comes, and drops that line.
const CANCEL_CYCLE: u32 = 3;
/// When a script that still runs is first asked for its report again. Each pause is four times the
/// last: dash drops the lines that it has read ahead when it is interrupted, the report with them.
const FIRST_REMINDER: Duration = Duration::from_millis(250);
/// The most bytes of one report, which has a path in it.
const MAX_REPORT: usize = 64 << 10;

pub struct Shell {
    reports: Option<Port>,
    received: Vec<u8>,
    cancel: Option<Cancel>,
    /// When to ask for the running script's report again, and the pause before that.
    reminder: Option<(Moment, Duration)>,
    /// The shell has reported this code and directory, and output may still be on its way.
    settling: Option<(Option<i32>, String, Settling)>,
}

struct Cancel {
    sweep: Sweep,
    next: Moment,
    /// Counts the steps of each [`CANCEL_CYCLE`], one after another.
    round: u32,
    /// The tag of a report that was asked for after the latest interruption.
    expected: Option<u64>,
}

impl Shell {
    pub fn new(reports: Option<Port>) -> Shell {
        Shell { reports, received: Vec::new(), cancel: None, reminder: None, settling: None }
    }
}

impl Session {
    pub fn running_script(&self) -> Option<&Script> {
        self.record().scripts.last().filter(|script| script.state == ScriptState::Running)
    }

    /// Starts a script, unless its id is known, and gives it as it stands.
    pub fn exec(&mut self, request: ExecRequest) -> Result<Script, Refusal> {
        let text = match (self.record().script(&request.id), request.script) {
            (Err(_), Some(text)) if self.record().kind == Kind::ScriptShell || self.has_ended() => {
                text
            }
            (known, _) => return known.cloned(),
        };
        self.require_running()?;
        if let Some(running) = self.running_script() {
            let message = format!("session {} is running script {}", self.folder.id(), running.id);
            return Err(ErrorCode::Busy.because(message));
        }
        check_script(&text)?;
        let source = self.dialect().source(&text);
        if let Some((file, _)) = &mut self.kit.scripts {
            let written = file
                .write_all_at(source.as_bytes(), 0)
                .and_then(|()| file.set_len(source.len() as u64));
            written.and_then(|()| file.rewind()).doing("pass the script on")?;
        }
        self.drain_if_allowed();
        self.mark_input();
        let unchanged = self.saved.clone();
        let before = self.tree().members.iter().map(|stat| (stat.pid, stat.start)).collect();
        let shell = &mut self.saved.live.shell;
        (shell.count, shell.before) = (shell.count + 1, before);
        let (id, keyed, from) = (request.id, request.keyed, self.journal.end());
        let script = Script {
            id,
            keyed,
            state: ScriptState::Running,
            code: None,
            from,
            to: None,
            cwd: None,
        };
        let scripts = &mut self.saved.record.scripts;
        let most = if keyed { KEYED_SCRIPTS } else { OTHER_SCRIPTS };
        let alike: Vec<usize> =
            (0..scripts.len()).filter(|&index| scripts[index].keyed == keyed).collect();
        if alike.len() >= most {
            scripts.remove(alike[0]);
        }
        scripts.push(script.clone());
        self.attended();
        self.record_soon();
        self.save_or_undo(unchanged)?;
        self.resume_script();
        Ok(script)
    }

    /// Has the shell run the current script, unless it has begun it, and then report.
    pub(super) fn resume_script(&mut self) {
        if self.running_script().is_some() && self.saved.live.shell.cancelled.is_none() {
            let (dialect, number) = (self.dialect(), self.saved.live.shell.count);
            self.tell_shell(&(dialect.run_line(number) + &dialect.report_line(number, 0)));
            self.shell.reminder = Some((Moment::now() + FIRST_REMINDER, FIRST_REMINDER));
        }
    }

    fn dialect(&self) -> Dialect {
        Dialect::of(&self.record().command)
    }

    fn ask_for_report(&self, tag: u64) {
        self.tell_shell(&self.dialect().report_line(self.saved.live.shell.count, tag));
    }

    /// The lines are short enough to be written whole or not at all.
    fn tell_shell(&self, lines: &str) {
        self.kit.input.iter().for_each(|mut input| drop(input.write(lines.as_bytes())));
    }

    /// Begins to abandon the running script, if there is one, and gives its id.
    pub fn cancel_script(&mut self) -> Result<Option<ScriptId>, Refusal> {
        self.record().require_script_shell()?;
        let id = self.running_script().map(|script| script.id.clone());
        self.end_reported_script();
        if self.running_script().is_some() {
            self.saved.live.shell.cancelled.get_or_insert_with(Moment::now);
            self.decided();
        }
        Ok(id)
    }

    pub(super) fn advance_script(&mut self, turn: &mut Turn) {
        if let Some(reports) = &self.shell.reports
            && reports.poll_consume(turn.cx, |_| ((), true)).is_ready()
        {
            self.take_reports(turn.now);
        }
        if let Some((code, cwd, mut settling)) = self.shell.settling.take() {
            let is_over = self.has_settled(&mut settling, |own| own.script_tree().members, turn);
            self.shell.settling = Some((code, cwd, settling));
            if is_over {
                self.end_reported_script();
            }
        } else if let Some(since) = self.saved.live.shell.cancelled.filter(|_| !self.is_stopping())
        {
            self.advance_cancel(since, turn);
        } else if let Some((_, pause)) = self.shell.reminder.filter(|&(at, _)| turn.is_due(at)) {
            self.ask_for_report(0);
            self.shell.reminder = Some((turn.after(pause * 4), pause * 4));
        }
    }

    fn take_reports(&mut self, now: Moment) {
        let Some((_, reports)) = &self.kit.scripts else { return };
        // It ends with an error when the pipe is empty, and with none when it is closed.
        if reports.take(MAX_REPORT as u64).read_to_end(&mut self.shell.received).is_ok()
            && !os::is_readable(reports)
        {
            self.shell.reports = None;
        }
        let whole =
            self.shell.received.iter().rposition(|&byte| byte == 0).map_or(0, |last| last + 1);
        let reports =
            String::from_utf8_lossy(self.shell.received.drain(..whole).as_slice()).into_owned();
        self.shell.received.truncate(MAX_REPORT);
        for report in reports.split_terminator('\0') {
            let [number, tag, code, cwd] = report.splitn(4, ' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            let (expected, state) = match self.saved.live.shell.cancelled {
                Some(_) => (
                    self.shell.cancel.as_ref().and_then(|cancel| cancel.expected),
                    ScriptState::Cancelled,
                ),
                None => (Some(0), ScriptState::Done),
            };
            if number.parse() == Ok(self.saved.live.shell.count) && tag.parse().ok() == expected {
                let (code, cwd) = (code.parse().ok(), cwd.to_owned());
                if state == ScriptState::Cancelled {
                    self.end_script(state, code, Some(cwd));
                } else if self.running_script().is_some() {
                    let settling = Settling::new(now, self.journal.end());
                    self.shell.settling.get_or_insert((code, cwd, settling));
                }
            }
        }
    }

    fn end_reported_script(&mut self) {
        if let Some((code, cwd, _)) = self.shell.settling.take() {
            self.end_script(ScriptState::Done, code, Some(cwd));
        }
    }

    /// The processes that began during the running script.
    fn script_tree(&mut self) -> Tree {
        let mut tree = self.tree();
        let (shell, before) = (self.record().program.as_ref(), &self.saved.live.shell.before);
        let mut spared = HashSet::new();
        tree.members.retain(|stat| {
            let is_earlier =
                before.contains(&(stat.pid, stat.start)) || spared.contains(&stat.parent);
            !(shell.is_some_and(|shell| stat.is(shell)) || (is_earlier && spared.insert(stat.pid)))
        });
        tree
    }

    fn advance_cancel(&mut self, since: Moment, turn: &mut Turn) {
        // With the reports' pipe closed there is no shell to keep: the script has exec'd a program.
        if turn.is_due(since + CANCEL_WAIT) || self.shell.reports.is_none() {
            let reason = Some("its shell did not abandon a cancelled script".to_owned());
            let _ = self.stop(
                Cause::Killed,
                None,
                process::own_pid(),
                StopRequest { reason, ..StopRequest::default() },
            );
            return turn.again();
        }
        if self.shell.cancel.as_ref().is_some_and(|cancel| !turn.is_due(cancel.next)) {
            return;
        }
        let (tree, shell) = (self.script_tree(), self.record().program.clone());
        let new = || Cancel {
            sweep: Sweep::new(since + CANCEL_GRACE, &[]).without_hangup(),
            next: since,
            round: 0,
            expected: None,
        };
        let mut cancel = self.shell.cancel.take().unwrap_or_else(new);
        // The shell first, so that it does not go on to its next command when this one dies.
        if cancel.round.is_multiple_of(CANCEL_CYCLE) || !tree.members.is_empty() {
            shell
                .iter()
                .for_each(|shell| drop(os::send_signal(shell, &[Signal::SIGURG, Signal::SIGCONT])));
            cancel.expected = None;
        }
        cancel.next = match cancel.sweep.step(&tree, turn.now) {
            Progress::Again(at) => {
                cancel.round = 1;
                turn.wake_at(at)
            }
            Progress::Done(_) => {
                if !cancel.round.is_multiple_of(CANCEL_CYCLE) {
                    self.ask_for_report(*cancel.expected.get_or_insert(turn.now.0));
                }
                cancel.round += 1;
                turn.after(Duration::from_millis(2) * cancel.round.pow(2))
            }
        };
        self.shell.cancel = Some(cancel);
    }

    /// The shell has ended. A script that it had reported on before that is done all the same.
    pub(super) fn end_script_with_shell(&mut self, code: Option<i32>) {
        self.take_reports(Moment::now());
        self.end_reported_script();
        self.end_script(ScriptState::ShellExited, code, None);
    }

    fn end_script(&mut self, state: ScriptState, code: Option<i32>, cwd: Option<String>) {
        if self.running_script().is_none() {
            return;
        }
        // All that the script wrote is in the pipe by the time that the shell reports.
        self.drain();
        let to = Some(self.journal.end());
        if let Some(script) = self.saved.record.scripts.last_mut() {
            (script.state, script.code, script.to, script.cwd) = (state, code, to, cwd);
        }
        (self.saved.live.shell.cancelled, self.shell.cancel) = (None, None);
        self.shell.reminder = None;
        self.touches += 1;
        self.record_soon();
    }
}
