//! A viewer's stream: a repaint, then the output without its queries. Its size policy is here too.

use std::ffi::OsStr;
use std::task::{Poll, ready};

use ptyhost_protocol::{
    self as protocol, CHUNK, Event, Gap, Offset, Repaint, Sender, Size, ViewOptions,
};
use ptyhost_store::{Kept, read_output};
use ptyhost_system::Moment;

use super::pace::{Pace, Situation, Step};
use crate::server::peer::Peer;
use crate::session::{MarkKind, OutputTaken, Session};
use crate::turn::Turn;

pub struct Viewer {
    by: Sender,
    pace: Pace,
    /// Its `resumed` moves on, and is the end of the output whose history the viewer has.
    options: ViewOptions,
    /// The session's size as the viewer was last told it.
    told_size: Option<Size>,
    /// The number of the first mark that its stream has not passed.
    mark: u64,
    /// The rest of a repaint that is on its way.
    painting: Option<Repaint>,
}

impl Viewer {
    pub fn attach(
        options: ViewOptions,
        by: Sender,
        session: &mut Session,
        taken: OutputTaken,
    ) -> Viewer {
        let options = ViewOptions { size: options.size.and_then(Size::usable), ..options };
        let viewer =
            Viewer { by, pace: Pace::default(), options, told_size: None, mark: 0, painting: None };
        // A viewer that comes back after its link dropped has a new login, and so a new agent.
        if let Some(agent) = viewer.agent() {
            session.follow_agent(agent);
        }
        if viewer.is_writable() && viewer.options.resumed.is_none() {
            session.note_attendance();
            if let Some(size) = viewer.size_to_claim(session) {
                session.resize(size, taken);
            }
        }
        session.note_viewers_changed();
        viewer
    }

    /// Its process as it was when it attached: by the time it has left, that may be dead.
    pub fn by(&self) -> &Sender {
        &self.by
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
        self.told_size.is_some()
    }

    pub fn describe(&self, session: Size) -> protocol::Viewer {
        let Size { cols, rows } = self.options.size.unwrap_or(session);
        protocol::Viewer {
            pid: self.by.pid,
            cols,
            rows,
            read_only: self.options.read_only,
            inside: self.options.inside.clone(),
        }
    }

    /// The first mark that it still needs.
    pub fn next_mark(&self) -> Option<u64> {
        self.pace.is_live().then_some(self.mark)
    }

    pub fn ask_for_repaint(&mut self) {
        self.pace.invalidate();
    }

    pub fn note_shown(&mut self, offset: Offset) {
        self.pace.shown(offset);
    }

    /// The size follows the writable viewer that last attached, resized or typed.
    fn size_to_claim(&self, session: &Session) -> Option<Size> {
        let may_claim = self.is_writable() && !session.state().has_ended();
        self.options.size.filter(|&size| may_claim && size != session.record().size())
    }

    /// Its terminal has this size now. One that showed the session at the session's size has
    /// reflowed as the model will; any other needs a repaint.
    pub fn resize(&mut self, size: Size, session: &mut Session, taken: OutputTaken) {
        let Some(size) = size.usable() else { return };
        let was_in_step = self.options.size.is_none_or(|own| own == session.record().size());
        self.options.size = Some(size);
        if let Some(size) = self.size_to_claim(session) {
            session.resize(size, taken);
        }
        if !(was_in_step && self.pace.is_live() && size == session.record().size()) {
            self.pace.invalidate();
        }
        session.note_viewers_changed();
    }

    /// Called before its typed input is written, until it is ready.
    pub fn prepare_to_type(&mut self, session: &mut Session) -> Poll<()> {
        if let Some(size) = self.size_to_claim(session) {
            let taken = ready!(session.poll_output());
            session.resize(size, taken);
            self.pace.invalidate();
        }
        self.pace.typed();
        Poll::Ready(())
    }

    fn situation(&self, session: &Session, now: Moment) -> Situation {
        let sent = self.pace.sent();
        let end = session.screen().settled();
        Situation {
            now,
            end,
            overtaken: session.screen().marks().has_forgotten(self.mark)
                || (sent < end && session.journal().kept_from(sent) != Some(sent)),
            cropped: self.options.crop(session.record().size()).is_some(),
            ended: session.state().has_ended(),
        }
    }

    /// Called each turn, also while nothing can be sent.
    pub fn observe(&mut self, session: &Session, now: Moment) {
        self.pace.observe(&self.situation(session, now));
        // A viewer that gets only repaints passes no marks, and would not hear of a new size.
        if !self.pace.is_live() && self.told_size != Some(session.record().size()) {
            self.pace.invalidate();
        }
    }

    /// Makes a repaint if one is due, for [`Viewer::fill`] to send.
    pub fn make_repaint(&mut self, peer: &mut Peer, session: &mut Session, now: Moment) {
        if self.painting.is_some() {
            return;
        }
        self.pass_marks(peer, session);
        let at = self.situation(session, now);
        let Step::Repaint { full } = self.pace.step(&at) else { return };
        let skipped = Gap { from: self.pace.sent(), to: at.end };
        if skipped.from < skipped.to && self.is_painted() && !at.cropped {
            peer.send(Event::Gap(skipped));
        }
        self.painting = Some(session.repaint(&self.options, full));
        self.pace.repainted(&at);
        if self.pace.is_live() {
            self.options.resumed = Some(at.end);
        }
        self.tell_size(session.record().size(), peer);
        self.mark = session.screen().marks().end();
    }

    /// Queues its next frames, and says whether its stream has ended.
    pub fn fill(&mut self, peer: &mut Peer, session: &Session, turn: &mut Turn) -> bool {
        if let Some(rest) = &mut self.painting {
            peer.send(Event::Repaint(rest.next_chunk()));
            self.painting.take_if(|rest| rest.last);
            return false;
        }
        self.pass_marks(peer, session);
        match self.pace.step(&self.situation(session, turn.now)) {
            Step::Output(most) => self.send_output(most, peer, session),
            Step::Repaint { .. } => {
                // Making one changes the session, and so is for the next turn.
                turn.again();
                return false;
            }
            Step::Wait(until) => {
                turn.wake_at(until);
            }
            Step::Current => {}
        }
        let Some(end) = &session.record().end else { return false };
        let has_it_all = self.pace.sent() >= end.offset.min(session.screen().settled());
        if has_it_all {
            peer.send(Event::Exit(Box::new(end.exit.clone())));
        }
        has_it_all
    }

    /// Takes the marks at the place that its stream has reached.
    fn pass_marks(&mut self, peer: &mut Peer, session: &Session) {
        let marks = session.screen().marks();
        while self.pace.is_live()
            && let Some(mark) = marks.get(self.mark).filter(|mark| mark.at <= self.pace.sent())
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
        if self.told_size.is_some_and(|told| told != size) {
            peer.send(Event::Resized(size));
        }
        self.told_size = Some(size);
    }

    /// Sends up to `most` bytes, in as many frames as there are marks among them.
    fn send_output(&mut self, most: u64, peer: &mut Peer, session: &Session) {
        let end = self.pace.sent() + CHUNK.min(most as usize);
        while self.pace.is_live() && self.pace.sent() < end {
            let until =
                session.screen().marks().get(self.mark).map_or(end, |mark| mark.at.min(end));
            let output = read_output(session.journal(), self.pace.sent(), until);
            if output.data.is_empty() {
                return self.pace.invalidate();
            }
            self.pace.advance(output.end(), false);
            self.options.resumed = Some(output.end());
            peer.send(Event::Output(output));
            self.pass_marks(peer, session);
        }
    }
}
