//! Tells the sequences that make a terminal reply from all others.

use crate::parse::csi::Csi;
use crate::parse::grammar::split;
use crate::parse::token::Sequence;
use crate::settings::palette::{self, Slot};

/// A question that a program put to its terminal. [`Terminal::answer`] gives the reply.
///
/// [`Terminal::answer`]: crate::Terminal::answer
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query(pub(crate) Question);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Question {
    /// The reply never changes. It is empty for what we do not have or will not tell.
    Fixed(&'static str),
    /// CPR, or DECXCPR if `extended`.
    CursorPosition {
        extended: bool,
    },
    /// DECRQM.
    Mode {
        private: bool,
        mode: u16,
    },
    KittyFlags,
    ModifyOtherKeys,
    /// A size, by the number of its window operation.
    Size(u16),
    /// Whether the theme is dark or light.
    Scheme,
    /// The reply ends as the query did, with BEL or ST.
    Colors {
        slots: Vec<Slot>,
        bell: bool,
    },
    /// DECRQSS.
    Setting(Vec<u8>),
    /// XTGETTCAP: names in hexadecimal, with semicolons between.
    Capabilities(Vec<u8>),
}

impl Question {
    /// Whether the reply depends on the output before the query.
    pub fn needs_model(&self) -> bool {
        !matches!(self, Question::Fixed(_) | Question::Size(_) | Question::Capabilities(_))
    }
}

/// A VT220 with colour.
const ATTRIBUTES: &str = "\x1b[?62;22c";
/// Vim reads the second number as xterm's version, and from 277 on uses SGR mouse reports.
const SECONDARY_ATTRIBUTES: &str = "\x1b[>1;277;0c";
const VERSION: &str = concat!("\x1bP>|ptyhost ", env!("CARGO_PKG_VERSION"), "\x1b\\");

impl Query {
    pub(crate) const UNANSWERED: Query = Query(Question::Fixed(""));

    pub(crate) fn from_csi(csi: &Csi) -> Option<Query> {
        let first = csi.param(0);
        let question = match (csi.name(), first) {
            ((0, 0, b'c'), 0) => Question::Fixed(ATTRIBUTES),
            ((b'>', 0, b'c'), 0) => Question::Fixed(SECONDARY_ATTRIBUTES),
            ((b'=', 0, b'c'), 0) => Question::Fixed("\x1bP!|00000000\x1b\\"),
            ((b'>', 0, b'q'), 0) => Question::Fixed(VERSION),
            ((0, 0, b'n'), 5) => Question::Fixed("\x1b[0n"),
            ((0 | b'?', 0, b'n'), 6) => Question::CursorPosition { extended: csi.private != 0 },
            ((b'?', 0, b'n'), 15) => Question::Fixed("\x1b[?13n"),
            ((b'?', 0, b'n'), 996) => Question::Scheme,
            ((0 | b'?', b'$', b'p'), mode) => Question::Mode { private: csi.private != 0, mode },
            ((b'?', 0, b'u'), _) => Question::KittyFlags,
            ((b'?', 0, b'm'), 4) => Question::ModifyOtherKeys,
            ((0, 0, b't'), 11) => Question::Fixed("\x1b[1t"),
            ((0, 0, b't'), 13) => Question::Fixed("\x1b[3;0;0t"),
            ((0, 0, b't'), 14..=16 | 18 | 19) => Question::Size(first),
            ((0, 0, b'x'), 0) => Question::Fixed("\x1b[2;1;1;128;128;1;0x"),
            ((0, 0, b'x'), 1) => Question::Fixed("\x1b[3;1;1;128;128;1;0x"),
            // Turning resize reports on makes a terminal send one at once, and a viewer's terminal
            // would report its own size, not the session's.
            ((b'?', 0, b'h'), 2048) if csi.params().len() == 1 => Question::Fixed(""),
            // A reply is typed into the program, so a reported title could be run as a command.
            ((0, 0, b't'), 20 | 21)
            // Other status reports, key options and graphics limits.
            | ((b'?', 0, b'n' | b'm' | b'g' | b'S'), _)
            // Checksums, presentation and terminal state, supplemental set, extent and locator.
            | ((0, b'*', b'y') | (0, b'$', b'w' | b'u') | (0, b'&', b'u'), _)
            | ((0, b'"', b'v') | (0, b'\'' | b'#', b'|') | (0, b'#', b'R'), _) => Question::Fixed(""),
            _ => return None,
        };
        Some(Query(question))
    }

    pub(crate) fn from_sequence(sequence: Sequence<'_>) -> Option<Query> {
        let question = match sequence {
            Sequence::Esc(0, b'Z') => Question::Fixed(ATTRIBUTES),
            Sequence::Osc { number, body, bell } => osc_question(number, body, bell)?,
            Sequence::Dcs([b'$', b'q', name @ ..]) => Question::Setting(name.to_vec()),
            Sequence::Dcs([b'+', b'q', names @ ..]) => Question::Capabilities(names.to_vec()),
            Sequence::Dcs([b'+', b'Q', ..]) => Question::Fixed(""),
            // A repaint cannot restore kitty graphics. No reply tells the program to do without.
            Sequence::Apc([b'G', rest @ ..]) if has_field(split(rest, b';').0, b',', b"a=q") => {
                Question::Fixed("")
            }
            _ => return None,
        };
        Some(Query(question))
    }
}

fn has_field(list: &[u8], separator: u8, item: &[u8]) -> bool {
    list.split(|byte| *byte == separator).any(|field| field == item)
}

fn osc_question(osc: u16, body: &[u8], bell: bool) -> Option<Question> {
    let (first, _) = split(body, b';');
    let asks = match osc {
        4 | 10..=19 if has_field(body, b';', b"?") => {
            let asked =
                palette::assignments(osc, body).into_iter().filter(|(_, spec)| spec == b"?");
            return Some(Question::Colors { slots: asked.map(|(slot, _)| slot).collect(), bell });
        }
        7501 if body == b"?" => {
            let reply = if bell { "\x1b]7501;?\x07" } else { "\x1b]7501;?\x1b\\" };
            return Some(Question::Fixed(reply));
        }
        // Special colours, and the clipboard.
        5 | 52 => has_field(body, b';', b"?"),
        // Kitty's colours.
        21 => body.split(|byte| *byte == b';').any(|pair| pair.ends_with(b"=?")),
        // The pointer's shape, and the font.
        22 | 50 => body.starts_with(b"?"),
        // Which of xterm's features are allowed.
        60..=62 => true,
        99 => has_field(first, b':', b"p=?") || has_field(first, b':', b"p=alive"),
        1337 => body.starts_with(b"Report") || body == b"Capabilities",
        5522 => has_field(first, b':', b"type=read"),
        _ => false,
    };
    asks.then_some(Question::Fixed(""))
}
