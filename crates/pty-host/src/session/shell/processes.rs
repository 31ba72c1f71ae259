//! Which of a persistent shell's processes are the running script's.

use ptyhost_protocol::Pid;
use ptyhost_store::members::remove_with_descendants;
use ptyhost_system::process::{self, Stat};
use ptyhost_system::{Tree, os};

use crate::session::program::Program;
use crate::session::state::State;

/// Whether an earlier script started the process. The shell's tag tells that of one which an earlier
/// job starts now, and which is then orphaned.
fn is_earlier(stat: &Stat, state: &State) -> bool {
    let shell = &state.live().shell;
    shell.before.contains(&stat.key()) || os::tag_of(stat.pid).is_some_and(|tag| tag != shell.count)
}

/// Whether this is the shell's process, and the script has not exec'd a program in it.
fn is_shell(pid: Pid, state: &State) -> bool {
    let record = state.record();
    let command = record.command.iter().map(String::as_bytes);
    record.program.as_ref().is_some_and(|shell| shell.pid == pid)
        && process::arguments(pid).iter().map(Vec::as_slice).eq(command)
}

/// The processes that began during the latest script.
pub fn script_tree(program: &mut Program, state: &State) -> Tree {
    let mut tree = program.tree(state);
    let shell = state.record().program.as_ref();
    let own = tree.members.iter().position(|stat| shell.is_some_and(|shell| stat.is(shell)));
    let own = own.map(|index| tree.members.remove(index));
    remove_with_descendants(&mut tree.members, |stat| is_earlier(stat, state));
    tree.members.splice(..0, own.filter(|stat| !is_shell(stat.pid, state)));
    tree
}
