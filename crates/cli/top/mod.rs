//! `top`: every session at a glance. The hosts push their changes, so a quiet fleet costs a
//! redraw each second and nothing more.

mod board;
mod draw;

use std::future::poll_fn;
use std::io::IsTerminal;
use std::time::Duration;

use board::{Action, Board};
use bytes::BytesMut;
use clap::Args;
use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use ptyhost_client::{
    Error, ErrorCode, FleetEvent, ListOptions, Result, Session, Size, StopRequest, ViewOptions,
};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::args::detach_key::DetachKey;
use crate::args::parse;
use crate::attach::terminal::{Role, attach_terminal};
use crate::attach::tty::Tty;
use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::machines::watch_all;
use crate::output::ending::describe_end;
use crate::signals::Signals;

/// The least time between two redraws for changes in the fleet.
const FRAME: Duration = Duration::from_millis(50);
/// The most time between two redraws.
const TICK: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Top {
    /// Only sessions with this label
    #[arg(long, value_name = "K=V", value_parser = parse::pair)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    key: DetachKey,
}

/// What a background task gives when it ends.
enum TaskResult {
    Preview(board::RowId, Vec<String>),
    Message(String),
}

struct Dashboard<'a> {
    context: &'a Context,
    board: Board,
    fleet: mpsc::Receiver<(usize, Result<FleetEvent>)>,
    signals: Signals,
    tasks: JoinSet<TaskResult>,
    previewing: bool,
}

impl Top {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        if !std::io::stdin().is_terminal() || context.json {
            return Err(ErrorCode::Failed
                .because("top needs a terminal: `ls --watch --json` gives the same to a program"));
        }
        let key = self.key.parse()?;
        let options =
            ListOptions { labels: self.label.into_iter().collect(), ..ListOptions::default() };
        let mut dashboard = Dashboard {
            context,
            board: Board::new(
                context.machines.iter().map(|machine| machine.name.clone()).collect(),
            ),
            fleet: watch_all(&context.machines, &options),
            signals: Signals::catch(&[SIGWINCH, SIGTERM, SIGHUP, SIGINT, SIGQUIT])?,
            tasks: JoinSet::new(),
            previewing: false,
        };
        while let Some(session) = dashboard.show().await? {
            let role = Role { key, is_creator: false, shows_output: true };
            let outcome = attach_terminal(&session, ViewOptions::default(), role).await;
            let message = match outcome {
                Ok(outcome) => outcome.describe(&session),
                Err(error) => error.to_string(),
            };
            dashboard.board.message = Some(message);
        }
        Ok(0)
    }
}

impl Dashboard<'_> {
    fn session(&self, (machine, id): &board::RowId) -> Session {
        self.context.machines[*machine].client.session(id.clone())
    }

    /// Shows the board until the user quits, or picks a session to attach to.
    async fn show(&mut self) -> Result<Option<Session>> {
        let mut tty = Tty::open()?;
        tty.queue(b"\x1b[?1049h\x1b[?25l");
        let mut shown = Buffer::default();
        let mut typed = BytesMut::new();
        let mut drawn_at = Instant::now();
        let mut draw_at = drawn_at;
        loop {
            if Instant::now() >= draw_at && !tty.is_behind() {
                self.draw(&mut tty, &mut shown).map_err(|error| Error::failed("draw", error))?;
                drawn_at = Instant::now();
                draw_at = drawn_at + TICK;
                self.fetch_preview();
            }
            let is_behind = tty.is_behind();
            let terminal = poll_fn(|cx| match tty.poll_flush(cx) {
                std::task::Poll::Ready(flushed) if is_behind => flushed.is_ok().into(),
                _ => tty.poll_read(cx, &mut typed),
            });
            let soon = draw_at.min(drawn_at + FRAME);
            draw_at = tokio::select! {
                is_there = terminal => {
                    if !is_there {
                        return Ok(None);
                    }
                    if typed.is_empty() {
                        continue;
                    }
                    for key in board::parse_keys(&typed.split()) {
                        match self.board.press(key) {
                            Some(Action::Quit) => return Ok(None),
                            Some(Action::Attach(key)) => return Ok(Some(self.session(&key))),
                            Some(Action::Kill(key)) => self.kill(&key),
                            None => {}
                        }
                    }
                    Instant::now()
                }
                Some((machine, event)) = self.fleet.recv() => {
                    match event {
                        Err(error) if self.context.machines.len() == 1 => return Err(error),
                        event => self.board.apply(machine, event),
                    }
                    soon
                }
                Some(Ok(finished)) = self.tasks.join_next() => {
                    match finished {
                        TaskResult::Message(message) => self.board.message = Some(message),
                        TaskResult::Preview(key, lines) => {
                            self.previewing = false;
                            self.board.preview = Some((key, lines));
                        }
                    }
                    soon
                }
                signal = self.signals.next() => match signal {
                    SIGWINCH => Instant::now(),
                    _ => return Ok(None),
                },
                () = sleep_until(draw_at), if !is_behind => draw_at,
            };
        }
    }

    fn draw(&mut self, tty: &mut Tty, shown: &mut Buffer) -> std::io::Result<()> {
        let Size { cols, rows } =
            tty.size().and_then(Size::usable).unwrap_or(Size { cols: 80, rows: 24 });
        let mut next = Buffer::empty(Rect::new(0, 0, cols, rows));
        if shown.area != next.area {
            tty.queue(b"\x1b[2J");
            *shown = next.clone();
        }
        draw::board(&mut self.board, &mut next);
        let changes = shown.diff(&next);
        let mut bytes = Vec::new();
        if !changes.is_empty() {
            CrosstermBackend::new(&mut bytes).draw(changes.into_iter())?;
        }
        tty.queue(&bytes);
        *shown = next;
        Ok(())
    }

    /// Asks for the selected session's screen as text, if it has changed. This is not an attach, so
    /// it resizes nothing and clears no attention.
    fn fetch_preview(&mut self) {
        if self.previewing {
            return;
        }
        let Some(key) = self.board.wanted_preview() else { return };
        self.previewing = true;
        let session = self.session(&key);
        self.tasks.spawn(async move {
            let summary = session.summary(u16::MAX).await;
            TaskResult::Preview(key, summary.map(|summary| summary.preview).unwrap_or_default())
        });
    }

    fn kill(&mut self, key: &board::RowId) {
        let session = self.session(key);
        self.tasks.spawn(async move {
            let request = StopRequest::default().reason("asked for in top");
            TaskResult::Message(match session.kill(request).await {
                Ok(status) => {
                    format!("{}: {}", status.handle(), describe_end(status.exit.as_ref()))
                }
                Err(error) => error.to_string(),
            })
        });
    }
}
