//! Turning a session's output into plain text, at the sizes that it was written for.

use ptyhost_protocol::{Layout, Offset, Size};
use ptyhost_screen::Plain;

#[derive(Debug)]
pub struct Converter {
    pub plain: Plain,
    size: Size,
    /// The end of the output that has been fed.
    place: Offset,
}

/// The size that holds at this place, and the place where another does.
fn size_at(layout: &Layout, place: Offset) -> (Size, Option<Offset>) {
    let later = layout.sizes.partition_point(|change| change.offset <= place).max(1);
    let size = layout.sizes.get(later - 1).map_or(Size::DEFAULT, |change| change.size);
    (size, layout.sizes.get(later).map(|change| change.offset))
}

impl Converter {
    /// For the output from this place on. It holds lines back while they may be drawn again.
    pub fn new(layout: &Layout, place: Offset) -> Converter {
        Converter::with(Plain::new, layout, place)
    }

    /// The same for a search, which is given each line as soon as it has been shown.
    pub fn eager(layout: &Layout, place: Offset) -> Converter {
        Converter::with(Plain::eager, layout, place)
    }

    fn with(make: fn(Size, bool) -> Plain, layout: &Layout, place: Offset) -> Converter {
        let (size, _) = size_at(layout, place);
        let plain = make(size, layout.has_terminal);
        Converter { plain: if place == Offset(0) { plain.at_start() } else { plain }, size, place }
    }

    pub fn feed(&mut self, layout: &Layout, mut bytes: &[u8], text: &mut String) {
        while !bytes.is_empty() {
            let (size, until) = size_at(layout, self.place);
            if size != self.size {
                self.size = size;
                self.plain.resize(size);
            }
            let room = until.map_or(u64::MAX, |until| until.since(self.place).max(1));
            let (now, later) = bytes.split_at(room.min(bytes.len() as u64) as usize);
            self.plain.feed(now, text);
            self.place += now.len();
            bytes = later;
        }
    }

    pub fn place(&self) -> Offset {
        self.place
    }

    /// Where to go on from, which is before an unfinished character or sequence.
    pub fn cursor(&self) -> Offset {
        self.place.back(self.plain.pending() as u64)
    }
}
