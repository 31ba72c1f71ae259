//! Running scripts in a persistent shell.

use std::time::Duration;

use bytes::Bytes;
use ptyhost_protocol::*;
use ptyhost_system::random_bits;
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use crate::link::{Heard, Link};
use crate::liveness::Patience;
use crate::reader::Read;
use crate::wire::unexpected;
use crate::{Client, LogPiece, ReadEvent, Result, Session};

/// A script to run, or to collect.
#[derive(Clone, Debug, Default)]
pub struct Exec {
    /// The script. With `None`, the one with `id` is only collected.
    pub script: Option<String>,
    /// If the shell knows this id, that script is collected and nothing is run.
    pub id: Option<ScriptId>,
    /// Stop waiting after this long. The script goes on, and its id collects it later.
    pub timeout: Option<Duration>,
    /// How to make the shell, if none is running. Its name and kind are set here.
    pub shell: Spec,
}

/// A script that a shell has accepted. Dropping this leaves it running. Until then its output is
/// kept, so a script that prints more than a journal waits for it to be streamed or collected.
pub struct Execution {
    session: Session,
    link: Link,
    script: Script,
    new_shell: bool,
    deadline: Instant,
    /// The end of the output that has been given, once it is being streamed.
    streamed: Option<Offset>,
}

/// A script's result, as far as it has one.
#[derive(Clone, Debug, Serialize)]
pub struct ExecOutput {
    /// The script's id, which collects it again.
    pub id: ScriptId,
    /// The shell's session.
    pub session: SessionId,
    /// `running` after a timeout.
    pub state: ScriptState,
    /// Its exit code.
    pub code: Option<i32>,
    /// Its exact output, without the omitted bytes.
    #[serde(serialize_with = "lossy")]
    pub output: Bytes,
    /// Where its output begins in the session's.
    pub from: Offset,
    /// Where it ends, so far.
    pub to: Offset,
    /// How many bytes are missing from `output`: cut from its middle, or no longer kept.
    pub omitted_bytes: u64,
    /// Where in the session's output the missing bytes are.
    pub omitted: Option<Gap>,
    /// Where in `output` bytes are missing.
    #[serde(skip)]
    pub cut_at: usize,
    /// The shell's directory after it.
    pub cwd: Option<String>,
    /// The shell was made for this script, so nothing carried over from earlier ones.
    pub new_shell: bool,
}

impl ExecOutput {
    /// What is missing from the output and how to get it, if anything is.
    pub fn omission(&self) -> Option<String> {
        let (Gap { from, to }, bytes) = (self.omitted?, self.omitted_bytes);
        Some(format!(
            "{bytes} bytes were left out, between offsets {from} and {to}; `logs` from offset {from} reads what is kept of them"
        ))
    }
}

fn lossy<S: serde::Serializer>(bytes: &Bytes, out: S) -> std::result::Result<S::Ok, S::Error> {
    out.serialize_str(&String::from_utf8_lossy(bytes))
}

impl Client {
    /// Gives a script to the persistent shell with this name or id, which is made if none is
    /// running. Directory, variables and functions carry over from script to script.
    pub async fn exec(&self, shell: &str, exec: Exec) -> Result<Execution> {
        let deadline = Instant::now()
            + exec.timeout.unwrap_or(Duration::MAX).min(Duration::from_secs(1 << 30));
        // A script whose every line ends in CRLF was saved on Windows; any other is left alone.
        let from_windows =
            |text: &String| text.matches('\n').count() == text.matches("\r\n").count();
        let script = exec
            .script
            .map(|text| if from_windows(&text) { text.replace("\r\n", "\n") } else { text });
        script.iter().try_for_each(|script| check_script(script))?;
        let keyed = exec.id.is_some();
        let request = ExecRequest {
            id: exec.id.unwrap_or_else(|| ScriptId::from_bits(random_bits())),
            keyed,
            script,
        };
        let (mut found, mut new_shell) = (self.find(shell).await, false);
        for may_make in [request.script.is_some(), false] {
            let by_id = found.as_ref().is_ok_and(|session| session.id().as_str() == shell);
            match async { found?.submit(&request).await }.await {
                Ok((session, link, script)) => {
                    return Ok(Execution {
                        session,
                        link,
                        script,
                        new_shell,
                        deadline,
                        streamed: None,
                    });
                }
                Err(error)
                    if matches!(error.code(), ErrorCode::NoSuchSession | ErrorCode::Ended)
                        && may_make
                        && !by_id => {}
                Err(error) => return Err(error),
            }
            let name = Some(shell.parse()?);
            let spec =
                Spec { name, if_absent: true, kind: Kind::ScriptShell, ..exec.shell.clone() };
            let started = self.start_or_find(spec).await?;
            (found, new_shell) = (Ok(self.session(started.id)), started.created);
        }
        unreachable!("the second try returns")
    }
}

impl Session {
    async fn submit(self, request: &ExecRequest) -> Result<(Session, Link, Script)> {
        let mut link = Link::new(&self, Patience::USUAL);
        link.claim(Claimed::Output);
        match link.ask(Request::Exec(request.clone()), true, Ok).await? {
            Event::Script(script) => Ok((self, link, script)),
            other => Err(unexpected(other)),
        }
    }

    /// Abandons the running script of a persistent shell, and keeps the shell. It gives the
    /// script once it has ended, or `None` if none was running.
    pub async fn cancel_script(&self) -> Result<Option<Script>> {
        match self.ask(Request::CancelScript(()), true).await? {
            Event::Script(script) => Ok(Some(script)),
            _ => Ok(None),
        }
    }
}

impl Execution {
    /// The script as it stands.
    pub fn script(&self) -> &Script {
        &self.script
    }

    /// The shell.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Takes in one thing from the link, and gives it if it is output.
    async fn hear(&mut self) -> Result<Option<Event>> {
        match self.link.next().await? {
            Heard::Connected => {
                let Script { id, keyed, .. } = self.script.clone();
                self.link.send(Request::Exec(ExecRequest { id, keyed, script: None }))?;
                self.streamed.into_iter().try_for_each(|place| self.subscribe(place))?;
            }
            Heard::Event(Event::Script(script)) => self.script = script,
            Heard::Event(Event::Refused(error)) => return Err(error),
            Heard::Event(event) => return Ok(Some(event)),
            Heard::Disconnected | Heard::Liveness(_) => {}
        }
        Ok(None)
    }

    /// On the connection that tells of the script's end, so that the end comes before any
    /// output after it.
    fn subscribe(&mut self, from: Offset) -> Result<()> {
        self.streamed = Some(from);
        let until = self.script.to.map_or(ReadUntil::Exit, |to| ReadUntil::Bytes(to.since(from)));
        self.link.send(Request::Read(ReadOptions {
            from: ReadFrom::Offset(from),
            until,
            lossless: true,
        }))
    }

    /// The next of its exact output, as it comes. `None` at its end or at the timeout, which
    /// [`Execution::script`] tells apart.
    pub async fn next(&mut self) -> Result<Option<LogPiece>> {
        loop {
            let place = self.streamed.unwrap_or(self.script.from);
            if self.script.to.is_some_and(|to| place >= to) {
                return Ok(None);
            }
            if self.streamed.is_none() {
                self.subscribe(place)?;
            }
            let event = match self.script.to {
                Some(_) => self.hear().await?,
                None if Instant::now() >= self.deadline => return Ok(None),
                None => timeout_at(self.deadline, self.hear()).await.unwrap_or(Ok(None))?,
            };
            let to = self.script.to.unwrap_or(Offset(u64::MAX));
            let (piece, end) = match event {
                Some(Event::Output(mut output)) => {
                    output.data.truncate(to.since(output.offset) as usize);
                    (LogPiece::Data(output.data.clone()), output.end())
                }
                Some(Event::Gap(gap)) => (LogPiece::Gap(Gap { to: gap.to.min(to), ..gap }), gap.to),
                _ => continue,
            };
            self.streamed = Some(end);
            self.link.confirm(end);
            return Ok(Some(piece));
        }
    }

    /// Waits for its end or the timeout, and gives its result. Output past `max_output` bytes is
    /// cut from the middle.
    pub async fn collect(mut self, max_output: u64) -> Result<ExecOutput> {
        if self.streamed.take().is_some() {
            // A connection has room for one read.
            self.link = Link::new(&self.session, Patience::USUAL);
        }
        self.link.claim(Claimed::Result);
        while self.script.state == ScriptState::Running
            && let Ok(heard) = timeout_at(self.deadline, self.hear()).await
        {
            heard?;
        }
        let Execution {
            session,
            mut link,
            script: Script { id, state, code, from, to, cwd, .. },
            new_shell,
            ..
        } = self;
        let to = match to {
            Some(to) => to,
            None => output_end(&mut link).await?.max(from),
        };
        let (total, mut output) = (to.since(from), Vec::new());
        let (head, tail) = if total <= max_output {
            (total, 0)
        } else {
            (max_output / 2, max_output - max_output / 2)
        };
        let lost_head = fetch(&mut link, from, head, &mut output).await?;
        let mut cut_at = if head < total || lost_head.is_none() { output.len() } else { 0 };
        let lost_tail = fetch(&mut link, to.back(tail), tail, &mut output).await?;
        link.finish();
        let mut cut = (head < total).then(|| Gap { from: from + head as usize, to: to.back(tail) });
        if let Some(cut) = &mut cut {
            let (before, after) = split_character(&output, cut_at);
            output.drain(cut_at - before..cut_at + after);
            (cut.from, cut.to, cut_at) =
                (cut.from.back(before as u64), cut.to + after, cut_at - before);
        }
        let gaps = [lost_head, cut, lost_tail].into_iter().flatten();
        let omitted = gaps.reduce(|first, last| Gap { from: first.from, to: last.to });
        let (omitted_bytes, output, session) =
            (total - output.len() as u64, output.into(), session.id().clone());
        Ok(ExecOutput {
            id,
            session,
            state,
            code,
            output,
            from,
            to,
            omitted_bytes,
            omitted,
            cut_at,
            cwd,
            new_shell,
        })
    }
}

/// Appends the exact bytes of a range, and gives the part of it that is no longer kept.
async fn fetch(
    link: &mut Link,
    from: Offset,
    length: u64,
    bytes: &mut Vec<u8>,
) -> Result<Option<Gap>> {
    if length == 0 {
        return Ok(None);
    }
    let (from, until) = (ReadFrom::Offset(from), ReadUntil::Bytes(length));
    let (mut read, mut missing) =
        (Read::begin(ReadOptions { from, until, lossless: false }, link), None);
    loop {
        match read.next(link).await? {
            ReadEvent::Output(output) => bytes.extend_from_slice(&output.data),
            ReadEvent::Gap(gap) => missing = Some(gap),
            ReadEvent::End(_) => return Ok(missing),
            ReadEvent::Began(_) | ReadEvent::Liveness(_) => {}
        }
    }
}

async fn output_end(link: &mut Link) -> Result<Offset> {
    let nothing = ReadOptions { from: ReadFrom::Last(0), until: ReadUntil::Now, lossless: false };
    let (mut read, mut end) = (Read::begin(nothing, link), Offset(0));
    loop {
        match read.next(link).await? {
            ReadEvent::Began(extent) => end = extent.end,
            ReadEvent::End(_) => return Ok(end),
            _ => {}
        }
    }
}

/// How many bytes before and after a cut are parts of characters that it has split.
fn split_character(bytes: &[u8], cut: usize) -> (usize, usize) {
    let before = bytes[..cut].utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    (before, bytes[cut..].iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count())
}
