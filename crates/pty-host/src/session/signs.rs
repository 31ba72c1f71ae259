//! What a program says of itself, and when that lapses.

use std::time::Duration;

use ptyhost_protocol::{
    Attention, AttentionKind, Declared, Happening, Kind, MAX_TEXT, Offset, Pid, Work, WorkKind,
};
use ptyhost_screen::{Finding, ProgramState, PromptMark, StatusRecord};
use ptyhost_system::process::{self, Stat};
use ptyhost_system::{Moment, os, wall_clock};

use super::Session;
use crate::saved::Signs;
use crate::shared::Word;
use crate::voice::{Speakers, Voice};

/// A record that comes this long after a program was first seen was printed by that program.
const SURELY_LATER: Duration = Duration::from_millis(250);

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
            let counts =
                meaning(record) != Declared::Idle || (id.is_none() && self.doubted.is_none());
            counts.then(|| evidence(meaning(record), id, record.message.as_deref()))
        });
        let work: Vec<Work> = reported.chain(recorded).collect();
        let says_idle = work.iter().any(|item| item.kind == WorkKind::DeclaredIdle);
        (work, says_idle)
    }

    /// Forgets that the program was idle or blocked. That it is working stays while it runs: to
    /// forget that could lose the work. Returns whether there was anything to forget.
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

    /// Forgets all that was said for processes that have since exited or exec'd. Returns whether
    /// there was any.
    fn forget_departed(&mut self) -> bool {
        let report = self.report.take_if(|_| self.reporters.have_changed());
        let printers_changed = !self.printers.iter().all(Voice::is_unchanged);
        if printers_changed {
            self.printers.clear();
            self.tree.retain(|_| false);
        }
        report.is_some() || printers_changed
    }

    fn is_blocked(&self) -> bool {
        matches!(self.report, Some((Declared::Blocked, _)))
            || self.tree.records().any(|record| record.state == ProgramState::Blocked)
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
                // One batch of output has one printer, however many records are in it.
                if self.probe.printed.replace(self.journal.end()) != Some(self.journal.end()) {
                    self.check_speakers();
                    self.note_printers();
                }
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
        self.signs_changed();
    }

    /// Notes whom the records of OSC 7501 speak for: the foreground job's leader, and under a
    /// wrapper the program that has made the terminal raw.
    fn note_printers(&mut self) {
        let now = Moment::now();
        let Some(leader) = self.foreground().and_then(|pid| process::child(pid, Pid(0))) else {
            self.saved.live.signs.doubted = Some(now);
            return;
        };
        // If it has not, the record came from a child of its that has since gone.
        let may_have_printed = !os::has_never_written(leader.pid);
        let signs = &mut self.saved.live.signs;
        if signs.printers.first().is_some_and(|first| first.pid() == leader.pid) {
            signs.doubted.take_if(|since| may_have_printed && now >= *since + SURELY_LATER);
        } else {
            signs.printers = vec![Voice::of(&leader)];
            // Output is read a moment after it was written, which is time enough for an exec.
            let is_sure = may_have_printed && self.runs_first_command(&leader);
            self.saved.live.signs.doubted = (!is_sure).then_some(now);
        }
        let is_raw = || self.record().kind == Kind::Terminal && !self.is_cooked();
        if self.saved.live.signs.printers.len() == 1 && is_raw() && leader.runs_shell() {
            let mut job = self.tree().members.into_iter().filter(|stat| stat.group == leader.pid);
            let wrapped = job.find(|stat| !stat.runs_shell());
            self.saved.live.signs.printers.extend(wrapped.as_ref().map(Voice::of));
        }
    }

    /// Whether this is the session's program, and has not exec'd since its start.
    fn runs_first_command(&self, stat: &Stat) -> bool {
        let Some((program, arguments)) = self.record().command.split_first() else { return false };
        let arguments: Vec<Vec<u8>> = arguments.iter().map(|word| word.clone().into()).collect();
        self.record().program.as_ref().is_some_and(|program| stat.is(program))
            && program.rsplit('/').next().is_some_and(|name| name.starts_with(&stat.name))
            && process::arguments(stat.pid).ends_with(&arguments)
    }

    /// A question that is no longer asked needs no attention.
    fn signs_changed(&mut self) {
        let is_answered = |asked: &mut Attention| {
            asked.kind == AttentionKind::Blocked && !self.saved.live.signs.is_blocked()
        };
        if self.saved.record.attention.take_if(is_answered).is_some() {
            self.record_soon();
        }
        self.decided();
    }

    /// A shell is at its prompt, so no program under it is working or asking. Returns whether any
    /// record said so.
    pub(super) fn forget_unfinished_records(&mut self) -> bool {
        let tree = &mut self.saved.live.signs.tree;
        let had_any = tree.records().any(|record| meaning(record) != Declared::Idle);
        if had_any {
            tree.on_prompt();
            self.signs_changed();
        }
        had_any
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
        self.check_speakers();
        if declared == Declared::Blocked {
            self.ask_attention(AttentionKind::Blocked, text.as_deref());
        }
        let (members, foreground) = (self.tree().members, self.foreground());
        let member = |pid| members.iter().find(|stat| stat.pid == pid);
        let lineage = std::iter::successors(member(sender), |child| member(child.parent));
        let ancestors: Vec<Stat> = lineage.skip(1).take(members.len()).cloned().collect();
        let in_job = || members.iter().find(|stat| Some(stat.group) == foreground);
        let leader = foreground.and_then(member).or_else(in_job);
        let signs = &mut self.saved.live.signs;
        signs.report = Some((declared, text));
        signs.reporters = Speakers::new(sender, &ancestors, leader, Moment::now());
        self.signs_changed();
    }

    /// What one foreground job said does not hold for the next, nor what one program said for the
    /// one that it execs.
    pub(super) fn check_speakers(&mut self) {
        let foreground = self.foreground();
        let signs = &mut self.saved.live.signs;
        let is_another_job = std::mem::replace(&mut signs.group, foreground) != foreground;
        if signs.forget_departed() | (is_another_job && signs.lapse()) {
            self.signs_changed();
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
        self.note_suspend_key(bytes, now);
        // Not every shell marks the start of a command.
        let entered = bytes.iter().any(|byte| matches!(byte, b'\r' | b'\n'));
        if !std::mem::replace(&mut self.probe.is_in_line, !entered) {
            self.learn_prompt_stack();
        }
        let signs = &mut self.saved.live.signs;
        if signs.lapse() | signs.prompt.take_if(|_| entered).is_some() {
            self.decided();
        }
        self.save();
    }
}
