//! The bodies of what a server sends.

use serde::{Deserialize, Serialize};

use crate::*;

/// Proof that the loop that reads the program's output is turning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// Counts from 1 on each connection.
    pub seq: u64,
    /// The end of the output.
    pub offset: Offset,
    /// The program's state.
    pub state: State,
}

/// Output that a client will not get: a viewer lagged, or the journal no longer has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// The first byte that is missing.
    pub from: Offset,
    /// The byte after the last one.
    pub to: Offset,
}

/// How much of a connection's input has been written to the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    /// The last input that is wholly written, if there is one.
    pub seq: Option<u64>,
    /// All the bytes written so far.
    pub written: u64,
}

/// Where a read lies in the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// Where it begins.
    pub from: Offset,
    /// The end of the output when it began.
    pub end: Offset,
    /// The program's state when it began.
    pub state: State,
}

/// What goes with a screen's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScreenInfo {
    /// The screen's size.
    pub size: Size,
    /// The cursor.
    pub cursor: Cursor,
    /// The screen shows the output before this offset.
    pub offset: Offset,
}

/// What a sender needs to know before it types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputState {
    /// The end of the output before the sender's input.
    pub offset: Offset,
    /// Whether the program has a terminal. Through a pipe, Enter is a line feed.
    pub tty: bool,
    /// How keys are encoded.
    pub modes: InputModes,
    /// In cooked mode, the bounds of a line.
    pub cooked: Option<CookedLine>,
}

/// The kernel cuts a cooked-mode line at a fixed length, and reports no error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CookedLine {
    /// The most bytes of a line, without its end.
    pub limit: u32,
    /// The bytes of the current line that are already typed.
    pub typed: u32,
}

impl CookedLine {
    /// The length of each line of `input`, the first continuing one of `typed` bytes. The last is
    /// the unfinished one. Ctrl-C, Ctrl-D and Ctrl-U end a line too.
    pub fn lengths(typed: u32, input: &[u8]) -> impl Iterator<Item = u32> {
        let lines = input.split(|byte| matches!(byte, b'\r' | b'\n' | 0x03 | 0x04 | 0x15));
        lines.enumerate().map(move |(index, line)| {
            let before = if index == 0 { typed } else { 0 };
            before.saturating_add(line.len().try_into().unwrap_or(u32::MAX))
        })
    }
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaited {
    /// What held.
    pub reason: WaitReason,
    /// The end of the output at that moment.
    pub offset: Offset,
}

/// What ended a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WaitReason {
    /// The program ended.
    Exit,
    /// A line matched.
    Match,
    /// The session is idle.
    Idle,
    /// The program wants input.
    Input,
    /// There was no output for long enough.
    Quiet,
    /// The port accepts connections.
    Port,
    /// A command or a script has finished.
    Command,
    /// An event loop has read its input, drawn, and gone to sleep. It may still be at work.
    Settled,
    /// A line of the screen matched.
    Screen,
    /// There is more output.
    Output,
    /// The caller's time limit passed.
    Timeout,
    /// One from a later build.
    #[serde(other)]
    Unknown,
}

/// What plain text needs to know of a session's output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// Whether the output went to a terminal.
    pub has_terminal: bool,
    /// The sizes that are remembered, oldest first. The first holds for all output before it too.
    pub sizes: Vec<SizeAt>,
}

/// What has happened in a session since some place in its output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recap {
    /// That place.
    pub from: Offset,
    /// The end of the output.
    pub end: Offset,
    /// The time since the last output.
    pub quiet_ms: Millis,
    /// The last line of the screen that is not blank.
    pub last_line: Option<String>,
    /// Whether the program has the alternate screen.
    pub is_full_screen: bool,
    /// The latest command or script that has ended since.
    pub command: Option<CommandRecord>,
    /// Where the output of the first command that has begun since begins.
    pub first_command_from: Option<Offset>,
}

/// Something in a machine's set-up that will end a session though nobody asks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peril {
    /// What will happen, and why.
    pub danger: String,
    /// What to do about it.
    pub cure: String,
    /// It takes no more than logging out.
    pub at_logout: bool,
}
