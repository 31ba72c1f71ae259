//! The descriptors between a server and its persistent shell, and what goes through them.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::task::Context;

use ptyhost_system::{Port, os};

use super::dialect::Dialect;

/// The most bytes of one report, which has a path in it.
const MAX_REPORT: usize = 64 << 10;

pub struct Channel {
    dialect: Dialect,
    /// The pipe to the shell's stdin.
    commands: Option<File>,
    /// The memory file that the shell sources.
    script: File,
    reports: File,
    /// Wakes the server for `reports`, until the shell closes that pipe.
    readiness: Option<Port>,
    received: Vec<u8>,
}

/// What the shell says after a script.
pub struct Report {
    /// The script's number.
    pub number: u64,
    /// Zero, unless a cancellation asked for it.
    pub tag: u64,
    pub code: Option<i32>,
    pub cwd: String,
}

impl Report {
    fn parse(text: &str) -> Option<Report> {
        let mut fields = text.splitn(4, ' ');
        Some(Report {
            number: fields.next()?.parse().ok()?,
            tag: fields.next()?.parse().ok()?,
            code: fields.next()?.parse().ok(),
            cwd: fields.next()?.to_owned(),
        })
    }
}

impl Channel {
    pub fn new(
        dialect: Dialect,
        commands: Option<File>,
        (script, reports): (File, File),
    ) -> io::Result<Channel> {
        let readiness = Some(Port::new(reports.try_clone()?)?);
        Ok(Channel { dialect, commands, script, reports, readiness, received: Vec::new() })
    }

    /// Whether the shell has closed the reports' pipe, as it does when a script execs a program.
    pub fn is_closed(&self) -> bool {
        self.readiness.is_none()
    }

    /// Puts a script where the next [`Channel::run`] finds it.
    pub fn load(&mut self, text: &str) -> io::Result<()> {
        let source = self.dialect.source(text);
        self.script.write_all_at(source.as_bytes(), 0)?;
        self.script.set_len(source.len() as u64)?;
        self.script.rewind()
    }

    /// Has the shell run the script with this number, unless it has begun it, and then report.
    pub fn run(&self, number: u64) {
        self.tell(&(self.dialect.run_line(number) + &self.dialect.report_line(number, 0)));
    }

    pub fn ask_for_report(&self, number: u64, tag: u64) {
        self.tell(&self.dialect.report_line(number, tag));
    }

    /// The lines are short enough to be written whole or not at all.
    fn tell(&self, lines: &str) {
        if let Some(mut commands) = self.commands.as_ref() {
            let _ = commands.write(lines.as_bytes());
        }
    }

    /// The reports that have come. The server is woken for the next.
    pub fn poll_reports(&mut self, cx: &mut Context<'_>) -> Vec<Report> {
        let Some(readiness) = &self.readiness else { return Vec::new() };
        let ready = readiness.poll_consume(cx, |_| ((), true));
        if ready.is_ready() { self.read_reports() } else { Vec::new() }
    }

    /// The reports that have come, whether or not the runtime has heard of them.
    pub fn read_reports(&mut self) -> Vec<Report> {
        // The read ends with an error when the pipe is empty, and with none when it is closed.
        let read = (&self.reports).take(MAX_REPORT as u64).read_to_end(&mut self.received);
        if read.is_ok() && !os::is_readable(&self.reports) {
            self.readiness = None;
        }
        let whole = self.received.iter().rposition(|&byte| byte == 0).map_or(0, |last| last + 1);
        let text = String::from_utf8_lossy(&self.received[..whole]);
        let reports = text.split_terminator('\0').filter_map(Report::parse).collect();
        self.received.drain(..whole);
        self.received.truncate(MAX_REPORT);
        reports
    }
}
