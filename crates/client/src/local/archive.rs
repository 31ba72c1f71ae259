//! Answering for a session that has no host, from its files, as a server would.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use ptyhost_protocol::*;
use ptyhost_screen::Terminal;
use ptyhost_system::store::{
    Folder, Reading, Replay, Segments, StoredCheckpoint, patiently, preview, stored_history,
};
use ptyhost_system::{Doing, process, wall_clock};
use tokio::task::JoinHandle;

use crate::{Error, Result};

/// The files, as a connection. A replay or a wait for a lock takes them to another thread.
pub struct Archive {
    files: Option<Box<Files>>,
    away: Option<JoinHandle<Box<Files>>>,
    requests: VecDeque<Request>,
}

impl Archive {
    pub fn new(folder: Folder, record: Record, problem: Option<String>) -> Archive {
        let files = Some(Box::new(Files::new(folder, record, problem)));
        Archive { files, away: None, requests: VecDeque::new() }
    }

    pub fn serve(&mut self, request: Request) {
        self.requests.push_back(request);
    }

    /// It has nothing to say until it is asked, and whoever asks polls again.
    pub fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Event>> {
        loop {
            if let Some(away) = &mut self.away {
                let files = ready!(Pin::new(away).poll(cx));
                self.away = None;
                self.files = Some(files.doing("read the session's files")?);
            }
            let Some(mut files) = self.files.take() else { return Poll::Pending };
            match self.requests.pop_front() {
                Some(request) if takes_long(&request) => {
                    self.away = Some(tokio::task::spawn_blocking(move || {
                        files.serve(request);
                        files
                    }));
                }
                Some(request) => self.files.insert(files).serve(request),
                None => {
                    let files = self.files.insert(files);
                    // Files are always ready, so a long read would let no other task run.
                    let turn = ready!(tokio::task::coop::poll_proceed(cx));
                    let Some(event) = files.next() else { return Poll::Pending };
                    turn.made_progress();
                    return Poll::Ready(Ok(event));
                }
            }
        }
    }
}

fn takes_long(request: &Request) -> bool {
    use Request::*;
    matches!(request, Summary(1..) | Watch(1..) | View(_) | Screen(_) | Change(_))
}

struct Files {
    folder: Folder,
    record: Record,
    problem: Option<String>,
    answers: VecDeque<Event>,
    reading: Option<(Reading, Segments)>,
}

impl Files {
    fn new(folder: Folder, mut record: Record, problem: Option<String>) -> Files {
        // A host that vanished did not get to write where its output had come to.
        if record.end.is_none() || !record.leftovers.is_empty() || problem.is_some() {
            folder.count_output(&mut record);
        }
        let program = record.program.as_ref().filter(|_| record.end.is_none());
        let program = program.and_then(|own| process::living(own.pid).filter(|stat| stat.is(own)));
        record.leftovers.retain(|known| process::is_alive(&known.identity));
        record.leftovers.extend(program.map(|stat| stat.known()));
        for script in
            record.scripts.iter_mut().filter(|script| script.state == ScriptState::Running)
        {
            (script.state, script.to) = (ScriptState::ShellExited, Some(record.output_bytes));
        }
        Files { folder, record, problem, answers: [Event::Opened(())].into(), reading: None }
    }

    fn next(&mut self) -> Option<Event> {
        self.answers.pop_front().or_else(|| {
            let (reading, segments) = self.reading.as_mut()?;
            // A lost session has no end to tell a reader that follows.
            let event = reading
                .next(segments, self.record.output_bytes, self.record.end.as_ref())
                .unwrap_or(Event::Done(()));
            self.reading.take_if(|_| matches!(event, Event::Done(()) | Event::Exit(_)));
            Some(event)
        })
    }

    fn serve(&mut self, request: Request) {
        let last = self.answer(request).unwrap_or_else(|error| Some(Event::Refused(error)));
        self.answers.extend(last);
    }

    /// Queues all of the answer but its last event, which it gives.
    fn answer(&mut self, request: Request) -> Result<Option<Event>> {
        let exit = self.record.end.as_ref().map(|end| Event::Exit(Box::new(end.exit.clone())));
        let end = self.record.output_bytes;
        Ok(Some(match request {
            Request::Status(()) | Request::Stop(_) => Event::Status(Box::new(self.status())),
            Request::Summary(lines) | Request::Watch(lines) => {
                let preview =
                    if lines == 0 { Vec::new() } else { preview(&self.screen()?.0, lines) };
                Event::Summary(Box::new(Summary { status: self.status(), preview }))
            }
            Request::View(options) => {
                let (terminal, checkpoint) = self.screen()?;
                let crop =
                    options.size.and_then(Size::usable).and_then(|own| own.crop(terminal.size()));
                let data = match crop {
                    Some(size) => terminal.cropped(size),
                    None => {
                        let missed = match options.resumed.filter(|_| options.keeps_scrollback) {
                            Some(from) => terminal.scrolled_since(&self.segments()?, from),
                            None => u64::MAX,
                        };
                        let history = missed.min(options.history.into()) as usize;
                        terminal.repaint(history, &stored_history(checkpoint.as_ref()))
                    }
                };
                self.answers.push_back(Event::Status(Box::new(self.status())));
                let mut rest =
                    Repaint::whole(terminal.modelled(), crop.unwrap_or(terminal.size()), data);
                while !rest.last {
                    self.answers.push_back(Event::Repaint(rest.next_chunk()));
                }
                exit.unwrap_or(Event::Done(()))
            }
            Request::Read(options) => {
                let (reading, extent) = Reading::new(
                    options,
                    end,
                    self.record.latest_input,
                    self.record.state(Liveness::Gone),
                );
                self.reading = Some((reading, self.segments()?));
                Event::Reading(extent)
            }
            Request::Screen(options) => {
                let (terminal, checkpoint) = self.screen()?;
                let text = terminal.text(
                    options.history as usize,
                    options.ansi,
                    &stored_history(checkpoint.as_ref()),
                );
                self.answers.extend(chunks(text.into()).map(Text).map(Event::Text));
                Event::Screen(ScreenInfo {
                    size: terminal.size(),
                    cursor: terminal.cursor(),
                    offset: terminal.modelled(),
                })
            }
            Request::Await(_) => {
                self.answers.extend(exit);
                Event::Awaited(Awaited { reason: WaitReason::Exit, offset: end })
            }
            Request::Exec(request) => match self.record.script(&request.id) {
                Err(_) if request.script.is_some() => return Err(Error::ended(self.folder.id())),
                script => Event::Script(script?.clone()),
            },
            Request::Change(Change::Retitle(change)) => Event::Done(self.retitle(change)?),
            Request::Discard(_) => Event::Discarded(false),
            Request::Change(Change::Detach) | Request::CancelScript(()) => Event::Done(()),
            Request::Resize(_)
            | Request::Theme(_)
            | Request::Repaint(())
            | Request::Shown(_)
            | Request::Claim(_) => {
                return Ok(None);
            }
            _ => return Err(Error::ended(self.folder.id())),
        }))
    }

    fn status(&self) -> Status {
        Status { problem: self.problem.clone(), ..self.record.status(Liveness::Gone, wall_clock()) }
    }

    fn segments(&self) -> Result<Segments> {
        self.folder
            .segments(false)
            .doing(format_args!("read the output of session {}", self.folder.id()))
    }

    fn screen(&self) -> Result<(Terminal, Option<StoredCheckpoint>)> {
        let (checkpoint, tape, end) =
            (self.folder.checkpoint(), self.segments()?, self.record.output_bytes);
        let replay =
            Replay { record: &self.record, checkpoint: checkpoint.as_ref(), tape: &tape, end };
        let mut terminal = replay.run(|_, _| {});
        terminal.catch_up(&tape, end);
        Ok((terminal, checkpoint))
    }

    fn retitle(&mut self, change: Retitle) -> Result<()> {
        let _lock = self.folder.maintain()?;
        let mut record = self.folder.read_record().doing("read the record")?;
        let by = process::sender(process::own_pid());
        let happening = patiently("claim the name", || {
            self.folder.retitle(&mut record, change.clone(), by.clone())
        })?;
        self.folder.write_record(&record, false).doing("write the record")?;
        let _ = self.folder.log(self.folder.entry(record.name.as_ref(), happening));
        Ok(())
    }
}
