//! Plain text of generated output, judged by the terminal's own screen and history.

use fastrand::Rng;
use ptyhost_protocol::Size;
use ptyhost_screen::Plain;

use crate::generate::{Dialect, script, shrink};
use crate::support::{ALL, Script, Session, Step, plain_text, seeds, size, squeezed};

/// Lines as programs print and redraw them. Each begins with a label of its own, such as `<7.7>`;
/// the number comes twice so that a half-overwritten label is no other line's.
struct Program {
    rng: Rng,
    size: Size,
    output: String,
    labels: usize,
    /// The lines that no redraw has replaced.
    kept: Vec<String>,
}

impl Program {
    fn line(&mut self, most_words: usize) -> String {
        const WORDS: [&str; 6] = ["a", " ", "\t", "word ", "界", "e\u{301}"];
        self.labels += 1;
        let count = self.rng.usize(..=most_words);
        let words: String = (0..count).map(|_| WORDS[self.rng.usize(..WORDS.len())]).collect();
        format!("<{0}.{0}>{words}", self.labels)
    }

    fn print(&mut self, most_words: usize) {
        let line = self.line(most_words);
        self.output += &format!("\x1b[32m{line}\x1b[m\x1b[K\r\n");
        self.kept.push(line);
    }

    fn print_ordinary(&mut self) {
        for _ in 0..self.rng.u8(..20) {
            let most_words = if self.rng.u8(..9) == 0 { 90 } else { 9 };
            self.print(most_words);
        }
    }

    fn draw_bar(&mut self) {
        for _ in 0..self.rng.u8(..9) {
            let frame = self.line(0);
            self.output += &format!("{frame}\r");
        }
        self.print(0);
    }

    fn draw_region(&mut self) {
        let height = self.rng.usize(1..self.size.rows.into());
        for _ in 0..self.rng.u8(..5) {
            (0..height).for_each(|_| self.print(0));
            self.kept.truncate(self.kept.len() - height);
            self.output += &match self.rng.u8(..3) {
                0 => format!("\x1b[{height}A"),
                1 => format!("\x1b[{height}F\x1b[J"),
                _ => "\x1b[A\x1b[2K".repeat(height),
            };
        }
        (0..height).for_each(|_| self.print(0));
    }

    /// If `ordinary`, the program only prints lines.
    fn run(seed: u64, ordinary: bool) -> Program {
        let mut rng = Rng::with_seed(seed);
        let size = size(rng.u16(10..30), rng.u16(2..9));
        let mut program = Program { rng, size, output: String::new(), labels: 0, kept: Vec::new() };
        for _ in 0..12 {
            match program.rng.u8(..6) {
                _ if ordinary => program.print_ordinary(),
                0 => program.draw_bar(),
                1 | 2 => program.draw_region(),
                3 => program.output += "\x1b[?25l",
                _ => program.print_ordinary(),
            }
        }
        program
    }

    fn wanted(&self) -> String {
        self.kept.iter().map(|line| format!("{line}\n")).collect()
    }
}

#[test]
fn the_text_is_the_screen_and_its_history_with_no_frames() {
    for seed in seeds(300) {
        let program = Program::run(seed, false);
        let seen = Session::after(program.size, &program.output).text(ALL);
        for piece_len in [1, 50, ALL] {
            let text = plain_text(Plain::new(program.size, true), &program.output, piece_len);
            assert_eq!(text, program.wanted(), "seed {seed}");
            assert_eq!(squeezed(&text).replace('\n', ""), squeezed(&seen).replace('\n', ""));
        }
    }
}

#[test]
fn a_follower_and_a_search_get_each_line_once() {
    for seed in seeds(300) {
        let mut program = Program::run(seed, false);
        let mut follower = Plain::new(program.size, true);
        let mut followed = String::new();
        for piece in program.output.as_bytes().chunks(program.rng.usize(1..200)) {
            follower.feed(piece, &mut followed);
            follower.flush(&mut followed);
        }
        let mut searched = String::new();
        let mut search = Plain::eager(program.size, true);
        for piece in program.output.split_inclusive('\n').filter(|piece| piece.ends_with('\n')) {
            search.feed(piece.as_bytes(), &mut searched);
            let label = &piece[piece.rfind('<').expect("a label")..];
            let last_line = searched.lines().last().unwrap_or_default();
            assert!(!last_line.is_empty() && label.starts_with(last_line), "seed {seed}");
        }
        for text in [followed, searched] {
            let kept = text.lines().filter(|line| program.kept.iter().any(|kept| kept == line));
            assert_eq!(kept.collect::<Vec<_>>(), program.kept, "seed {seed}");
        }
    }
}

#[test]
fn pages_of_ordinary_output_add_up_to_the_whole() {
    for seed in seeds(100) {
        let mut program = Program::run(seed, true);
        let mut rest = program.output.as_bytes();
        let mut text = String::new();
        while !rest.is_empty() {
            let page = &rest[..rest.len().min(program.rng.usize(8..400))];
            let mut plain = Plain::new(program.size, true);
            plain.feed(page, &mut text);
            plain.flush(&mut text);
            rest = &rest[page.len() - plain.pending()..];
        }
        assert_eq!(text, program.wanted(), "seed {seed}");
    }
}

/// Any output but the test pattern and reverse wrap, which `docs/terminal.md` lists as limits.
fn any_output(seed: u64, resizes: bool) -> Script {
    let mut script = script(seed, Dialect::Full, 80, resizes);
    let is_limit = |bytes: &[u8]| bytes.ends_with(b"#8") || bytes.ends_with(b"?45h");
    script.steps.retain(|step| !matches!(step, Step::Write(bytes) if is_limit(bytes)));
    script
}

fn text_of(script: &Script, mut plain: Plain, piece_len: usize) -> String {
    let mut text = String::new();
    for steps in script.steps.split_inclusive(|step| matches!(step, Step::Resize(_))) {
        for piece in (Script { steps: steps.to_vec(), ..*script }).output().chunks(piece_len) {
            plain.feed(piece, &mut text);
        }
        if let Some(Step::Resize(size)) = steps.last() {
            plain.resize(*size);
        }
    }
    plain.flush(&mut text);
    text
}

#[test]
fn each_row_of_any_output_is_in_the_text() {
    let lacks_a_row = |script: &Script| {
        let text = squeezed(&text_of(script, Plain::new(script.size, true).at_start(), ALL));
        !squeezed(&script.play().text(ALL)).lines().all(|row| text.contains(row))
    };
    for seed in seeds(2000) {
        let script = any_output(seed, false);
        assert!(!lacks_a_row(&script), "seed {seed}: {:?}", shrink(script, lacks_a_row));
    }
}

#[test]
fn any_split_of_any_output_gives_the_same_text() {
    for seed in seeds(1000) {
        let eager = seed % 2 == 0;
        let new = if eager { Plain::eager } else { Plain::new };
        let lines = |script: &Script, piece_len| {
            let text = text_of(script, new(script.size, seed % 5 > 0), piece_len);
            // An accent with no letter before it has no cell, so only an undrawn line keeps it.
            let mut lines: Vec<_> = text.split('\n').map(|l| l.replace('\u{301}', "")).collect();
            // Lines that one piece of text leaves behind reach a search in either order.
            if eager {
                lines.sort();
            }
            lines
        };
        let differs = |script: &Script| lines(script, 1) != lines(script, ALL);
        let script = any_output(seed, true);
        assert!(!differs(&script), "seed {seed}: {:?}", shrink(script, differs));
    }
}
