//! Answering for a session that has no host, from its files, as a server would.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use ptyhost_protocol::*;
use ptyhost_store::{Folder, ReadCursor, Screen, Segments, patiently, read_commands};
use ptyhost_system::{process, wall_clock};
use tokio::task::JoinHandle;

use crate::{Error, Result};

/// The files, as a connection. A replay or a wait for a lock takes them to another thread.
pub struct Archive {
    /// `None` while a blocking thread has them.
    files: Option<Box<Files>>,
    slow_request: Option<JoinHandle<Box<Files>>>,
    requests: VecDeque<Request>,
}

impl Archive {
    pub fn new(folder: Folder, record: Record, problem: Option<String>) -> Archive {
        let files = Some(Box::new(Files::new(folder, record, problem)));
        Archive { files, slow_request: None, requests: VecDeque::new() }
    }

    pub fn serve(&mut self, request: Request) {
        self.requests.push_back(request);
    }

    /// An archive only answers requests. So `Pending` for want of one registers no waker: the
    /// caller polls again after its next [`Archive::serve`].
    pub fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Event>> {
        loop {
            if let Some(slow_request) = &mut self.slow_request {
                let files = ready!(Pin::new(slow_request).poll(cx));
                self.slow_request = None;
                self.files = Some(files.doing("read the session's files")?);
            }
            let Some(mut files) = self.files.take() else { return Poll::Pending };
            match self.requests.pop_front() {
                Some(request) if takes_long(&request) => {
                    self.slow_request = Some(tokio::task::spawn_blocking(move || {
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
    matches!(
        request,
        Summary(1..) | Watch(1..) | View(_) | Screen(_) | Recap(_) | Commands(_) | Change(_)
    )
}

struct Files {
    folder: Folder,
    record: Record,
    problem: Option<String>,
    answers: VecDeque<Event>,
    read: Option<OpenRead>,
}

/// A read that has more to give.
struct OpenRead {
    cursor: ReadCursor,
    segments: Segments,
}

impl Files {
    fn new(folder: Folder, mut record: Record, problem: Option<String>) -> Files {
        // A host that vanished did not get to write where its output had come to.
        if record.end.is_none() || !record.leftovers.is_empty() || problem.is_some() {
            folder.count_output(&mut record);
        }
        record.leftovers.retain(|known| process::is_alive(&known.identity));
        if record.end.is_none()
            && let Some(program) = &record.program
            && let Some(stat) = process::living(program.pid)
            && stat.is(program)
        {
            record.leftovers.push(stat.known());
        }
        for script in &mut record.scripts {
            if script.state == ScriptState::Running {
                script.state = ScriptState::ShellExited;
                script.to = Some(record.output_bytes);
            }
        }
        Files { folder, record, problem, answers: [Event::Opened(())].into(), read: None }
    }

    fn next(&mut self) -> Option<Event> {
        if let Some(answer) = self.answers.pop_front() {
            return Some(answer);
        }
        let OpenRead { cursor, segments } = self.read.as_mut()?;
        let event = cursor.next(segments, self.record.output_bytes, self.record.end.as_ref());
        // A lost session has no exit to give a reader that follows, so its read just ends.
        let event = event.unwrap_or(Event::Done(()));
        if matches!(event, Event::Done(()) | Event::Exit(_)) {
            self.read = None;
        }
        Some(event)
    }

    fn serve(&mut self, request: Request) {
        match self.answer(request) {
            Ok(Some(last)) => self.answers.push_back(last),
            Ok(None) => {}
            Err(error) => self.answers.push_back(Event::Refused(error)),
        }
    }

    /// Queues all of the answer but its last event, which it gives.
    fn answer(&mut self, request: Request) -> Result<Option<Event>> {
        let exit = self.record.end.as_ref().map(|end| Event::Exit(Box::new(end.exit.clone())));
        let end = self.record.output_bytes;
        Ok(Some(match request {
            Request::Status(()) | Request::Stop(_) => Event::Status(Box::new(self.status())),
            Request::Summary(lines) | Request::Watch(lines) => {
                let preview = if lines == 0 {
                    Vec::new()
                } else {
                    self.screen(&self.segments()?).preview(lines)
                };
                Event::Summary(Box::new(Summary::new(self.status(), preview)))
            }
            Request::View(options) => {
                self.view(&options)?;
                exit.unwrap_or(Event::Done(()))
            }
            Request::Read(options) => {
                let state = self.record.state(Liveness::Gone);
                let (cursor, extent) =
                    ReadCursor::new(options, end, self.record.latest_input, state);
                self.read = Some(OpenRead { cursor, segments: self.segments()? });
                Event::Reading(extent)
            }
            Request::Screen(options) => {
                self.answers.extend(self.screen(&self.segments()?).text(options));
                return Ok(None);
            }
            Request::Await(_) => {
                if let Some(exit) = exit {
                    self.answers.push_back(exit);
                }
                Event::Awaited(Awaited { reason: WaitReason::Exit, offset: end })
            }
            Request::Layout(()) => Event::Layout(self.record.layout()),
            Request::Recap(from) => {
                let screen = self.screen(&self.segments()?);
                Event::Recap(Box::new(screen.recap(from, &self.record, &self.commands())))
            }
            Request::Commands(()) => Event::Commands(self.commands()),
            Request::Environment(()) => {
                self.record.require_script_shell()?;
                return Err(Error::Ended { session: self.record.id.clone() });
            }
            Request::Exec(request) => match self.record.script(&request.id) {
                Err(_) if request.script.is_some() => {
                    return Err(Error::Ended { session: self.record.id.clone() });
                }
                script => Event::Script(Box::new(script?.clone())),
            },
            Request::Change(
                change @ (Change::Rename { .. } | Change::Label { .. } | Change::Unknown),
            ) => Event::Done(self.change_name_or_labels(&change)?),
            Request::Discard(_) => Event::Discarded(false),
            Request::Change(Change::Detach) | Request::CancelScript(()) => Event::Done(()),
            Request::Resize(_)
            | Request::Theme(_)
            | Request::Repaint(())
            | Request::Shown(_)
            | Request::Claim(_) => {
                return Ok(None);
            }
            _ => return Err(Error::Ended { session: self.record.id.clone() }),
        }))
    }

    fn status(&self) -> Status {
        let mut status = self.record.status(Liveness::Gone, wall_clock());
        status.problem.clone_from(&self.problem);
        status
    }

    fn commands(&self) -> Vec<CommandRecord> {
        read_commands(&self.record, self.folder.commands_file().as_ref())
    }

    /// Queues the status and the last screen.
    fn view(&mut self, options: &ViewOptions) -> Result<()> {
        let segments = self.segments()?;
        self.answers.push_back(Event::Status(Box::new(self.status())));
        let end = self.record.output_bytes;
        if let Some(from) = options.resumed.filter(|_| self.record.recording == Recording::Memory) {
            // The screen went with the host. A blank repaint would wipe what the viewer has of it.
            if from < end {
                self.answers.push_back(Event::Gap(Gap { from, to: end }));
            }
            return Ok(());
        }
        let mut rest = self.screen(&segments).repaint(options, true, &segments);
        while !rest.last {
            self.answers.push_back(Event::Repaint(rest.next_chunk()));
        }
        Ok(())
    }

    fn segments(&self) -> Result<Segments> {
        self.folder
            .segments(false)
            .doing(format_args!("read the output of session {}", self.folder.id()))
    }

    fn screen(&self, segments: &Segments) -> Screen {
        let end = self.record.output_bytes;
        let mut screen =
            Screen::replay(&self.record, self.folder.checkpoint(), segments, end, |_, _| {});
        screen.terminal.catch_up(segments, end);
        screen
    }

    fn change_name_or_labels(&mut self, change: &Change) -> Result<()> {
        let _lock = self.folder.maintain()?;
        let mut record = self.folder.read_record().doing("read the record")?;
        let by = process::sender(process::own_pid());
        let happening = patiently("claim the name", || {
            self.folder.change_name_or_labels(&mut record, change, by.clone())
        })?;
        self.folder.amend_record(&record).doing("write the record")?;
        let _ = self.folder.log(self.folder.entry(record.name.as_ref(), happening));
        Ok(())
    }
}
