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
    /// Wakes the server for `reports`, until that pipe is closed.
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

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub fn script_file(&self) -> &File {
        &self.script
    }

    /// Puts a script's file where the next [`Channel::run`] finds it.
    pub fn load(&mut self, source: &[u8]) -> io::Result<()> {
        self.script.write_all_at(source, 0)?;
        self.script.set_len(source.len() as u64)?;
        self.script.rewind()
    }

    /// The file that was loaded, unless a shell has begun to run it.
    pub fn unbegun(&mut self) -> Option<Vec<u8>> {
        let mut source = Vec::new();
        self.script.stream_position().ok().filter(|&place| place == 0)?;
        self.script.read_to_end(&mut source).ok().map(|_| source)
    }

    /// Tells a shell what it needs to understand the other lines.
    pub fn introduce(&self) {
        self.tell(&self.dialect.prelude());
    }

    /// Has the shell run the script with this number, unless it has begun it, and then report.
    pub fn run(&self, number: u64, script: Option<&str>) {
        self.tell(&(self.dialect.run_line(number) + &self.dialect.report_line(number, 0, script)));
    }

    pub fn ask_for_report(&self, number: u64, tag: u64) {
        self.tell(&self.dialect.report_line(number, tag, None));
    }

    /// The prelude goes into a pipe that is all but empty, and other lines are short enough to be
    /// written whole or not at all.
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
