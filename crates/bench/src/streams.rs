//! The kinds of output. Four are generated from a fixed seed; two are recorded from real
//! programs on each run, so that nothing can be tuned to them.

use std::fmt::Write;
use std::io::Read;
use std::process::Command;

use anyhow::{Result, ensure};

pub const KINDS: [&str; 6] = ["log", "colour", "redraw", "wide", "ls", "vim"];

const WORDS: [&str; 16] = [
    "request",
    "worker",
    "cache",
    "miss",
    "compiling",
    "module",
    "ok",
    "connection",
    "retry",
    "src/server/mod.rs",
    "200",
    "finished",
    "in",
    "queue",
    "warning:",
    "checksum",
];
const WIDE: [&str; 8] =
    ["端末", "セッション", "화면", "出力を記録", "🚀", "naïve", "ログ", "──┼──"];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn word(&mut self) -> &'static str {
        WORDS[self.below(WORDS.len())]
    }
}

/// About this many bytes of one kind.
pub fn make(kind: &str, bytes: usize) -> Result<Vec<u8>> {
    let recording = match kind {
        "ls" => record("ls -laR --color=always /usr/share /usr/lib")?,
        "vim" => record(
            "vim -u NONE -i NONE -n -R -c 'syntax on' -c 'set number' -c 'edit $VIMRUNTIME/autoload/netrw.vim' \
             -c 'for i in range(400) | execute \"normal! 23j\" | redraw | endfor' -c 'quit!'",
        )?,
        _ => return generate(kind, bytes).map(String::into_bytes),
    };
    ensure!(recording.len() > 50_000, "{kind} printed only {} bytes", recording.len());
    let length = recording[..bytes.min(recording.len())]
        .iter()
        .rposition(|&byte| byte == b'\n')
        .map_or(0, |last| last + 1);
    let recording = if recording.len() > bytes { &recording[..length] } else { &recording };
    Ok(recording.repeat((bytes / recording.len()).max(1)))
}

fn generate(kind: &str, bytes: usize) -> Result<String> {
    let mut random = Random(1);
    let mut text = String::new();
    for line in 0.. {
        match kind {
            _ if text.len() >= bytes => break,
            "log" => {
                write!(
                    text,
                    "2027-01-02T10:{:02}:{:02}.{:03}Z INFO",
                    line / 6000 % 60,
                    line / 100 % 60,
                    line % 1000
                )?;
                (0..5 + random.below(7)).try_for_each(|_| write!(text, " {}", random.word()))?;
            }
            "colour" => (0..12).try_for_each(|_| {
                write!(text, "\x1b[38;5;{}m{}\x1b[0m ", random.below(256), random.word())
            })?,
            "wide" => {
                (0..14).try_for_each(|_| write!(text, "{} ", WIDE[random.below(WIDE.len())]))?
            }
            "full" => write!(
                text,
                "{line:08} {}",
                (0..25)
                    .map(|_| random.word())
                    .collect::<Vec<_>>()
                    .join(" ")
                    .repeat(2)
                    .split_at(110)
                    .0
            )?,
            _ => {
                write!(
                    text,
                    "\x1b[{};1H\x1b[1;3{}m{:>7}\x1b[m ",
                    line % 40 + 1,
                    random.below(8),
                    random.below(99_999)
                )?;
                (0..6).try_for_each(|_| write!(text, "{:<15.14}", random.word()))?;
                write!(text, "\x1b[7m{:5}%\x1b[m\x1b[K", random.below(100))?;
                continue;
            }
        }
        text.push('\n');
    }
    Ok(text)
}

/// What a command writes to a terminal, before the terminal adds its carriage returns.
fn record(line: &str) -> Result<Vec<u8>> {
    let pty = nix::pty::openpty(None, None)?;
    ptyhost_system::os::set_terminal_size(&pty.master, ptyhost_client::Size::DEFAULT, (0, 0))?;
    let mut command = Command::new("sh");
    command.args(["-c", &format!("stty -opost; {line}")]).env("TERM", "xterm-256color");
    let mut child = command
        .stdin(pty.slave.try_clone()?)
        .stdout(pty.slave.try_clone()?)
        .stderr(pty.slave)
        .spawn()?;
    drop(command);
    let mut bytes = Vec::new();
    // The end of a PTY is an error.
    let _ = std::fs::File::from(pty.master).read_to_end(&mut bytes);
    child.wait()?;
    Ok(bytes)
}

/// One kind in a file, with its size in megabytes.
pub fn file(kind: &str, bytes: usize) -> Result<(tempfile::TempPath, f64)> {
    let path = tempfile::NamedTempFile::new()?.into_temp_path();
    let bytes = make(kind, bytes)?;
    std::fs::write(&path, &bytes)?;
    Ok((path, bytes.len() as f64 / 1e6))
}
