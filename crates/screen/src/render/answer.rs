//! The replies to queries.

use ptyhost_protocol::{Rgb, Theme};

use crate::grid::style::Style;
use crate::model::Model;
use crate::put;
use crate::scan::query::Question;
use crate::settings::palette::{self, Slot};

/// What is assumed until a real terminal has told us of itself.
const DEFAULT_FOREGROUND: Rgb = Rgb(229, 229, 229);
const DEFAULT_BACKGROUND: Rgb = Rgb(0, 0, 0);
const DEFAULT_CELL: (u16, u16) = (8, 16);

/// What XTGETTCAP knows.
const CAPABILITIES: [(&str, &str); 5] = [
    ("TN", "xterm-256color"),
    ("name", "xterm-256color"),
    ("Co", "256"),
    ("colors", "256"),
    ("RGB", "8"),
];

/// The reply to `question`; empty if it gets none.
pub(crate) fn answer(question: &Question, model: &Model, theme: &Theme) -> Vec<u8> {
    let mut out = Vec::new();
    match question {
        Question::Fixed(reply) => out.extend_from_slice(reply.as_bytes()),
        Question::CursorPosition { extended } => {
            let row = model.screen.y - model.origin() + 1;
            let col = model.cursor().col + 1;
            put!(out, "\x1b[{}{row};{col}R", if *extended { "?" } else { "" });
        }
        Question::Mode { private, mode } => {
            let state = match mode_state(model, *private, *mode) {
                None => 0,
                Some(true) => 1,
                Some(false) => 2,
            };
            put!(out, "\x1b[{}{mode};{state}$y", if *private { "?" } else { "" });
        }
        Question::KittyFlags => put!(out, "\x1b[?{}u", model.screen.kitty.flags()),
        Question::ModifyOtherKeys => put!(out, "\x1b[>4;{}m", model.modes.modify_other_keys),
        Question::Size(operation) => {
            let (width, height) = theme.cell.unwrap_or(DEFAULT_CELL);
            let width = usize::from(width);
            let height = usize::from(height);
            let (down, across) = match operation {
                14 | 15 => (model.rows() * height, model.cols * width),
                16 => (height, width),
                _ => (model.rows(), model.cols),
            };
            put!(out, "\x1b[{};{down};{across}t", operation - 10);
        }
        Question::Scheme => {
            let Rgb(red, green, blue) = color(model, theme, Slot::Dynamic(11));
            let luma = 299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue);
            put!(out, "\x1b[?997;{}n", if luma < 128_000 { 1 } else { 2 });
        }
        Question::Colors { slots, bell } => {
            let end = if *bell { "\x07" } else { "\x1b\\" };
            for slot in slots {
                let Rgb(red, green, blue) = color(model, theme, *slot);
                let [red, green, blue] = [red, green, blue].map(|part| u16::from(part) * 0x101);
                put!(out, "\x1b]{slot};rgb:{red:04x}/{green:04x}/{blue:04x}{end}");
            }
        }
        Question::Setting(name) => write_setting(model, name, &mut out),
        Question::Capabilities(names) => {
            for name in names.split(|byte| *byte == b';') {
                write_capability(name, &mut out);
            }
        }
    }
    out
}

fn mode_state(model: &Model, private: bool, mode: u16) -> Option<bool> {
    match (private, mode) {
        (false, 4) => Some(model.modes.insert),
        (false, 20) => Some(model.modes.newline),
        (false, _) => None,
        (true, 47 | 1047 | 1049) => Some(model.on_alternate()),
        (true, _) => model.modes.get(mode),
    }
}

fn color(model: &Model, theme: &Theme, slot: Slot) -> Rgb {
    model.palette.get(slot).unwrap_or_else(|| match slot {
        Slot::Indexed(index) => palette::xterm_default(index),
        // The backgrounds of the text, the pointer and the Tektronix window; selected text.
        Slot::Dynamic(11 | 14 | 16 | 19) => theme.background.unwrap_or(DEFAULT_BACKGROUND),
        Slot::Dynamic(_) => theme.foreground.unwrap_or(DEFAULT_FOREGROUND),
    })
}

fn write_setting(model: &Model, name: &[u8], out: &mut Vec<u8>) {
    let mut value = Vec::new();
    match name {
        b"m" => {
            value.extend_from_slice(b"0;");
            Style::PLAIN.write_params(model.pen, &mut value);
            value.pop_if(|last| *last == b';');
        }
        b"r" => put!(value, "{};{}", model.screen.top + 1, model.screen.bottom + 1),
        b" q" => put!(value, "{}", model.modes.cursor_shape),
        b"\"q" => put!(value, "{}", u8::from(model.pen.is_protected())),
        b"\"p" => value.extend_from_slice(b"62;1"),
        _ => {
            out.extend_from_slice(b"\x1bP0$r\x1b\\");
            return;
        }
    }
    out.extend([b"\x1bP1$r", &value[..], name, b"\x1b\\"].concat());
}

fn write_capability(name: &[u8], out: &mut Vec<u8>) {
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02X}")).collect::<String>();
    // A reply is typed into the program, so it repeats nothing but hexadecimal digits.
    let name = str::from_utf8(name).ok().filter(|name| name.bytes().all(|b| b.is_ascii_hexdigit()));
    let name = name.unwrap_or_default();
    match CAPABILITIES.iter().find(|(known, _)| hex(known).eq_ignore_ascii_case(name)) {
        Some((_, value)) => put!(out, "\x1bP1+r{name}={}\x1b\\", hex(value)),
        None => put!(out, "\x1bP0+r{name}\x1b\\"),
    }
}
