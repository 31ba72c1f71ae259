//! The scripts that a persistent shell remembers. A save writes only the latest few: the others have
//! ended, and are written apart now and then.

use std::fs::File;
use std::io;

use ptyhost_protocol::Script;

use super::Saved;
use crate::shared::blob::Blob;
use crate::shared::page::{Page, Word};

/// How many scripts are remembered whose callers chose an id, and how many others.
const KEYED_SCRIPTS: usize = 1000;
const OTHER_SCRIPTS: usize = 16;

/// Adds a script, and forgets the oldest of its kind if there are too many.
pub fn remember(script: Script, scripts: &mut Vec<Script>) {
    let most = if script.keyed { KEYED_SCRIPTS } else { OTHER_SCRIPTS };
    let is_alike = |other: &Script| other.keyed == script.keyed;
    if scripts.iter().filter(|other| is_alike(other)).count() >= most
        && let Some(oldest) = scripts.iter().position(is_alike)
    {
        scripts.remove(oldest);
    }
    scripts.push(script);
}

/// The memory file of the earlier scripts.
pub struct EarlierScripts {
    file: File,
    /// The number of the last script in it.
    last: u64,
}

impl EarlierScripts {
    pub fn new(file: File) -> EarlierScripts {
        EarlierScripts { file, last: 0 }
    }

    fn blob(&self, page: Page) -> Blob<'_> {
        Blob { file: &self.file, page, word: Word::ScriptsBlob }
    }

    /// Puts them in front of the scripts of a state that has just been loaded.
    pub fn add_to(&mut self, saved: &mut Saved, page: Page) -> io::Result<()> {
        if self.blob(page).place().is_none() {
            return Ok(());
        }
        let earlier: Vec<Script> = serde_json::from_slice(&self.blob(page).read()?)?;
        self.last = earlier.last().map_or(0, |script| script.number);
        let latest = std::mem::replace(&mut saved.record.scripts, earlier);
        for script in latest.into_iter().filter(|script| script.number > self.last) {
            remember(script, &mut saved.record.scripts);
        }
        Ok(())
    }

    /// Stores the state without them, in `file`.
    pub fn store_rest(&mut self, saved: &mut Saved, file: &File, page: Page) -> io::Result<()> {
        let scripts = &mut saved.record.scripts;
        let mut stored = scripts.partition_point(|script| script.number <= self.last);
        // With this many, writing all now and then costs as much as writing the latest each time.
        if scripts.len() - stored > scripts.len().isqrt() + 1 {
            stored = scripts.len() - 1;
            self.blob(page).write(&[&serde_json::to_vec(&scripts[..stored])?])?;
            self.last = scripts[stored - 1].number;
        }
        let latest = scripts.split_off(stored);
        let earlier = std::mem::replace(scripts, latest);
        let result = saved.store(file, page);
        let mut latest = std::mem::replace(&mut saved.record.scripts, earlier);
        saved.record.scripts.append(&mut latest);
        result
    }
}
