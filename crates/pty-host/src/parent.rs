//! Forking the program so that its result survives the death of any one host process.
//!
//! Only a parent learns how a process ended, except on Linux 6.15 and later, where a pidfd tells
//! the server too. Elsewhere a small process stands between keeper and program, and only waits. If
//! it is killed, the keeper adopts the program; if the keeper is, it still reports.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, OwnedFd, RawFd};

use ptyhost_protocol::{Pid, Refusal};
use ptyhost_system::{Doing, PARENT_NAME, os};

use crate::kit::Kit;
use crate::notes::Note;
use crate::program::Program;
use crate::shared::{Page, Word};
use crate::starting::leave_launcher;

/// The program may be given descriptors with fixed numbers up to this one.
const LAST_SHELL_DESCRIPTOR: RawFd = 9;

/// Starts the program, and gives the kit back in the keeper. The first server hears how it went.
pub fn start(program: Program, kit: Kit, page: Page, notes: &File) -> Kit {
    if os::watch_own_status().is_some() {
        fork_program(program, page, notes);
        return kit;
    }
    match os::fork().doing("fork the program's parent") {
        Ok(Some(_)) => {}
        Ok(None) => crate::in_fork(|| {
            os::set_process_name(PARENT_NAME);
            page.enrol(Word::ParentPid, Word::ParentStart);
            let program = fork_program(program, page, notes);
            // The lock and the terminal must go when keeper and server have.
            drop(kit);
            leave_launcher();
            program.into_iter().for_each(|program| report_end(program, page, notes));
            Ok(())
        }),
        Err(refusal) => report_failure(begin_exec(notes, None), &refusal),
    }
    kit
}

/// The program is left a zombie for the keeper, which so gets the result if this process is killed
/// before it has stored it.
fn report_end(program: Pid, page: Page, notes: &File) {
    os::release_code();
    if let Some(status) = os::await_child(program) {
        page.set_wait_status(status);
        Note::Look.send(notes, &[]);
    }
}

fn fork_program(program: Program, page: Page, notes: &File) -> Option<Pid> {
    match os::fork().doing("fork the program") {
        Ok(Some(pid)) => Some(pid),
        Ok(None) => {
            // Before the exec, after which a setuid program may not be inspected.
            page.enrol(Word::ProgramPid, Word::ProgramStart);
            let failure = begin_exec(notes, os::watch_own_status());
            if failure.is_ok() {
                report_failure(failure, &program.exec());
            }
            os::exit_at_once(127)
        }
        Err(refusal) => {
            report_failure(begin_exec(notes, None), &refusal);
            None
        }
    }
}

/// Sends [`Note::Execing`]. The pipe is made here, so that no process that the program could
/// freeze has a copy of it.
fn begin_exec(notes: &File, watch: Option<OwnedFd>) -> io::Result<PipeWriter> {
    let (reader, writer) = io::pipe()?;
    let writer = os::move_above(writer.into(), LAST_SHELL_DESCRIPTOR)?.into();
    let fds: Vec<_> = [reader.as_fd()].into_iter().chain(watch.as_ref().map(AsFd::as_fd)).collect();
    Note::Execing.send(notes, &fds);
    Ok(writer)
}

fn report_failure(pipe: io::Result<PipeWriter>, refusal: &Refusal) {
    let _ = pipe.map(|pipe| serde_json::to_writer(pipe, refusal));
}
