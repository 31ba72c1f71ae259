//! The pass over all output as it arrives. It finds what the host must act on at once.

use std::ops::Range;

use base64::Engine;
use ptyhost_protocol::Offset;
use serde::{Deserialize, Serialize};

use super::flood::Flood;
use super::query::Query;
use super::shell_mark::{self, ShellMark};
use super::status::{BASE64, StatusReport};
use crate::parse::csi::Csi;
use crate::parse::grammar::{number, split};
use crate::parse::skim::Skimmed;
use crate::parse::token::{BEL, ENQ, SI, SO, Sequence, Sink, Skimmer};
use crate::parse::unicode::printable;

/// The text of a notification is cut to this.
const MAX_NOTIFICATION_BYTES: usize = 512;

/// Something in the output, and where it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// Its first byte.
    pub start: Offset,
    /// The byte after its last.
    pub end: Offset,
    /// What it is.
    pub what: Finding,
}

/// What the scanner looks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// A sequence that would make a terminal reply. Viewers must not be sent it.
    Query(Query),
    /// The bell, once or many times with no other finding between.
    Bell,
    /// A desktop notification (OSC 9, 99 or 777), with its text.
    Notification(String),
    /// A shell's mark (OSC 133), with the exit code that the end of a command may have.
    Prompt(PromptMark, Option<i32>),
    /// A mark of ptyhost's own shell integration. Viewers must not be sent it.
    Shell(ShellMark),
    /// A program's status (OSC 7501). A full reset is reported as clearing every record.
    Status(StatusReport),
    /// The title may have changed.
    Title,
}

/// Where a shell says that it is, in OSC 133.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptMark {
    /// `A`: the prompt follows.
    PromptStart,
    /// `B`: the prompt is out, and the shell reads a command.
    InputStart,
    /// `C`: the command runs.
    CommandStart,
    /// `D`: the command has ended.
    CommandEnd,
}

/// The sink for one piece of output. The caller keeps the state that outlives the piece.
pub(crate) struct Scanner<'a> {
    pub flood: &'a mut Flood,
    pub found: &'a mut Vec<Found>,
    /// How many findings earlier calls left in `found`. A new finding is never merged into those.
    pub earlier_findings: usize,
    /// Whether a line feed alone returns the carriage.
    pub newline: bool,
    /// The offset after the last carriage return.
    pub last_return_end: u64,
}

impl Scanner<'_> {
    /// Adds a finding. A bell or a change of title that repeats the last finding extends that one.
    fn report(&mut self, what: Finding, span: Range<u64>) {
        let start = Offset(span.start);
        let end = Offset(span.end);
        match self.found[self.earlier_findings..].last_mut() {
            Some(last) if matches!(what, Finding::Bell | Finding::Title) && last.what == what => {
                last.end = end;
            }
            _ => self.found.push(Found { start, end, what }),
        }
    }

    fn other_csi(&mut self, csi: &Csi, span: Range<u64>) {
        if let Some(query) = Query::from_csi(csi) {
            self.report(Finding::Query(query), span);
        } else if csi.name() == (0, 0, b't') && csi.param(0) == 23 {
            self.report(Finding::Title, span);
        }
    }
}

impl Skimmer for Scanner<'_> {
    fn skim(&mut self, skimmed: &Skimmed<'_>, at: u64) -> bool {
        let end = at + skimmed.bytes.len() as u64;
        if skimmed.moved {
            self.flood.end_run(end);
        } else {
            self.flood.add_skimmed(skimmed);
        }
        if skimmed.bytes.ends_with(b"\r") {
            self.last_return_end = end;
        }
        true
    }
}

impl Sink for Scanner<'_> {
    #[inline(always)]
    fn text(&mut self, _: &[u8]) {}

    #[inline(always)]
    fn control(&mut self, byte: u8, at: u64) {
        match byte {
            b'\r' => self.last_return_end = at + 1,
            b'\n' => self.flood.line_feed(at + 1, self.newline || self.last_return_end == at),
            BEL => self.report(Finding::Bell, at..at + 1),
            ENQ => self.report(Finding::Query(Query::UNANSWERED), at..at + 1),
            SO | SI => self.flood.end_run(at + 1),
            _ => {}
        }
    }

    #[inline(always)]
    fn csi(&mut self, csi: &Csi, span: Range<u64>) {
        match csi.name() {
            (0, 0, b'm') => self.flood.sgr(csi),
            (0, 0, b'K') => {}
            (0, 0, b'@'..=b'Z') => self.flood.end_run(span.end),
            _ => {
                self.flood.end_run(span.end);
                self.other_csi(csi, span);
            }
        }
    }

    fn sequence(&mut self, sequence: Sequence<'_>, span: Range<u64>) {
        if let Sequence::Esc(b'(', b'B') = sequence {
            return;
        }
        self.flood.end_run(span.end);
        if let Some(query) = Query::from_sequence(sequence) {
            self.report(Finding::Query(query), span);
            return;
        }
        let finding = match sequence {
            Sequence::Osc { number, body, .. } => osc_finding(number, body),
            Sequence::Esc(0, b'c') => Some(Finding::Status(StatusReport::clear_all())),
            _ => None,
        };
        if let Some(finding) = finding {
            self.report(finding, span);
        }
    }
}

fn osc_finding(osc: u16, body: &[u8]) -> Option<Finding> {
    let (first, rest) = split(body, b';');
    let notify = |text: &[u8]| Some(Finding::Notification(printable(text, MAX_NOTIFICATION_BYTES)));
    match (osc, first) {
        (0 | 2, _) => Some(Finding::Title),
        // ConEmu's commands, progress among them, start with a small number.
        (9, _) if matches!(number(first), Some(1..=12)) => None,
        (9, _) => notify(body),
        (99, _) => notify(&kitty_notification(first, rest)?),
        (777, b"notify") => match split(rest, b';') {
            (text, b"") | (b"", text) => notify(text),
            (title, text) => notify(&[title, b": ", text].concat()),
        },
        (133, b"A") => Some(Finding::Prompt(PromptMark::PromptStart, None)),
        (133, b"B") => Some(Finding::Prompt(PromptMark::InputStart, None)),
        (133, b"C") => Some(Finding::Prompt(PromptMark::CommandStart, None)),
        (133, b"D") => {
            let code = number(split(rest, b';').0).map(i32::from);
            Some(Finding::Prompt(PromptMark::CommandEnd, code))
        }
        (shell_mark::NUMBER, _) => ShellMark::parse(body).map(Finding::Shell),
        (7501, _) => StatusReport::parse(body).map(Finding::Status),
        _ => None,
    }
}

/// The text in one part of a kitty notification. Other parts carry icons, buttons or commands.
fn kitty_notification(keys: &[u8], payload: &[u8]) -> Option<Vec<u8>> {
    let value =
        |key: &[u8]| keys.split(|byte| *byte == b':').find_map(|pair| pair.strip_prefix(key));
    if payload.is_empty() || !matches!(value(b"p="), None | Some(b"title" | b"body")) {
        return None;
    }
    if value(b"e=") == Some(b"1") { BASE64.decode(payload).ok() } else { Some(payload.to_vec()) }
}
