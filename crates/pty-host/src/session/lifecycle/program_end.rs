//! Watching for the program's end, and recording it.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_system::{os, process, wall_clock};

use super::Writers;
use super::ending::Ending;
use crate::session::output::Output;
use crate::session::program::{ExitWatch, Program};
use crate::session::shell::script_tree;
use crate::session::state::State;
use crate::shared::page::Word;
use crate::turn::Turn;

pub struct ProgramEnd {
    watch: ExitWatch,
    ending: Ending,
    /// The latest signal that a client had sent, and who.
    signalled: Option<(Signal, Sender)>,
}

impl ProgramEnd {
    /// If the previous server saved the end and died before it could log it, this logs it.
    pub fn new(watch: ExitWatch, state: &State) -> ProgramEnd {
        if let Some(end) = &state.record().end
            && !state.page().is(Word::Ended)
        {
            let entries = state.folder().entries();
            if !entries.iter().any(|entry| matches!(entry.what, Happening::Exited { .. })) {
                state.log(Happening::Exited { exit: end.exit.clone() });
            }
            state.page().set(Word::Ended, 1);
        }
        let ending = if state.has_ended() { Ending::Recorded } else { Ending::Running };
        ProgramEnd { watch, ending, signalled: None }
    }

    /// A client has sent this signal, and is named if the program ends by it.
    pub fn note_signal(&mut self, signal: Signal, by: Sender) {
        self.signalled = Some((signal, by));
    }

    pub fn advance(
        &mut self,
        program: &mut Program,
        output: &Output,
        state: &State,
        turn: &mut Turn,
    ) {
        // A stop's record is not whole until its processes have gone, so the end waits for that.
        if state.has_stop_under_way() || state.live().awaits_viewer {
            return;
        }
        let page = state.page();
        let has_ended = self.ending.wants_status() && self.watch.has_ended(turn);
        if state.record().first_start.is_some() && self.ending.wants_status() {
            self.watch_successor(has_ended, state);
        }
        if self.ending.wants_status() && (page.is(Word::WaitStatus) || has_ended) {
            let status = page.wait_status().or_else(|| self.watch.wait_status());
            self.ending.found_dead(status.map(ExitStatus::from_raw), state.output_end(), turn.now);
            if self.ending.wants_status() {
                // The parent that has the status may be frozen.
                program.thaw_host(state);
            }
        }
        if state.live().stopped.is_some() {
            self.ending.hurry();
        }
        if self.ending.wants_writers(turn.now) {
            let is_shell = state.record().kind.runs_scripts();
            let tree = if is_shell { script_tree(program, state) } else { program.tree(state) };
            let members = tree.members;
            self.ending.found_writers(Writers::among(&members, program, output, state), turn.now);
        }
        if let Some(next) = self.ending.next() {
            turn.wake_at(next);
        }
    }

    /// A shell that took another's place may be this server's own child. And its predecessor's parent
    /// may have been late with that one's status.
    fn watch_successor(&self, has_ended: bool, state: &State) {
        let page = state.page();
        let Some(shell) = &state.record().program else { return };
        if has_ended && let Some(status) = os::await_child(shell.pid) {
            // Stored first, so that it is not lost with this server.
            page.set_wait_status(status);
            os::reap();
        } else if page.is(Word::WaitStatus) && process::is_alive(shell) {
            page.set(Word::WaitStatus, 0);
        }
    }

    /// Has an end that is only waiting for more output recorded in the next turn.
    pub fn hurry(&mut self) {
        self.ending.hurry();
    }

    /// Whether the program is dead, and its end not yet recorded.
    pub fn is_under_way(&self) -> bool {
        !matches!(self.ending, Ending::Running | Ending::Recorded)
    }

    /// Whether the end is to be recorded, once the output so far has been taken.
    pub fn is_settled(&self) -> bool {
        self.ending.is_settled()
    }

    /// How the program that has settled ended.
    pub fn exit(&self, coverage: Coverage, state: &State) -> Exit {
        let status = if let Ending::Settled { status } = self.ending { status } else { None };
        let signal = status.and_then(|status| status.signal());
        // A program that outlived a stop has ended by itself, unless the KILL has at last worked.
        let is_stopped = state.is_being_stopped() || signal == Some(Signal::SIGKILL as i32);
        let mut exit = match &state.live().stopped {
            Some(stop) if is_stopped => stop.clone(),
            _ => {
                let cause = if signal.is_some() { Cause::Signalled } else { Cause::Exited };
                let asked =
                    self.signalled.as_ref().filter(|(sent, _)| Some(*sent as i32) == signal);
                let mut exit = Exit::new(cause, coverage);
                exit.by = asked.map(|(_, by)| by.clone());
                exit
            }
        };
        exit.code = status.and_then(|status| status.code());
        exit.signal = signal;
        exit
    }

    /// Records the end: saved and on disk first, so that whoever reads its event finds it there.
    pub fn record(&mut self, exit: Exit, has_leftovers: bool, state: &mut State, turn: &mut Turn) {
        self.ending = Ending::Recorded;
        let succeeded = exit.code == Some(0) && state.live().stopped.is_none();
        let end = End { at: wall_clock(), offset: state.output_end(), exit: exit.clone() };
        let saved = state.edit();
        saved.live.holds.clear();
        saved.record.end = Some(end);
        if succeeded && has_leftovers && saved.record.rules.lifetime == Lifetime::Environment {
            publish_service(state);
        }
        state.commit(turn);
        state.log(Happening::Exited { exit });
        state.page().set(Word::Ended, 1);
    }
}

/// The service is on disk before anyone hears of the exit, or it is no service.
fn publish_service(state: &mut State) {
    state.edit().record.service = true;
    let happening = match state.write_record(true) {
        Ok(()) => {
            let leftovers = state.record().leftovers.iter().take(MAX_LISTED);
            Happening::Published { processes: leftovers.map(Process::from).collect() }
        }
        Err(error) => {
            state.edit().record.service = false;
            Happening::PublishFailed { error: error.to_string() }
        }
    };
    state.log(happening);
}
