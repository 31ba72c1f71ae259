//! Telling bash's prompt from its `read -e`. To the terminal they are alike, but the prompt is read
//! from inside the parser, whose frame on the stack is a large one.

use ptyhost_protocol::Pid;
use ptyhost_system::process::{self, TerminalCall};

use crate::session::commands::is_integrated;
use crate::session::program::Program;
use crate::session::state::{ProcessImage, State};

/// How far bash's stack may differ between two of its own prompts.
const STACK_SLACK: u64 = 256;

/// Notes how deep an interactive bash's stack is while it waits for its first command.
pub fn learn(program: &mut Program, state: &mut State) {
    let foreground = program.foreground(state).filter(|&pid| !is_integrated(Some(pid), state));
    let Some(shell) = foreground.and_then(process::living) else { return };
    let known = state.live().declarations.prompt_stack.as_ref().map(|(shell, _)| shell);
    let is_known = |known: &ProcessImage| known.pid() == shell.pid && known.is_unchanged();
    if shell.name != "bash" || !shell.is_interactive_shell() || known.is_some_and(is_known) {
        return;
    }
    let stack = program.terminal_call(&[&shell], false).stack;
    if stack != 0 && !program.io.is_cooked() {
        state.edit().live.declarations.prompt_stack = Some((ProcessImage::of(&shell), stack));
    }
}

/// Whether the foreground is that bash, and has called its line editor for `read -e`.
pub fn is_outside_parser(foreground: Option<Pid>, call: TerminalCall, state: &State) -> bool {
    state.live().declarations.prompt_stack.as_ref().is_some_and(|(shell, stack)| {
        Some(shell.pid()) == foreground && call.stack > stack + STACK_SLACK && shell.is_unchanged()
    })
}
