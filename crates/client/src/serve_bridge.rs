//! The far end of a link: `ptyhost bridge`, which answers frames on stdio from this machine's
//! sessions.

use std::future::poll_fn;
use std::io;
use std::os::fd::AsFd;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ptyhost_protocol::*;
use ptyhost_system::{Port, os};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::calls::{start, stop};
use crate::client::Client;
use crate::exec::resolve_directory;
use crate::link::liveness::Deadlines;
use crate::link::{Link, LinkEvent};
use crate::streams::fleet::FleetEvent;
use crate::{Error, Result};

/// How much may wait in either direction before its source is no longer read.
const MAX_WAITING: usize = 2 * CHUNK;
/// How long requests are still passed on once nobody reads the answers.
const LAST_REQUESTS_WAIT: Duration = Duration::from_secs(2);

struct FarEnd {
    client: Client,
    input: Port,
    output: Port,
    responder: Responder,
    job: Job,
    relay: tokio::time::Interval,
}

/// A bridge does one thing at a time. The next request about the machine ends it.
enum Job {
    None,
    Session(Box<Link>),
    Call { answers: mpsc::Receiver<Event>, _task: JoinSet<()> },
}

/// Is `ptyhost bridge`: serves this client's sessions on stdin and stdout, until those close, to a
/// [`Client::remote`] on another machine.
pub async fn serve_bridge(client: Client) -> Result<()> {
    let own = |fd: &dyn AsFd| {
        os::set_nonblocking(fd.as_fd()).and_then(|()| fd.as_fd().try_clone_to_owned())
    };
    let mut relay = tokio::time::interval(HEARTBEAT_INTERVAL);
    relay.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut far_end = FarEnd {
        client,
        input: own(&io::stdin()).and_then(Port::new).doing("read frames from stdin")?,
        output: own(&io::stdout()).and_then(Port::for_writing).doing("write frames to stdout")?,
        responder: Responder::default(),
        job: Job::None,
        relay,
    };
    poll_fn(|cx| far_end.poll(cx)).await?;
    // A client that leaves in the middle of its output gives up its claim in its last request, and
    // the host must get that request.
    tokio::time::timeout(LAST_REQUESTS_WAIT, poll_fn(|cx| far_end.poll_last_requests(cx)))
        .await
        .unwrap_or(Ok(()))
}

impl FarEnd {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        loop {
            let mut progress = false;
            match self.poll_request(cx) {
                Poll::Ready(request) => {
                    let Some(request) = request? else { return Poll::Ready(Ok(())) };
                    self.begin(request);
                    progress = true;
                }
                Poll::Pending => {}
            }
            while self.responder.outbox.len() < MAX_WAITING
                && let Poll::Ready(event) = self.poll_job(cx)
            {
                self.responder.send(event);
            }
            while self.relay.poll_tick(cx).is_ready() {
                if self.responder.outbox.is_empty() {
                    self.responder.send(Event::Relay(()));
                }
            }
            let was_full = self.responder.outbox.len() >= MAX_WAITING;
            match self.output.poll_flush(cx, &mut self.responder.outbox) {
                Poll::Ready(Err(_)) => return Poll::Ready(Ok(())),
                Poll::Ready(Ok(())) if was_full => {}
                _ if progress => {}
                _ => return Poll::Pending,
            }
        }
    }

    fn poll_last_requests(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while let Job::Session(_) = self.job
            && let Some(request) = ready!(self.poll_request(cx))?
        {
            self.begin(request);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_request(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Request>>> {
        if let Job::Session(link) = &mut self.job {
            let flushed = link.poll_flush(cx);
            if flushed.is_pending() && link.unsent() > MAX_WAITING {
                return Poll::Pending;
            }
        }
        loop {
            if let Some(request) = self.responder.next_request()? {
                return Poll::Ready(Ok(Some(request)));
            }
            let read = ready!(self.input.poll_read(cx, self.responder.decoder.buffer(), CHUNK));
            if read.unwrap_or(0) == 0 {
                return Poll::Ready(Ok(None));
            }
        }
    }

    fn begin(&mut self, request: Request) {
        match (request, &mut self.job) {
            (Request::Open(id), job) => {
                let link = Link::new(self.client.machine().address(id), Deadlines::USUAL);
                *job = Job::Session(Box::new(link.with_heartbeats()));
            }
            (Request::Close(()), job) => {
                *job = Job::None;
                self.responder.send(Event::Idle(()));
            }
            (request, job) if request.kind() >= FIRST_MACHINE_KIND => {
                let (sender, answers) = mpsc::channel(64);
                let client = self.client.clone();
                let mut task = JoinSet::new();
                task.spawn(async move {
                    let last = call(&client, request, &sender).await.unwrap_or_else(Event::Refused);
                    let _ = sender.send(last).await;
                });
                *job = Job::Call { answers, _task: task };
            }
            (request, Job::Session(link)) => drop(link.send(localised(request))),
            // The request was on its way when the session's connection closed.
            _ => {}
        }
    }

    fn poll_job(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        loop {
            let last = match &mut self.job {
                Job::None => return Poll::Pending,
                Job::Call { answers, .. } => match ready!(answers.poll_recv(cx)) {
                    Some(event) => return Poll::Ready(event),
                    None => None,
                },
                Job::Session(link) => match ready!(link.poll_next(cx)) {
                    Ok(LinkEvent::Event(event)) => return Poll::Ready(event),
                    Ok(LinkEvent::Connected) => return Poll::Ready(Event::Opened(())),
                    // The near end judges liveness itself, from the frames that it gets.
                    Ok(LinkEvent::Liveness(_)) => continue,
                    Ok(LinkEvent::Disconnected) => Some(Event::Closed(())),
                    Err(error) => Some(Event::Refused(error)),
                },
            };
            self.job = Job::None;
            return last.map_or(Poll::Pending, Poll::Ready);
        }
    }
}

/// The near end's agent is reached here through this login's own socket, if ssh forwards it. A
/// relative directory is one under this login's, as it is for a new session.
fn localised(mut request: Request) -> Request {
    if let Request::Exec(exec) = &mut request {
        resolve_directory(exec);
    }
    if let Request::View(ViewOptions { agent, .. }) | Request::Claim(Some(Claim { agent, .. })) =
        &mut request
    {
        *agent = std::env::var_os(AGENT_VARIABLE);
    }
    request
}

/// Carries out a request about the machine, and gives the last event of its answer.
async fn call(client: &Client, request: Request, answers: &mpsc::Sender<Event>) -> Result<Event> {
    let answer = async |event| drop(answers.send(event).await);
    match request {
        Request::Find(name) => return Ok(Event::Found(client.find(&name).await?.id().clone())),
        Request::Start(start)
            if start.spec.owner.is_some()
                || start.spec.kind == Kind::Background(Stdin::Inherit) =>
        {
            return Err(Error::usage(
                "a session on another machine cannot have an owner or a stdin from this one",
            ));
        }
        Request::Start(request) => {
            return start::start(client.machine(), *request).await.map(Event::Started);
        }
        Request::Peril(id) => return client.session(id).peril().await.map(Event::Peril),
        Request::Kill(request) => {
            // The near end judges whether the stop left survivors.
            let status =
                stop::stop(&client.machine().address(request.session), request.stop).await?;
            return Ok(Event::Status(Box::new(status)));
        }
        Request::Remove(id) => client.session(id).remove().await?,
        Request::Repair(id) => client.session(id).repair().await?,
        Request::List(options) => {
            for summary in client.summaries(options).await? {
                answer(Event::Summary(Box::new(summary))).await;
            }
        }
        Request::History(options) => {
            let mut events = client.events(options);
            while let Some(entry) = events.next().await? {
                answer(Event::Logged(Box::new(entry))).await;
            }
        }
        Request::Fleet(options) => {
            os::raise_limit(nix::sys::resource::Resource::RLIMIT_NOFILE);
            let mut fleet = client.watch(options);
            while let Some(change) = fleet.next().await? {
                let event = match change {
                    FleetEvent::Changed(summary) => Event::Summary(summary),
                    FleetEvent::Removed(id) => Event::Removed(id),
                    FleetEvent::Synced => Event::Done(()),
                };
                answer(event).await;
            }
        }
        _ => return Err(ErrorCode::Protocol.because("that request is for a session")),
    }
    Ok(Event::Done(()))
}
