//! Forking the program so that its result survives the death of any one host process.
//!
//! Only a parent learns how a process ended, except on Linux 6.15 and later, where a pidfd tells
//! the server too. Elsewhere a small process stands between keeper and program, and only waits. If
//! it is killed, the keeper adopts the program; if the keeper is, it still reports.

use std::fs::File;

use ptyhost_protocol::{Doing, Error, Pid};
use ptyhost_store::members::PARENT_NAME;
use ptyhost_system::os;

use super::launcher;
use crate::fork;
use crate::shared::descriptors::Descriptors;
use crate::shared::first_exec;
use crate::shared::notes::Note;
use crate::shared::page::{Page, Word};
use crate::shared::program_command::ProgramCommand;

/// Starts the program, and gives the descriptors back in the keeper. The first server hears how it
/// went.
///
/// # Safety
///
/// The process has one thread.
pub unsafe fn start(
    program: ProgramCommand,
    descriptors: Descriptors,
    page: Page,
    notes: &File,
) -> Descriptors {
    if os::watch_own_status().is_some() {
        // SAFETY: the caller's promise, here and below.
        unsafe { fork_program(program, page, notes) };
        return descriptors;
    }
    match unsafe { os::fork() }.doing("fork the program's parent") {
        Ok(Some(_)) => {}
        Ok(None) => fork::run_and_exit(|| {
            os::set_process_name(PARENT_NAME);
            page.set_own_identity(Word::ParentPid, Word::ParentStart);
            let program = unsafe { fork_program(program, page, notes) };
            // The lock and the terminal must go when keeper and server have.
            drop(descriptors);
            launcher::let_go();
            if let Some(program) = program {
                report_end(program, page, notes);
            }
            Ok(())
        }),
        Err(error) => report_failed_fork(notes, &error),
    }
    descriptors
}

/// The program is left a zombie for the keeper, which so gets the result if this process is killed
/// before it has stored it.
fn report_end(program: Pid, page: Page, notes: &File) {
    if let Some(status) = os::await_child(program) {
        page.set_wait_status(status);
        Note::Look.send(notes, &[]);
    }
}

/// # Safety
///
/// The process has one thread.
unsafe fn fork_program(program: ProgramCommand, page: Page, notes: &File) -> Option<Pid> {
    // SAFETY: the caller's promise.
    match unsafe { os::fork() }.doing("fork the program") {
        Ok(Some(pid)) => Some(pid),
        Ok(None) => {
            // Before the exec, after which a setuid program may not be inspected.
            page.set_own_identity(Word::ProgramPid, Word::ProgramStart);
            if let Ok(pipe) = first_exec::announce(notes, os::watch_own_status()) {
                // SAFETY: this is a new fork. After a failed exec it uses only `pipe`, which is
                // above the numbers that a shell is given and is none that was inherited.
                let error = unsafe { program.exec() };
                first_exec::report_failure(pipe, &error);
            }
            os::exit_at_once(127)
        }
        Err(error) => {
            report_failed_fork(notes, &error);
            None
        }
    }
}

fn report_failed_fork(notes: &File, error: &Error) {
    if let Ok(pipe) = first_exec::announce(notes, None) {
        first_exec::report_failure(pipe, error);
    }
}
