//! The calls that are one request and its answer.

use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use serde::Serialize;

use crate::Result;
use crate::link::liveness::Deadlines;
use crate::link::{Link, LinkEvent, Repeat};
use crate::local::systemd;
use crate::machine::{Address, Machine};
use crate::wire::unexpected;

/// A screen as text.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Screen {
    /// A line for each row up to the last that is not blank, after any lines of history.
    pub text: String,
    /// The cursor.
    pub cursor: Cursor,
    /// The screen shows the output before this offset.
    pub offset: Offset,
    /// The screen's size.
    #[serde(flatten)]
    pub size: Size,
}

/// One request, on a connection of its own, that one event answers.
async fn ask(address: &Address, request: Request, repeat: Repeat) -> Result<Event> {
    let mut link = Link::new(address.clone(), Deadlines::USUAL);
    let answer = link.ask(request, repeat).await;
    link.finish();
    answer
}

pub async fn screen(address: &Address, options: ScreenOptions) -> Result<Screen> {
    let mut link = Link::new(address.clone(), Deadlines::USUAL);
    let screen = fetch_screen(&mut link, options).await;
    link.finish();
    screen
}

pub async fn fetch_screen(link: &mut Link, options: ScreenOptions) -> Result<Screen> {
    let request = Request::Screen(options);
    link.send(request.clone())?;
    let mut text = Vec::new();
    let ScreenInfo { size, cursor, offset } = loop {
        match link.next_answer(&request).await? {
            Some(Event::Text(Text(chunk))) => text.extend_from_slice(&chunk),
            Some(Event::Screen(info)) => break info,
            Some(other) => return Err(unexpected(other)),
            None => text.clear(),
        }
    };
    let last = text.iter().rposition(|&byte| byte != b'\n');
    text.truncate(last.map_or(0, |last| last + 2));
    Ok(Screen { text: String::from_utf8_lossy(&text).into_owned(), cursor, offset, size })
}

pub async fn change(address: &Address, change: Change) -> Result<()> {
    let repeat = match change {
        // A second release would be refused, since the first has ended the hold.
        Change::Release { .. } => Repeat::Never,
        _ => Repeat::Safe,
    };
    ask(address, Request::Change(change), repeat).await.map(drop)
}

pub async fn signal(address: &Address, signal: &str) -> Result<Vec<Pid>> {
    let Some(known) = parse_signal(signal) else {
        return Err(Error::usage(format!("{signal:?} is not a signal")));
    };
    let request = SignalRequest { name: known.as_str().to_owned() };
    match ask(address, Request::Signal(request), Repeat::Never).await? {
        Event::Signalled(pids) => Ok(pids),
        other => Err(unexpected(other)),
    }
}

fn parse_signal(text: &str) -> Option<Signal> {
    let word = text.trim().trim_start_matches('-').to_uppercase();
    match word.parse::<i32>() {
        Ok(number) => Signal::try_from(number).ok(),
        Err(_) => format!("SIG{}", word.trim_start_matches("SIG")).parse().ok(),
    }
}

pub async fn cancel_script(address: &Address) -> Result<Option<Script>> {
    match ask(address, Request::CancelScript(()), Repeat::Safe).await? {
        Event::Script(script) => Ok(Some(*script)),
        _ => Ok(None),
    }
}

/// It waits out a host that does not answer: the script would otherwise go on once that does.
pub async fn cancel_script_by_id(address: &Address, id: ScriptId) -> Result<Script> {
    let request = Request::Exec(ExecRequest { cancel: true, ..ExecRequest::collect(id) });
    let mut link = Link::new(address.clone(), Deadlines::USUAL);
    loop {
        match link.next().await? {
            LinkEvent::Connected => link.send(request.clone())?,
            LinkEvent::Event(Event::Script(script)) if script.to.is_some() => {
                link.finish();
                return Ok(*script);
            }
            LinkEvent::Event(Event::Script(_))
            | LinkEvent::Disconnected
            | LinkEvent::Liveness(_) => {}
            LinkEvent::Event(other) => return Err(unexpected(other)),
        }
    }
}

pub async fn commands(address: &Address) -> Result<Vec<CommandRecord>> {
    match ask(address, Request::Commands(()), Repeat::Safe).await? {
        Event::Commands(commands) => Ok(commands),
        other => Err(unexpected(other)),
    }
}

pub async fn environment(address: &Address) -> Result<Environment> {
    match ask(address, Request::Environment(()), Repeat::Safe).await? {
        Event::Environment(environment) => Ok(environment),
        other => Err(unexpected(other)),
    }
}

pub async fn peril(address: &Address) -> Result<Option<Peril>> {
    match &address.machine {
        Machine::Local(local) => systemd::peril(&local.dir.folder(&address.id)).await,
        Machine::Remote(remote) => match remote.call(Request::Peril(address.id.clone())).await? {
            Event::Peril(peril) => Ok(peril),
            other => Err(unexpected(other)),
        },
    }
}
