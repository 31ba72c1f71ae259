//! Taking in what a program says of itself, in its output or through `ptyhost report`, and finding
//! out which processes that speaks for.

use std::time::Duration;

use ptyhost_protocol::{AttentionKind, Declared, Offset, Pid, Record};
use ptyhost_screen::{Finding, Found, ProgramState, PromptMark, StatusRecord, StatusReport};
use ptyhost_system::process::{self, Stat};
use ptyhost_system::{Moment, os};

use super::{attention, bash_prompt};
use crate::session::commands::is_integrated;
use crate::session::program::Program;
use crate::session::state::{ProcessImage, Speakers, State};
use crate::turn::Turn;

/// A record that comes this long after a program was first seen was printed by that program.
const SURELY_LATER: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Reports {
    /// The end of the last batch of output whose printer was looked for.
    printer_sought_at: Option<Offset>,
    /// Something has been typed since the last Enter.
    is_in_line: bool,
}

impl Reports {
    /// Takes in something new that the scanner found, and notes that it has been.
    pub fn note_output(&mut self, found: Found, program: &mut Program, state: &mut State) {
        match found.what {
            Finding::Bell => attention::ask(AttentionKind::Bell, None, state),
            Finding::Notification(text) => {
                attention::ask(AttentionKind::Notification, Some(&text), state);
            }
            Finding::Prompt(mark, _) => note_prompt(mark, program, state),
            Finding::Shell(_) => {}
            Finding::Status(report) => {
                // One batch of output has one printer, however many records are in it.
                if self.printer_sought_at != Some(state.output_end()) {
                    self.printer_sought_at = Some(state.output_end());
                    forget_departed(program, state);
                    note_printers(program, state);
                }
                apply_record(report, state);
            }
            Finding::Query(_) | Finding::Title => return,
        }
        state.edit().live.declarations.noted = found.end;
        attention::clear_if_answered(state);
    }

    /// Called before typed bytes are written.
    pub fn note_typing(&mut self, bytes: &[u8], program: &mut Program, state: &mut State) {
        if !self.is_in_line {
            bash_prompt::learn(program, state);
        }
        let has_enter = bytes.iter().any(|byte| matches!(byte, b'\r' | b'\n'));
        self.is_in_line = !has_enter;
        if state.live().declarations.would_lapse() {
            state.edit().live.declarations.lapse();
        }
        // Not every shell marks the start of a command.
        if has_enter && state.live().declarations.prompt.is_some() {
            state.edit().live.declarations.prompt = None;
        }
    }
}

/// Takes in `ptyhost report` from the process `sender`.
pub fn note_report(
    (declared, text): (Declared, Option<String>),
    sender: Pid,
    program: &mut Program,
    state: &mut State,
    now: Moment,
) {
    forget_departed(program, state);
    if declared == Declared::Blocked {
        attention::ask(AttentionKind::Blocked, text.as_deref(), state);
    }
    let members = program.tree(state).members;
    let foreground = program.foreground(state);
    let member = |pid| members.iter().find(|stat| stat.pid == pid);
    let lineage = std::iter::successors(member(sender), |child| member(child.parent));
    let ancestors: Vec<Stat> = lineage.skip(1).take(members.len()).cloned().collect();
    let in_job = || members.iter().find(|stat| Some(stat.group) == foreground);
    let leader = foreground.and_then(member).or_else(in_job);
    let declarations = &mut state.edit().live.declarations;
    declarations.report = Some((declared, text));
    declarations.reporters = Speakers::new(sender, &ancestors, leader, now);
    attention::clear_if_answered(state);
}

/// Decides whom the latest report speaks for, once a hook that sent it would have ended.
pub fn settle_reporters(state: &mut State, turn: &mut Turn) {
    if state.live().declarations.reporters.settles_at().is_some_and(|at| turn.is_due(at)) {
        state.edit().live.declarations.reporters.settle();
    }
}

/// What one foreground job said does not hold for the next, nor what one program said for the one
/// that it execs.
pub fn forget_departed(program: &Program, state: &mut State) {
    let foreground = program.foreground(state);
    let declared = &state.live().declarations;
    let is_another_job = declared.group != foreground;
    let has_reporter_gone = declared.report.is_some() && declared.reporters.have_changed();
    let has_printer_gone = !declared.printers.iter().all(ProcessImage::is_unchanged);
    if !(is_another_job || has_reporter_gone || has_printer_gone) {
        return;
    }
    let declarations = &mut state.edit().live.declarations;
    declarations.group = foreground;
    if is_another_job {
        declarations.lapse();
    }
    if has_reporter_gone {
        declarations.report = None;
    }
    if has_printer_gone {
        declarations.forget_records();
    }
    attention::clear_if_answered(state);
}

/// A shell is at its prompt, so no program under it is working or asking.
pub fn forget_unfinished_records(state: &mut State) {
    state.edit().live.declarations.tree.on_prompt();
    attention::clear_if_answered(state);
}

fn note_prompt(mark: PromptMark, program: &Program, state: &mut State) {
    // Only at a prompt is the foreground sure to be the shell that makes the marks.
    let shell = match mark {
        PromptMark::PromptStart | PromptMark::InputStart => program.foreground(state),
        _ => state.live().declarations.prompt.map(|(_, shell)| shell),
    };
    if !is_integrated(shell, state) {
        set_prompt(mark, shell, state);
    }
}

/// Notes where a shell says that it is.
pub fn set_prompt(mark: PromptMark, shell: Option<Pid>, state: &mut State) {
    let declarations = &mut state.edit().live.declarations;
    declarations.prompt = shell.map(|shell| (mark, shell));
    if mark == PromptMark::PromptStart {
        declarations.tree.on_prompt();
    }
}

/// Takes in a report of OSC 7501, and asks for attention if something has become blocked.
fn apply_record(report: StatusReport, state: &mut State) {
    let tree = &mut state.edit().live.declarations.tree;
    let is_blocked = |record: &&StatusRecord| record.state == ProgramState::Blocked;
    let before: Vec<String> =
        tree.records().filter(is_blocked).map(|record| record.id.clone()).collect();
    tree.apply(report);
    let new = tree.records().filter(is_blocked).find(|record| !before.contains(&record.id));
    if let Some(text) = new.map(|record| record.message.clone()) {
        attention::ask(AttentionKind::Blocked, text.as_deref(), state);
    }
}

/// Notes whom the records of OSC 7501 speak for: the foreground job's leader, and under a wrapper
/// the program that has made the terminal raw.
fn note_printers(program: &mut Program, state: &mut State) {
    let now = Moment::now();
    let Some(leader) = program.foreground(state).and_then(|pid| process::child(pid, Pid(0))) else {
        state.edit().live.declarations.doubted = Some(now);
        return;
    };
    // If the leader has never written, the record came from a child of its that has since gone.
    let may_have_printed = !os::has_never_written(leader.pid);
    let saved = state.edit();
    let declarations = &mut saved.live.declarations;
    if declarations.printers.first().is_some_and(|first| first.pid() == leader.pid) {
        declarations.doubted.take_if(|since| may_have_printed && now >= *since + SURELY_LATER);
    } else {
        declarations.printers = vec![ProcessImage::of(&leader)];
        // Output is read a moment after it was written, which is time enough for an exec.
        let is_sure = may_have_printed && runs_first_command(&leader, &saved.record);
        declarations.doubted = (!is_sure).then_some(now);
    }
    let is_raw = || program.io.is_terminal() && !program.io.is_cooked();
    if declarations.printers.len() == 1 && is_raw() && leader.runs_shell() {
        let members = program.tree(state).members;
        let wrapped = members.iter().find(|stat| stat.group == leader.pid && !stat.runs_shell());
        if let Some(wrapped) = wrapped {
            state.edit().live.declarations.printers.push(ProcessImage::of(wrapped));
        }
    }
}

/// Whether this is the session's program, and has not exec'd since its start.
fn runs_first_command(stat: &Stat, record: &Record) -> bool {
    let Some((program, arguments)) = record.command.split_first() else { return false };
    let arguments: Vec<Vec<u8>> = arguments.iter().map(|word| word.clone().into()).collect();
    record.program.as_ref().is_some_and(|program| stat.is(program))
        && program.rsplit('/').next().is_some_and(|name| name.starts_with(&stat.name))
        && process::arguments(stat.pid).ends_with(&arguments)
}
