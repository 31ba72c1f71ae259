//! The colours that a program has redefined.

use std::collections::BTreeMap;

use ptyhost_protocol::Rgb;

use crate::parse::grammar::number;
use crate::parse::unicode::printable;
use crate::put;

/// A longer description of a colour is cut.
const MAX_SPEC_BYTES: usize = 64;

/// A colour that can be set and asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Slot {
    /// An entry of the 256-colour table.
    Indexed(u8),
    /// By its OSC number, 10 to 19: the text, the background, the cursor and so on.
    Dynamic(u16),
}

impl std::fmt::Display for Slot {
    /// How an OSC names the slot.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Slot::Indexed(index) => write!(f, "4;{index}"),
            Slot::Dynamic(number) => write!(f, "{number}"),
        }
    }
}

fn indexed(digits: &[u8]) -> Option<Slot> {
    u8::try_from(number(digits)?).ok().map(Slot::Indexed)
}

/// The slots that an OSC names, each with a colour or `?`.
pub(crate) fn assignments(osc: u16, body: &[u8]) -> Vec<(Slot, &[u8])> {
    let fields = body.split(|byte| *byte == b';');
    match osc {
        4 => {
            let pairs = fields.clone().step_by(2).zip(fields.skip(1).step_by(2));
            pairs.filter_map(|(index, spec)| Some((indexed(index)?, spec))).collect()
        }
        10..=19 => (osc..=19).map(Slot::Dynamic).zip(fields).collect(),
        _ => Vec::new(),
    }
}

/// Reads `rgb:R/G/B` or `#RGB`, with one to four hexadecimal digits for each part.
pub(crate) fn parse_color(spec: &str) -> Option<Rgb> {
    if let Some(digits) = spec.strip_prefix('#').filter(|digits| digits.len().is_multiple_of(3)) {
        let len = digits.len() / 3;
        let nth = |n: usize| parse_channel(digits.get(n * len..(n + 1) * len)?, false);
        return Some(Rgb(nth(0)?, nth(1)?, nth(2)?));
    }
    let mut parts = spec.strip_prefix("rgb:").or_else(|| spec.strip_prefix("rgba:"))?.split('/');
    let mut next = || parse_channel(parts.next()?, true);
    Some(Rgb(next()?, next()?, next()?))
}

/// Reads red, green or blue. The digits are a fraction of full brightness if `scaled`, as in
/// `rgb:`, or else the high bits, as in `#RGB`.
fn parse_channel(digits: &str, scaled: bool) -> Option<u8> {
    if !(1..=4).contains(&digits.len()) {
        return None;
    }
    let bits = 4 * digits.len() as u32;
    let value = u32::from_str_radix(digits, 16).ok()?;
    let wide = if scaled { value * 0xffff / ((1 << bits) - 1) } else { value << (16 - bits) };
    Some((wide >> 8) as u8)
}

/// xterm's own value for an entry of the table.
pub(crate) fn xterm_default(index: u8) -> Rgb {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let primary = |on: u8| Rgb(on * (index & 1), on * (index >> 1 & 1), on * (index >> 2 & 1));
    match index {
        4 => Rgb(0, 0, 238),
        7 => Rgb(229, 229, 229),
        8 => Rgb(127, 127, 127),
        12 => Rgb(92, 92, 255),
        ..8 => primary(205),
        9..16 => primary(255),
        16..232 => {
            Rgb(level((index - 16) / 36), level((index - 16) / 6 % 6), level((index - 16) % 6))
        }
        232.. => {
            let grey = 8 + 10 * (index - 232);
            Rgb(grey, grey, grey)
        }
    }
}

/// Colours are kept as the program wrote them, since only the terminal knows their names.
#[derive(Clone, Debug, Default)]
pub(crate) struct Palette(BTreeMap<Slot, String>);

impl Palette {
    /// Follows an OSC.
    pub fn follow(&mut self, osc: u16, body: &[u8]) {
        match osc {
            104 if body.is_empty() => self.0.retain(|slot, _| matches!(slot, Slot::Dynamic(_))),
            104 => {
                for slot in body.split(|byte| *byte == b';').filter_map(indexed) {
                    self.0.remove(&slot);
                }
            }
            110..=119 => {
                self.0.remove(&Slot::Dynamic(osc - 100));
            }
            _ => {
                for (slot, spec) in assignments(osc, body) {
                    let spec = printable(spec, MAX_SPEC_BYTES);
                    if !spec.is_empty() && spec != "?" {
                        self.0.insert(slot, spec);
                    }
                }
            }
        }
    }

    pub fn get(&self, slot: Slot) -> Option<Rgb> {
        parse_color(self.0.get(&slot)?)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        for (slot, spec) in &self.0 {
            put!(out, "\x1b]{slot};{spec}\x1b\\");
        }
    }

    pub fn write_undo(&self, out: &mut Vec<u8>) {
        for slot in self.0.keys() {
            match slot {
                Slot::Indexed(index) => put!(out, "\x1b]104;{index}\x1b\\"),
                Slot::Dynamic(number) => put!(out, "\x1b]{}\x1b\\", number + 100),
            }
        }
    }
}
