//! Measures the time that each kind of output costs: `cargo run --release --example cost`.
//!
//! It drives a 120x40 terminal as the host does, and prints the best of several runs in
//! milliseconds for each megabyte. Name files to measure those too.

use std::fmt::Write;
use std::hint::black_box;
use std::time::Instant;

use fastrand::Rng;
use ptyhost_protocol::{Offset, Size};
use ptyhost_screen::{Plain, Terminal, Undo};

const TOTAL: usize = 32 << 20;
/// What a read of a PTY gives in a flood.
const READ: usize = 4096;
/// How often the host catches up, to take a checkpoint.
const CATCH_UP: usize = 8 << 20;
const RUNS: usize = 5;

fn generate(kind: &str) -> Vec<u8> {
    let mut rng = Rng::with_seed(1);
    let mut text = String::new();
    for line in 0.. {
        if text.len() >= TOTAL {
            break;
        }
        if kind == "redraws" {
            let _ = write!(text, "\x1b[{};1H", line % 40 + 1);
        }
        for nth in 0..rng.usize(8..16) {
            let word: String = (0..rng.usize(2..10)).map(|_| rng.lowercase()).collect();
            let _ = match kind {
                "coloured" => write!(text, "\x1b[38;5;{}m{word}\x1b[0m ", rng.u8(..)),
                "redraws" if nth % 3 == 0 => write!(text, "\x1b[3{}m{word} ", rng.u8(..8)),
                "wide" => (0..3).try_for_each(|_| text.write_char(rng.char('一'..='龥'))),
                "numbers" if nth == 0 => write!(text, "{line}"),
                "numbers" => Ok(()),
                _ => write!(text, "{word} "),
            };
        }
        text += if kind == "redraws" { "\x1b[K" } else { "\r\n" };
    }
    text.into_bytes()
}

/// Scans `output`, letting the model catch up every so many bytes, or never.
fn run(output: &Vec<u8>, catch_up: Option<usize>) -> Terminal {
    let mut terminal = Terminal::new(Size::DEFAULT, Offset(0), false);
    for stretch in output.chunks(catch_up.unwrap_or(TOTAL)) {
        for read in stretch.chunks(READ) {
            terminal.scan(read, &mut Vec::new());
            catch_up.inspect(|_| terminal.keep_up(output));
        }
        catch_up.inspect(|_| terminal.catch_up(output, terminal.settled()));
    }
    terminal
}

fn best_ms<T>(mut work: impl FnMut() -> T) -> f64 {
    let once = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64() * 1e3
    };
    (0..RUNS).map(once).fold(f64::MAX, f64::min)
}

fn report(name: &str, output: &Vec<u8>) {
    let per_mb = [
        best_ms(|| run(output, None)),
        best_ms(|| run(output, Some(CATCH_UP))),
        best_ms(|| run(output, Some(64 << 10))),
        best_ms(|| {
            let (mut plain, mut text) = (Plain::new(Size::DEFAULT, true), String::new());
            for piece in output.chunks(64 << 10) {
                text.clear();
                plain.feed(piece, &mut text);
            }
            text
        }),
        best_ms(|| {
            let (mut plain, mut text) = (Plain::eager(Size::DEFAULT, true), String::new());
            for piece in output.split_inclusive(|byte| *byte == b'\n') {
                text.clear();
                plain.feed(piece, &mut text);
            }
            text
        }),
        best_ms(|| {
            let mut undo = Undo::default();
            output.chunks(READ).for_each(|read| undo.feed(read));
            undo
        }),
    ]
    .map(|ms| ms * 1e6 / output.len() as f64);
    let terminal = run(output, Some(CATCH_UP));
    let repaints = [0, 1000].map(|rows| best_ms(|| terminal.repaint(rows, &Vec::new)));
    let columns: String = per_mb.iter().chain(&repaints).map(|ms| format!("{ms:11.2}")).collect();
    println!("{name:12}{columns}");
}

fn main() -> std::io::Result<()> {
    let titles =
        ["scan", "+ model", "unskipped", "plain", "search", "undo", "repaint", "+1000 rows"];
    println!("{:12}{}", "", titles.map(|title| format!("{title:>11}")).concat());
    for kind in ["logs", "coloured", "redraws", "wide", "numbers"] {
        report(kind, &generate(kind));
    }
    for path in std::env::args().skip(1) {
        let output = std::fs::read(&path)?;
        let name = path.rsplit('/').next().unwrap_or(&path);
        report(name, &output.repeat(TOTAL / output.len().max(1) + 1));
    }
    Ok(())
}
