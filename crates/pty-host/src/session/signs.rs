//! What a program says of itself, and when that lapses.

use ptyhost_protocol::{
    Attention, AttentionKind, Declared, Happening, MAX_TEXT, Offset, Pid, Work, WorkKind,
};
use ptyhost_screen::{Finding, ProgramState, PromptMark, StatusRecord};
use ptyhost_system::{Moment, process, wall_clock};

use super::Session;
use crate::saved::Signs;
use crate::shared::Word;

fn meaning(record: &StatusRecord) -> Declared {
    match record.state {
        ProgramState::Working => Declared::Working,
        ProgramState::Blocked => Declared::Blocked,
        ProgramState::Idle | ProgramState::Done | ProgramState::Error => Declared::Idle,
    }
}

fn evidence(declared: Declared, id: Option<&str>, text: Option<&str>) -> Work {
    let kind = match declared {
        Declared::Idle => WorkKind::DeclaredIdle,
        Declared::Working => WorkKind::DeclaredWorking,
        Declared::Blocked => WorkKind::DeclaredBlocked,
    };
    Work { id: id.map(str::to_owned), reason: text.map(clip), ..Work::new(kind) }
}

/// A program's own text, cut to the limit that a client's is refused at.
pub(super) fn clip(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT)].to_owned()
}

impl Signs {
    /// The declared statuses, and whether the program as a whole says that it is idle.
    pub fn evidence(&self) -> (Vec<Work>, bool) {
        let reported =
            self.report.iter().map(|(declared, text)| evidence(*declared, None, text.as_deref()));
        let recorded = self.tree.records().filter_map(|record| {
            let id = Some(record.id.as_str()).filter(|id| !id.is_empty());
            // An idle part says nothing of the whole.
            let counts = id.is_none() || meaning(record) != Declared::Idle;
            counts.then(|| evidence(meaning(record), id, record.message.as_deref()))
        });
        let work: Vec<Work> = reported.chain(recorded).collect();
        let says_idle = work.iter().any(|item| item.kind == WorkKind::DeclaredIdle);
        (work, says_idle)
    }

    /// Forgets that the program was idle or blocked. That it is working never lapses: to
    /// forget it could lose the work. Returns whether there was anything to forget.
    fn lapse(&mut self) -> bool {
        let mut lapsed =
            self.report.take_if(|(declared, _)| *declared != Declared::Working).is_some();
        self.tree.retain(|record| {
            let stays = meaning(record) == Declared::Working;
            lapsed |= !stays;
            stays
        });
        lapsed
    }
}

impl Session {
    /// Takes in a sign that ends at this place in the output.
    pub(super) fn note_sign(&mut self, end: Offset, sign: Finding) {
        if end <= self.saved.live.signs.noted {
            return;
        }
        match sign {
            Finding::Bell => self.ask_attention(AttentionKind::Bell, None),
            Finding::Notification(text) => {
                self.ask_attention(AttentionKind::Notification, Some(&text))
            }
            Finding::Prompt(mark) => self.note_prompt(mark),
            Finding::Status(report) => {
                self.check_foreground();
                let tree = &mut self.saved.live.signs.tree;
                let is_blocked = |record: &&StatusRecord| record.state == ProgramState::Blocked;
                let before: Vec<String> =
                    tree.records().filter(is_blocked).map(|r| r.id.clone()).collect();
                tree.apply(report);
                let new =
                    tree.records().filter(is_blocked).find(|record| !before.contains(&record.id));
                if let Some(text) = new.map(|record| record.message.clone()) {
                    self.ask_attention(AttentionKind::Blocked, text.as_deref());
                }
            }
            Finding::Query(_) | Finding::Title => return,
        }
        self.saved.live.signs.noted = end;
        self.decided();
    }

    fn note_prompt(&mut self, mark: PromptMark) {
        // Only at a prompt is the foreground sure to be the shell that makes the marks.
        let shell = match mark {
            PromptMark::PromptStart | PromptMark::InputStart => self.foreground(),
            _ => self.saved.live.signs.prompt.map(|(_, shell)| shell),
        };
        let signs = &mut self.saved.live.signs;
        signs.prompt = shell.map(|shell| (mark, shell));
        if mark == PromptMark::PromptStart {
            signs.tree.on_prompt();
        }
    }

    /// Takes in `ptyhost report` from this process.
    pub(super) fn note_report(&mut self, declared: Declared, text: Option<String>, sender: Pid) {
        self.check_foreground();
        if declared == Declared::Blocked {
            self.ask_attention(AttentionKind::Blocked, text.as_deref());
        }
        let signs = &mut self.saved.live.signs;
        signs.report = Some((declared, text));
        signs.speakers = process::ancestors(sender).map(|stat| stat.pid).chain([sender]).collect();
    }

    /// What one foreground job said does not hold for the next.
    pub(super) fn check_foreground(&mut self) {
        let foreground = self.foreground();
        let signs = &mut self.saved.live.signs;
        if std::mem::replace(&mut signs.group, foreground) != foreground && signs.lapse() {
            self.decided();
        }
    }

    /// A more telling kind takes the place of a lesser one. Only that is logged, so a program
    /// that rings without end cannot flood the log.
    fn ask_attention(&mut self, kind: AttentionKind, text: Option<&str>) {
        let earlier = self.record().attention.as_ref().map(|attention| attention.kind);
        if earlier > Some(kind) || (earlier == Some(kind) && text.is_none()) {
            return;
        }
        let mut attention = Attention { kind, text: text.map(clip), at: wall_clock() };
        self.saved.record.attention = Some(attention.clone());
        self.record_soon();
        if earlier != Some(kind) {
            attention.text.take_if(|_| self.saved.live.no_record);
            self.log(Happening::Attention { attention });
        }
    }

    /// Someone is here who can answer.
    pub fn attended(&mut self) {
        self.touches += 1;
        if self.saved.record.attention.take().is_some() {
            self.record_soon();
        }
    }

    /// A sender's input begins here.
    pub fn mark_input(&self) {
        self.page.set(Word::LatestInput, self.journal.end().0);
    }

    /// Called before typed bytes are written, so that no server sees their effect and not this.
    pub fn note_typing(&mut self, bytes: &[u8], now: Moment) {
        self.attended();
        self.active_at = now;
        self.changes += 1;
        let signs = &mut self.saved.live.signs;
        // Not every shell marks the start of a command.
        let entered = bytes.iter().any(|byte| matches!(byte, b'\r' | b'\n'));
        if signs.lapse() | signs.prompt.take_if(|_| entered).is_some() {
            self.decided();
        }
        self.save();
    }
}
