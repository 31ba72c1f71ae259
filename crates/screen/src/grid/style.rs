//! Colours and attributes: reading them from SGR sequences, and writing them back.

use crate::parse::csi::Csi;

// A style and a character share one 128-bit word; the character has the bits below `BOLD`.
const BOLD: u128 = 1 << 24;
const DIM: u128 = 1 << 25;
const ITALIC: u128 = 1 << 26;
const BLINK: u128 = 1 << 27;
const INVERSE: u128 = 1 << 28;
const HIDDEN: u128 = 1 << 29;
const STRUCK: u128 = 1 << 30;
const OVERLINED: u128 = 1 << 31;
const PROTECTED: u128 = 1 << 32;
const UNDERLINE_AT: u32 = 33;
const UNDERLINE: u128 = 7 << UNDERLINE_AT;
const FOREGROUND_AT: u32 = 36;
const BACKGROUND_AT: u32 = 64;
const UNDERLINE_COLOR_AT: u32 = 90;
const LINK_AT: u32 = 116;

/// The highest link number that a style can hold.
pub(crate) const MAX_LINK: usize = (1 << (128 - LINK_AT)) - 1;

// A colour is a 24-bit value with two bits above it for its kind, which is zero for the default
// colour. The kinds stay apart because some terminals brighten `31` in bold, but not `38;5;1`.
const COLOR: u32 = (1 << 26) - 1;
const NAMED: u32 = 1 << 24;
const INDEXED: u32 = 2 << 24;
const DIRECT: u32 = 3 << 24;

/// Each on-or-off attribute, with the parameter that sets it.
const FLAGS: [(u128, u8); 8] = [
    (BOLD, 1),
    (DIM, 2),
    (ITALIC, 3),
    (BLINK, 5),
    (INVERSE, 7),
    (HIDDEN, 8),
    (STRUCK, 9),
    (OVERLINED, 53),
];
const ANY_FLAG: u128 = PROTECTED - BOLD;
/// All that SGR governs, which leaves out protection and the link.
const RENDITION: u128 = ((1 << LINK_AT) - BOLD) & !PROTECTED;

const fn color_bits(at: u32) -> u128 {
    (COLOR as u128) << at
}

/// All that a cell holds besides its character.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Style(pub u128);

impl Style {
    pub const PLAIN: Style = Style(0);
    /// The bits of a cell that are its style.
    pub const BITS: u128 = !(BOLD - 1);

    /// What an erased cell takes from this pen.
    #[inline]
    pub fn background(self) -> Style {
        Style(self.0 & color_bits(BACKGROUND_AT))
    }

    /// Whether a space in this style shows more than its background.
    pub fn shows_on_spaces(self) -> bool {
        self.0 & (INVERSE | STRUCK | OVERLINED | UNDERLINE) != 0 || self.link() != 0
    }

    /// The number of the link; zero for none.
    #[inline]
    pub fn link(self) -> usize {
        (self.0 >> LINK_AT) as usize
    }

    pub fn with_link(self, link: usize) -> Style {
        Style(self.0 & ((1 << LINK_AT) - 1) | (link as u128) << LINK_AT)
    }

    /// Whether a selective erase spares the cell.
    pub fn is_protected(self) -> bool {
        self.0 & PROTECTED != 0
    }

    pub fn with_protection(self, on: bool) -> Style {
        Style(if on { self.0 | PROTECTED } else { self.0 & !PROTECTED })
    }

    #[inline]
    fn color(self, at: u32) -> u32 {
        (self.0 >> at) as u32 & COLOR
    }

    /// Writes what takes a terminal's pen from this style to `to`, the link aside.
    #[inline]
    pub fn write_change(self, to: Style, out: &mut Vec<u8>) {
        let changed = self.0 ^ to.0;
        if changed & RENDITION != 0 {
            if to.0 & RENDITION == 0 {
                out.extend_from_slice(b"\x1b[m");
            } else {
                out.extend_from_slice(b"\x1b[");
                self.write_params(to, out);
                out.push(b'm');
            }
        }
        // Some terminals drop protection at SGR 0, so it is set again after any SGR.
        if to.is_protected() && changed & (RENDITION | PROTECTED) != 0 {
            out.extend_from_slice(b"\x1b[1\"q");
        } else if changed & PROTECTED != 0 {
            out.extend_from_slice(b"\x1b[\"q");
        }
    }

    /// Writes the SGR parameters that take a pen from this style to `to`.
    pub fn write_params(mut self, to: Style, out: &mut Vec<u8>) {
        let start = out.len();
        let lost = |bits: u128| self.0 & bits != 0 && to.0 & bits == 0;
        let lost_flag = self.0 & !to.0 & ANY_FLAG != 0;
        if lost_flag || lost(UNDERLINE) || lost(color_bits(UNDERLINE_COLOR_AT)) {
            out.extend_from_slice(b"0;");
            self = Style::PLAIN;
        }
        let changed = self.0 ^ to.0;
        if changed & ANY_FLAG != 0 {
            for (_, param) in FLAGS.iter().filter(|(flag, _)| changed & flag != 0) {
                push_param(*param, b';', out);
            }
        }
        if changed & UNDERLINE != 0 {
            match (to.0 >> UNDERLINE_AT) as u8 & 7 {
                1 => out.extend_from_slice(b"4;"),
                shape => out.extend_from_slice(&[b'4', b':', b'0' + shape, b';']),
            }
        }
        for (at, base) in [(FOREGROUND_AT, 30), (BACKGROUND_AT, 40), (UNDERLINE_COLOR_AT, 50)] {
            if changed & color_bits(at) != 0 {
                write_color(to.color(at), base, out);
            }
        }
        if out.len() > start {
            out.pop();
        }
    }
}

#[inline]
fn write_color(color: u32, base: u8, out: &mut Vec<u8>) {
    let [_, red, green, low] = color.to_be_bytes();
    // A terminal that knows no underline colours would read `58;5;1` as blinking and bold.
    let separator = if base == 50 { b':' } else { b';' };
    match color & DIRECT {
        NAMED if low < 8 => push_param(base + low, b';', out),
        NAMED => push_param(base + 52 + low, b';', out),
        INDEXED => {
            out.extend_from_slice(&[b'0' + base / 10, b'8', separator, b'5', separator]);
            push_param(low, b';', out);
        }
        DIRECT => {
            out.extend_from_slice(&[b'0' + base / 10, b'8', separator, b'2', separator]);
            if separator == b':' {
                out.push(b':');
            }
            push_param(red, separator, out);
            push_param(green, separator, out);
            push_param(low, b';', out);
        }
        _ => push_param(base + 9, b';', out),
    }
}

/// Appends a number and a separator, several times faster than `write!` does.
#[inline]
fn push_param(value: u8, separator: u8, out: &mut Vec<u8>) {
    let digits = [b'0' + value / 100, b'0' + value / 10 % 10, b'0' + value % 10, separator];
    let zeros = usize::from(value < 100) + usize::from(value < 10);
    out.extend_from_slice(&(u32::from_le_bytes(digits) >> (8 * zeros)).to_le_bytes());
    out.truncate(out.len() - zeros);
}

/// The net effect of any number of SGR sequences on whatever pen they start from.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PenChange {
    touched: u128,
    value: u128,
}

impl PenChange {
    #[inline(always)]
    pub fn of(sgr: &Csi) -> PenChange {
        let mut change = PenChange::default();
        change.add(sgr);
        change
    }

    #[inline(always)]
    pub fn apply(self, pen: Style) -> Style {
        Style(pen.0 & !self.touched | self.value)
    }

    /// This change, with `earlier` made before it.
    #[inline]
    pub fn after(self, earlier: PenChange) -> PenChange {
        PenChange {
            touched: self.touched | earlier.touched,
            value: self.apply(Style(earlier.value)).0,
        }
    }

    /// Whether the change sets all that SGR governs, so that no earlier SGR matters.
    pub fn replaces_pen(self) -> bool {
        self.touched == RENDITION
    }

    /// Adds the effect of one more sequence.
    #[inline(always)]
    pub fn add(&mut self, sgr: &Csi) {
        let params = sgr.params();
        let mut index = 0;
        while let Some(&param) = params.get(index) {
            let subs = sgr.sub_params(index);
            index += 1 + subs.len();
            match param {
                38 | 48 | 58 => {
                    let (color, used) = extended_color(subs, &params[index..]);
                    index += used;
                    match (color, param) {
                        (Some(color), 38) => self.set_color(FOREGROUND_AT, color),
                        (Some(color), 48) => self.set_color(BACKGROUND_AT, color),
                        (Some(color), _) => self.set_color(UNDERLINE_COLOR_AT, color),
                        (None, _) => {}
                    }
                }
                4 if !subs.is_empty() => {
                    let shape = if subs[0] > 5 { 1 } else { subs[0] };
                    self.set(UNDERLINE, u128::from(shape) << UNDERLINE_AT);
                }
                _ => {
                    if let Some(change) = SIMPLE.get(usize::from(param)) {
                        self.set(change.touched, change.value);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn set(&mut self, bits: u128, value: u128) {
        self.touched |= bits;
        self.value = self.value & !bits | value;
    }

    #[inline(always)]
    fn set_color(&mut self, at: u32, color: u32) {
        self.set(color_bits(at), u128::from(color) << at);
    }
}

/// The effect of each parameter that stands alone. A table spares a hard-to-predict branch.
static SIMPLE: [PenChange; 108] = {
    let mut table = [PenChange { touched: 0, value: 0 }; 108];
    let mut param = 0;
    while param < table.len() {
        let (touched, value) = simple(param as u32);
        table[param] = PenChange { touched, value };
        param += 1;
    }
    table
};

/// The bits that `param` governs and the value that it gives them.
const fn simple(param: u32) -> (u128, u128) {
    const fn named(at: u32, index: u32) -> (u128, u128) {
        (color_bits(at), ((NAMED | index) as u128) << at)
    }
    match param {
        0 => (RENDITION, 0),
        1 => (BOLD, BOLD),
        2 => (DIM, DIM),
        3 => (ITALIC, ITALIC),
        4 => (UNDERLINE, 1 << UNDERLINE_AT),
        5 => (BLINK, BLINK),
        7 => (INVERSE, INVERSE),
        8 => (HIDDEN, HIDDEN),
        9 => (STRUCK, STRUCK),
        21 => (UNDERLINE, 2 << UNDERLINE_AT),
        22 => (BOLD | DIM, 0),
        23 => (ITALIC, 0),
        24 => (UNDERLINE, 0),
        25 => (BLINK, 0),
        27 => (INVERSE, 0),
        28 => (HIDDEN, 0),
        29 => (STRUCK, 0),
        30..=37 => named(FOREGROUND_AT, param - 30),
        39 => (color_bits(FOREGROUND_AT), 0),
        40..=47 => named(BACKGROUND_AT, param - 40),
        49 => (color_bits(BACKGROUND_AT), 0),
        53 => (OVERLINED, OVERLINED),
        55 => (OVERLINED, 0),
        59 => (color_bits(UNDERLINE_COLOR_AT), 0),
        90..=97 => named(FOREGROUND_AT, param - 82),
        100..=107 => named(BACKGROUND_AT, param - 92),
        _ => (0, 0),
    }
}

/// Reads the colour after 38, 48 or 58 from its sub-parameters, or else from the parameters that
/// follow, and says how many of those it took.
#[inline(always)]
fn extended_color(subs: &[u16], following: &[u16]) -> (Option<u32>, usize) {
    let byte = |values: &[u16], at: usize| values.get(at).map_or(0, |v| u32::from(*v & 0xff));
    let direct = |rgb: &[u16]| Some(DIRECT | byte(rgb, 0) << 16 | byte(rgb, 1) << 8 | byte(rgb, 2));
    match (subs, following) {
        ([], [5, index @ ..]) => (Some(INDEXED | byte(index, 0)), 2),
        ([], [2, rgb @ ..]) => (direct(rgb), 4),
        // The values of an unknown kind of colour must not be taken for attributes.
        ([], _) => (None, 5),
        ([5, index @ ..], _) => (Some(INDEXED | byte(index, 0)), 0),
        // The standard has a colour space before the three values; many programs leave it out.
        ([2, rgb @ ..], _) => (direct(&rgb[usize::from(rgb.len() > 3)..]), 0),
        _ => (None, 0),
    }
}
