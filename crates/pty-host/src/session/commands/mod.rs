//! The commands of a terminal's shell, known by its marks.
//!
//! A shell that was started with integration makes marks with the session's key, and numbers them, so
//! output can neither forge one nor play one again. The common marks of OSC 133 serve for any other
//! shell. Anything may print those, so they never give a command's text.

mod echo;

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use echo::TypedLines;
use ptyhost_protocol::{CommandRecord, Kind, Offset, Pid};
use ptyhost_screen::{Finding, Found, PromptMark, ShellStep};
use ptyhost_store::{COMMANDS_KEPT, read_commands};
use ptyhost_system::{os, wall_clock};

use super::activity::reports;
use super::output::Journal;
use super::state::{ProcessImage, State, clip};

pub struct Commands {
    /// The records of the commands that have ended.
    file: Option<File>,
    /// Records that the file lacks.
    unwritten: Vec<u8>,
    typed: TypedLines,
}

/// Whether this process is the shell that was started with integration, and has not exec'd since.
pub fn is_integrated(pid: Option<Pid>, state: &State) -> bool {
    let shell = state.live().commands.shell.as_ref();
    shell.is_some_and(|shell| Some(shell.pid()) == pid && shell.is_unchanged())
}

fn program_pid(state: &State) -> Option<Pid> {
    state.record().program.as_ref().map(|program| program.pid)
}

impl Commands {
    /// A keeper of release 0.1.0 holds no `file`, so there each server begins with the stored one.
    pub fn new(file: Option<File>, state: &State) -> Commands {
        let from_disk = || {
            let mut file = os::anonymous_file(c"ptyhost-commands").ok()?;
            if let Some(mut stored) = state.folder().commands_file() {
                std::io::copy(&mut stored, &mut file).ok()?;
            }
            Some(file)
        };
        let file =
            if state.record().kind == Kind::Terminal { file.or_else(from_disk) } else { None };
        Commands { file, unwritten: Vec::new(), typed: TypedLines::default() }
    }

    /// The commands or scripts that are remembered, with the one that runs.
    pub fn all(&self, state: &State) -> Vec<CommandRecord> {
        let mut all = read_commands(state.record(), self.file.as_ref());
        all.extend(state.live().commands.running.clone());
        all
    }

    /// Called before typed bytes are written.
    pub fn note_typing(&mut self, bytes: &[u8], state: &State) {
        if state.live().integration_key.is_some() {
            self.typed.add(bytes);
        }
    }

    /// Takes in something new that the scanner found.
    pub fn note_output(&mut self, found: &Found, journal: &Journal, state: &mut State) {
        match &found.what {
            Finding::Shell(mark) if state.live().integration_key.as_ref() == Some(&mark.key) => {
                self.take_step(&mark.step, found, journal, state);
            }
            Finding::Prompt(..)
                if self.file.is_none() || is_integrated(program_pid(state), state) => {}
            Finding::Prompt(PromptMark::CommandStart, _) => self.begin(None, found, state),
            Finding::Prompt(PromptMark::CommandEnd | PromptMark::PromptStart, code) => {
                self.end(*code, found.start, state);
            }
            _ => {}
        }
    }

    fn take_step(&mut self, step: &ShellStep, found: &Found, journal: &Journal, state: &mut State) {
        let Some(shell) = program_pid(state) else { return };
        if state.live().commands.shell.is_none() {
            state.edit().live.commands.shell = os::stat(shell).as_ref().map(ProcessImage::of);
        }
        let known = &state.live().commands;
        match *step {
            ShellStep::Started { number, ref text, is_sure } if number > known.shell_count => {
                let text = if is_sure {
                    Some(clip(text))
                } else {
                    self.typed.echoed(text, known.prompt_at..found.start, journal, state.record())
                };
                self.begin(text, found, state);
                state.edit().live.commands.shell_count = number;
            }
            ShellStep::Ended { number, code } if number == known.shell_count => {
                self.end(code, found.start, state);
                state.edit().live.commands.prompt_at = found.end;
            }
            ShellStep::Prompt if known.running.is_none() => {
                return reports::set_prompt(PromptMark::PromptStart, Some(shell), state);
            }
            ShellStep::Continuation if known.running.is_none() => {}
            _ => return,
        }
        // No mark is left that would speak for a program which the shell execs.
        state.edit().live.declarations.prompt = None;
    }

    fn begin(&mut self, text: Option<String>, mark: &Found, state: &mut State) {
        self.end(None, mark.start, state);
        let known = &mut state.edit().live.commands;
        known.count += 1;
        known.running = Some(CommandRecord::running(known.count, text, wall_clock(), mark.end));
    }

    /// Ends the running command, if there is one.
    pub fn end(&mut self, code: Option<i32>, at: Offset, state: &mut State) {
        let Some(mut command) = state.live().commands.running.clone() else { return };
        command.code = code;
        command.ended_at = Some(wall_clock());
        command.to = Some(at);
        // The line feed comes first, so that a line which a crash cut short takes no other with it.
        self.unwritten.push(b'\n');
        let _ = serde_json::to_writer(&mut self.unwritten, &command);
        let saved = state.edit();
        saved.live.commands.running = None;
        saved.record.last_command = Some(command);
    }

    /// Writes the new records. It comes before the save after which their marks count as taken in.
    pub fn write(&mut self, state: &State) {
        let Some(mut file) = self.file.as_ref().filter(|_| !self.unwritten.is_empty()) else {
            return;
        };
        let added = std::mem::take(&mut self.unwritten);
        let len = file.seek(SeekFrom::End(0)).and_then(|len| file.write_all(&added).map(|()| len));
        if let Some(unwanted) = len.ok().and_then(|len| len.checked_sub(COMMANDS_KEPT)) {
            os::punch_hole(file, 0, unwanted);
        }
        self.store(&added, state);
    }

    /// Puts the stored records back, after their folder was deleted.
    pub fn restore(&self, state: &State) {
        if state.record().last_command.is_some() {
            self.store(b"", state);
        }
    }

    fn store(&self, added: &[u8], state: &State) {
        if let Some(file) = self.file.as_ref().filter(|_| !state.live().no_record) {
            let _ = state.folder().store_commands(file, added);
        }
    }
}
