//! A control sequence (`ESC [ ...`) and its parameters.

/// Parameters past this many are ignored.
const MAX_PARAMS: usize = 32;
/// Stands for two or more intermediate bytes, which no known sequence has.
pub(crate) const MANY_INTERMEDIATES: u8 = 0xff;

/// A parsed control sequence.
#[derive(Clone, Debug)]
pub(crate) struct Csi {
    /// `<`, `=`, `>` or `?` before the parameters, or zero.
    pub private: u8,
    /// The byte between the parameters and the last one, or zero.
    pub intermediate: u8,
    /// The byte that ends the sequence.
    pub last: u8,
    /// The last slot takes the parameters that do not fit.
    values: [u16; MAX_PARAMS + 1],
    len: usize,
    /// Bit `n` is set if a colon comes before parameter `n`.
    colons: u64,
}

impl Default for Csi {
    fn default() -> Csi {
        Csi { private: 0, intermediate: 0, last: 0, values: [0; MAX_PARAMS + 1], len: 0, colons: 0 }
    }
}

impl Csi {
    /// Parses the bytes after the introducer and returns how many it took. `None` means that they
    /// are unfinished, malformed or mixed with other controls.
    #[inline(always)]
    pub fn parse(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        let mut byte = *bytes.first()?;
        self.private = 0;
        self.intermediate = 0;
        self.colons = 0;
        if matches!(byte, b'<'..=b'?') {
            self.private = byte;
            at += 1;
            byte = *bytes.get(at)?;
        }
        let mut index = 0;
        loop {
            let mut value = 0;
            while byte.is_ascii_digit() {
                value = (value * 10 + u32::from(byte - b'0')).min(u32::from(u16::MAX));
                at += 1;
                byte = *bytes.get(at)?;
            }
            self.values[index.min(MAX_PARAMS)] = value as u16;
            index += 1;
            match byte {
                b';' => {}
                b':' => self.colons |= 1 << index.min(MAX_PARAMS),
                _ => break,
            }
            at += 1;
            byte = *bytes.get(at)?;
        }
        self.len = index.min(MAX_PARAMS);
        while matches!(byte, b' '..=b'/') {
            self.intermediate = if self.intermediate == 0 { byte } else { MANY_INTERMEDIATES };
            at += 1;
            byte = *bytes.get(at)?;
        }
        self.last = byte;
        matches!(byte, b'@'..=b'~').then_some(at + 1)
    }

    /// The private marker, the intermediate byte and the final byte, which identify the function.
    #[inline]
    pub fn name(&self) -> (u8, u8, u8) {
        (self.private, self.intermediate, self.last)
    }

    /// Every parameter, sub-parameters included. One that was left out is zero.
    #[inline]
    pub fn params(&self) -> &[u16] {
        &self.values[..self.len.min(MAX_PARAMS)]
    }

    /// Parameter `index`, or zero.
    #[inline]
    pub fn param(&self, index: usize) -> u16 {
        self.params().get(index).copied().unwrap_or(0)
    }

    /// Parameter `index` as a count or a position, for which zero means one.
    #[inline]
    pub fn count(&self, index: usize) -> usize {
        usize::from(self.param(index).max(1))
    }

    /// The sub-parameters that colons join to parameter `index`.
    #[inline]
    pub fn sub_params(&self, index: usize) -> &[u16] {
        let count = (self.colons >> (index + 1)).trailing_ones() as usize;
        self.params().get(index + 1..index + 1 + count).unwrap_or_default()
    }

    /// The `n`th parameter that semicolons set apart, followed by its sub-parameters.
    pub fn group(&self, n: usize) -> &[u16] {
        let start = (0..self.len).filter(|index| self.colons >> index & 1 == 0).nth(n);
        start.map_or(&[], |start| &self.values[start..=start + self.sub_params(start).len()])
    }
}
