//! Random output for small screens, where every edge is near.

use fastrand::Rng;

use crate::support::{Script, Step, size};

/// What a generated stream may contain.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Anything.
    Full,
    /// Nothing on which xterm.js is known to differ from xterm; `docs/terminal.md` has the list.
    Portable,
}

const WORDS: [&str; 14] = [
    "a",
    "hello",
    "lqqk",
    "x y",
    " ",
    "0123456789",
    "界",
    "日本語",
    "é",
    "e\u{301}",
    "🙂",
    "❤\u{fe0f}|",
    "👩\u{200d}💻",
    "─│#",
];
const RENDITIONS: &[&str] = &[
    "6",
    "38;5",
    "38;2;300",
    "48;7;1",
    "4:0",
    "4:9",
    "1;;3",
    "38:2::1:2:3;1",
    "",
    "0",
    "1",
    "2",
    "3",
    "4",
    "4:3",
    "21",
    "5",
    "7",
    "8",
    "9",
    "53",
    "22",
    "24",
    "27",
    "31",
    "95",
    "39",
    "42",
    "104",
    "49",
    "38;5;200",
    "48;5;3",
    "38;2;1;2;3",
    "48:2::9:8:7",
    "4;58:5:9",
    "0;1;33",
    "38:5:1",
    "23;25;28;29;55",
];
const MODES: [&str; 12] =
    ["?1", "?25", "?45", "?66", "?1000", "?1002", "?1004", "?1006", "?1016", "?2004", "?2026", "4"];
const ANYWHERE: &[&str] = &[
    "\x0c",
    "\x1b[23t",
    "\x1b[m\x1b[2T",
    "\x1b[D\x1b[2'}",
    "\x1b[D\x1b['~",
    "\x1b[3`",
    "\x1b[2a",
    "\x1b[2;3f",
    "\x1b[?J",
    "\x1b[?2K",
    "\x1b[m\x1b[1\"qkept\x1b[0\"q",
    "\x1b[20h\n\x1b[20l",
    "\x1b*A\x1bn",
    "\x1b+0\x1bo",
    "\x7f",
    "\0",
    "\u{85}",
    "°",
    "\r",
    "\n",
    "\r\n",
    "\r\n",
    "\r\n\r\n",
    "\t",
    "\x08",
    "\x0b",
    "\x07",
    "\x1bD",
    "\x1bE",
    "\x1bM",
    "\x1bH",
    "\x1b=",
    "\x1b>",
    "\x1b(0",
    "\x1b(B",
    "\x1b)0\x0e",
    "\x0f",
    "\x1b[>1u",
    "\x1b[>5u",
    "\x1b[<u",
    "\x1b[=3;2u",
    "\x1b[>4;2m",
    "\x1b[>4m",
    "\x1b[5 q",
    "\x1b[0 q",
    "\x1b]2;title\x07",
    "\x1b]0;界\x1b\\",
    "\x1b[22t",
    "\x1b[6n",
    "\x1bPqdata\x1b\\",
    "\x1b[3\r1m",
    "\u{9b}32m",
];
const FULL_ONLY: &[&str] = &[
    "\x1b[38:2:1:2:3m",
    "\x1b[?7l",
    "\x1b[?7h",
    "\x1b7",
    "\x1b8",
    "\x1b[s",
    "\x1b[u",
    "\x1b[?6h",
    "\x1b[?6l",
    "\x1b[?1049h",
    "\x1b[?1049l",
    "\x1b[?47h",
    "\x1b[?1047l",
    "\x1b[?1048h",
    "\x1b[1\"q",
    "\x1b[\"q",
    "\x1b[?J",
    "\x1b[?2K",
    "\x1b[20h",
    "\x1b[20l",
    "\x1b[?1000;7s",
    "\x1b[?1000;7r",
    "\u{301}",
    "\x1b[T",
    "\x1b[1J",
    "\x1b]4;1;red\x07",
    "\x1b]11;#102030\x07",
    "\x1b]104\x07",
    "\x1b[23t",
    "\x1b*A\x1bn",
];

struct Generator {
    rng: Rng,
    dialect: Dialect,
    cols: u16,
    rows: u16,
    /// The mode that entered the alternate screen.
    alternate: Option<u16>,
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn position(&mut self) -> String {
        format!("\x1b[{};{}H", self.rng.u16(..=self.rows + 1), self.rng.u16(..=self.cols + 1))
    }

    fn rendition(&mut self) -> String {
        format!("\x1b[{}m", self.pick(RENDITIONS))
    }

    fn margins(&mut self) -> String {
        format!("\x1b[{};{}r", self.rng.u16(..self.rows), self.rng.u16(..=self.rows))
    }

    fn token(&mut self) -> String {
        match self.rng.u8(..100) {
            ..30 => self.pick(&WORDS).repeat(self.rng.usize(1..4)),
            30..48 => self.pick(ANYWHERE).into(),
            48..58 => self.rendition(),
            58..64 => self.position(),
            64..76 => {
                let count = self.pick(&["", "", "2", "3", "7", "99"]);
                let moves = ["A", "B", "C", "D", "E", "F", "G", "d", "e", "I", "Z"];
                let edits = ["@", "P", "X", "L", "M", "S", "@", "P", "X", " @", " A"];
                let last = if self.rng.bool() { self.pick(&moves) } else { self.pick(&edits) };
                format!("\x1b[{count}{last}")
            }
            76..81 => format!("\x1b[{}", self.pick(&["K", "K", "K", "1K", "2K", "J", "2J", "g"])),
            81..85 => format!("\x1b[{}{}", self.pick(&MODES), self.pick(&["h", "l"])),
            85..87 => self.margins(),
            87 => "\x1b[r".into(),
            88 => format!("{}\x1b[{}b", self.pick(&["-", "界"]), self.rng.u8(..6)),
            89 => format!("\x1b]8;;{}\x1b\\", self.pick(&["", "", "file:///a", "file:///b"])),
            90 if self.rng.u8(..5) == 0 => {
                self.alternate = None;
                "\x1b[?25h\x1bc".into()
            }
            90 => self.pick(&["\x1b[3J", "\x1b[3g", "\x1b[!p", "\x1b[m\x1b#8"]).into(),
            91..96 if self.dialect == Dialect::Full => self.pick(FULL_ONLY).into(),
            91..94 => self.portable_detour(),
            _ => self.pick(&WORDS).into(),
        }
    }

    /// The uses of saved cursors, origin mode and autowrap that xterm.js gets right.
    fn portable_detour(&mut self) -> String {
        const PLAIN: &str = "\x1b(B\x0f\x1b]8;;\x07\x1b[m";
        let (there, pen) = (self.position(), self.pick(&["\x1b[1;35m", "\x1b[44m", ""]));
        match (self.rng.u8(..5), self.alternate) {
            (0, _) => format!("{PLAIN}{pen}\x1b7\x1b[H\x1b[7mx{there}\x1b8"),
            (1, _) => format!("\x1b[?6h{there}{}\r\n\x1b[?6l", self.pick(&WORDS)),
            (2, _) => "\r\x1b[K\x1b[?7lruns off the edge\x1b[?7h".into(),
            (_, Some(mode)) => {
                self.alternate = None;
                format!("{PLAIN}\x1b[?{mode}l")
            }
            (_, None) => {
                let mode = *self.alternate.insert([47, 1047, 1049, 1049][self.rng.usize(..4)]);
                format!("{PLAIN}{pen}\x1b[?{mode}h")
            }
        }
    }
}

/// A script of about `tokens` words and sequences.
pub fn script(seed: u64, dialect: Dialect, tokens: usize, resizes: bool) -> Script {
    let mut rng = Rng::with_seed(seed);
    let (cols, rows) = (rng.u16(2..16), rng.u16(2..8));
    let mut generator = Generator { rng, dialect, cols, rows, alternate: None };
    let mut steps = Vec::new();
    for _ in 0..tokens {
        if resizes && generator.rng.u8(..25) == 0 {
            generator.cols = generator.rng.u16(2..16);
            generator.rows = generator.rng.u16(2..8);
            steps.push(Step::Resize(size(generator.cols, generator.rows)));
        }
        steps.push(Step::Write(generator.token().into()));
    }
    Script { size: size(cols, rows), steps }
}

/// Drops steps from a failing script for as long as it still fails, to show a short one.
pub fn shrink(mut script: Script, fails: impl Fn(&Script) -> bool) -> Script {
    for index in (0..script.steps.len()).rev() {
        let mut shorter = script.clone();
        shorter.steps.remove(index);
        if fails(&shorter) {
            script = shorter;
        }
    }
    script
}
