//! A viewer's stream: a repaint, then the output without its queries. Its size policy is here too.

use std::ffi::OsStr;

use ptyhost_protocol::{
    self as protocol, CHUNK, Event, Gap, Offset, Repaint, Sender, Size, ViewOptions,
};
use ptyhost_system::Moment;
use ptyhost_system::store::{Kept, read_output};

use crate::pace::{Pace, Situation, Step};
use crate::peer::Peer;
use crate::session::{MarkKind, Session};
use crate::turn::Turn;

pub struct Viewer {
    pub by: Sender,
    pub pace: Pace,
    options: ViewOptions,
    /// The session's size as the viewer was last told it.
    told: Option<Size>,
    /// The number of the first mark that its stream has not passed.
    mark: u64,
    /// The rest of a repaint that is on its way.
    painting: Option<Repaint>,
    /// The end of the output whose history it has; `None` before it has any.
    seen: Option<Offset>,
}

impl Viewer {
    pub fn attach(options: ViewOptions, by: Sender, session: &mut Session) -> Viewer {
        let options = ViewOptions { size: options.size.and_then(Size::usable), ..options };
        let viewer = Viewer {
            by,
            pace: Pace::default(),
            seen: options.resumed,
            options,
            told: None,
            mark: 0,
            painting: None,
        };
        // A viewer that comes back after its link dropped has a new login, and so a new agent.
        viewer.agent().into_iter().for_each(|agent| session.follow_agent(agent));
        if viewer.is_writable() && viewer.options.resumed.is_none() {
            session.attended();
            viewer.claim_size(session);
        }
        session.changes += 1;
        viewer
    }

    pub fn is_writable(&self) -> bool {
        !self.options.read_only
    }

    /// Its `SSH_AUTH_SOCK`, if the session is to use that.
    pub fn agent(&self) -> Option<&OsStr> {
        self.options.agent.as_deref().filter(|_| self.is_writable())
    }

    /// Whether its first repaint has been made.
    pub fn is_painted(&self) -> bool {
        self.told.is_some()
    }

    pub fn describe(&self, session: Size) -> protocol::Viewer {
        let Size { cols, rows } = self.options.size.unwrap_or(session);
        let ViewOptions { read_only, inside, .. } = &self.options;
        protocol::Viewer {
            pid: self.by.pid,
            cols,
            rows,
            read_only: *read_only,
            inside: inside.clone(),
        }
    }

    /// The first mark that it still needs.
    pub fn next_mark(&self) -> Option<u64> {
        self.pace.is_live().then_some(self.mark)
    }

    /// The size follows the writable viewer that last attached, resized or typed.
    fn claim_size(&self, session: &mut Session) {
        if let Some(size) = self.options.size.filter(|_| self.is_writable() && !session.has_ended())
        {
            session.resize(size);
        }
    }

    /// Its terminal has this size now. One that showed the session at the session's size has
    /// reflowed as the model will; any other needs a repaint.
    pub fn resize(&mut self, size: Size, session: &mut Session) {
        let Some(size) = size.usable() else { return };
        let was_in_step = self.options.size.is_none_or(|own| own == session.record().size());
        self.options.size = Some(size);
        self.claim_size(session);
        if !(was_in_step && self.pace.is_live() && size == session.record().size()) {
            self.pace.invalidate();
        }
        session.changes += 1;
    }

    /// Called before its typed input is written.
    pub fn typed(&mut self, session: &mut Session) {
        self.pace.typed();
        let before = session.record().size();
        self.claim_size(session);
        if session.record().size() != before {
            self.pace.invalidate();
        }
    }

    fn crop(&self, session: &Session) -> Option<Size> {
        self.options.size?.crop(session.record().size())
    }

    fn situation(&self, session: &Session, now: Moment) -> Situation {
        let (sent, end) = (self.pace.sent(), session.terminal.settled());
        Situation {
            now,
            end,
            overtaken: session.marks.has_forgotten(self.mark)
                || (sent < end && session.journal.kept_from(sent) != Some(sent)),
            cropped: self.crop(session).is_some(),
            ended: session.has_ended(),
        }
    }

    pub fn observe(&mut self, session: &Session, turn: &Turn) {
        self.pace.observe(&self.situation(session, turn.now));
        // A viewer that gets only repaints passes no marks, and would not hear of a new size.
        if !self.pace.is_live() && self.told != Some(session.record().size()) {
            self.pace.invalidate();
        }
    }

    /// Queues its next frames, and says whether its stream has ended.
    pub fn fill(&mut self, peer: &mut Peer, session: &mut Session, turn: &mut Turn) -> bool {
        if self.painting.is_none() {
            self.pass_marks(peer, session);
            let (from, first) = (self.pace.sent(), self.told.is_none());
            match self.pace.step(&self.situation(session, turn.now)) {
                Step::Output(most) => self.send_output(most, peer, session),
                Step::Repaint { full } => {
                    let to = self.pace.sent();
                    if from < to && !first && self.crop(session).is_none() {
                        peer.send(Event::Gap(Gap { from, to }));
                    }
                    self.begin_repaint(full, peer, session);
                }
                Step::Wait(until) => _ = turn.wake_at(until),
                Step::Current => {}
            }
        }
        if let Some(rest) = &mut self.painting {
            peer.send(Event::Repaint(rest.next_chunk()));
            self.painting.take_if(|rest| rest.last);
            return false;
        }
        let shown = |end: Offset| self.pace.sent() >= end.min(session.terminal.settled());
        let end = session.record().end.as_ref().filter(|end| shown(end.offset));
        end.map(|end| peer.send(Event::Exit(Box::new(end.exit.clone())))).is_some()
    }

    /// Takes the marks at the place that its stream has reached.
    fn pass_marks(&mut self, peer: &mut Peer, session: &Session) {
        while self.pace.is_live()
            && let Some(mark) =
                session.marks.get(self.mark).filter(|mark| mark.at <= self.pace.sent())
        {
            self.mark += 1;
            match mark.kind {
                MarkKind::Hidden(end) => self.pace.advance(end.max(self.pace.sent()), true),
                MarkKind::Resized(size) => {
                    self.tell_size(size, peer);
                    // Another viewer has claimed the size, and this terminal has not reflowed.
                    if self.options.size.is_some_and(|own| own != size) {
                        self.pace.invalidate();
                    }
                }
            }
        }
    }

    fn tell_size(&mut self, size: Size, peer: &mut Peer) {
        if self.told.replace(size).is_some_and(|told| told != size) {
            peer.send(Event::Resized(size));
        }
    }

    /// Sends up to `most` bytes, in as many frames as there are marks among them.
    fn send_output(&mut self, most: u64, peer: &mut Peer, session: &Session) {
        let end = self.pace.sent() + CHUNK.min(most as usize);
        while self.pace.is_live() && self.pace.sent() < end {
            let until = session.marks.get(self.mark).map_or(end, |mark| mark.at.min(end));
            let output = read_output(&session.journal, self.pace.sent(), until);
            if output.data.is_empty() {
                return self.pace.invalidate();
            }
            self.pace.advance(output.end(), false);
            self.seen = Some(output.end());
            peer.send(Event::Output(output));
            self.pass_marks(peer, session);
        }
    }

    fn begin_repaint(&mut self, full: bool, peer: &mut Peer, session: &mut Session) {
        session.catch_up();
        let (crop, size) = (self.crop(session), session.record().size());
        let history = if full && crop.is_none() { self.history(session) } else { 0 };
        let data = session.repaint(history, crop);
        if self.pace.is_live() {
            self.seen = Some(self.pace.sent());
        }
        self.tell_size(size, peer);
        self.mark = session.marks.end();
        self.painting = Some(Repaint::whole(self.pace.sent(), crop.unwrap_or(size), data));
    }

    /// A terminal that keeps its scrollback is sent only the lines that it has missed.
    fn history(&self, session: &Session) -> usize {
        let seen = self.seen.filter(|_| self.options.keeps_scrollback);
        let missed =
            seen.map_or(u64::MAX, |from| session.terminal.scrolled_since(&session.journal, from));
        missed.min(self.options.history.into()) as usize
    }
}
