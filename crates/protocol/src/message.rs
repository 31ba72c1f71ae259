//! Every message and its kind. A number, once released, keeps its meaning and its body.

use bytes::{Bytes, BytesMut};

use crate::frame::put_frame;
use crate::*;

/// Kinds from here on are about a machine, not about one session.
pub const FIRST_MACHINE_KIND: u8 = 100;

macro_rules! messages {
    (
        $(#[$doc:meta])*
        $name:ident { $($(#[$variant_doc:meta])* $kind:literal => $variant:ident($body:ty),)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant($body),)*
        }

        impl $name {
            /// Its number on the wire.
            pub fn kind(&self) -> u8 {
                match self {
                    $($name::$variant(_) => $kind,)*
                }
            }
        }

        impl Message for $name {
            fn encode(&self, out: &mut BytesMut) -> Result<(), FrameError> {
                match self {
                    $($name::$variant(body) => put_frame($kind, body, out),)*
                }
            }

            fn decode(kind: u8, body: Bytes) -> Result<$name, FrameError> {
                match kind {
                    $($kind => Body::take(body).map($name::$variant),)*
                    _ => return Err(FrameError::UnknownKind(kind)),
                }
                .map_err(|detail| FrameError::Malformed { kind, detail })
            }
        }
    };
}

messages! {
    /// What a client sends. Any request that has an answer may get [`Event::Refused`] instead.
    ///
    /// Kinds from 100 are about a machine, not a session, and go to `ptyhost bridge`.
    Request {
        /// Answered by [`Event::Status`].
        1 => Status(()),
        /// Answered by [`Event::Status`], a repaint, then live output until [`Event::Exit`].
        2 => View(ViewOptions),
        /// Answered by [`Event::Reading`], exact output, then [`Event::Done`] or [`Event::Exit`].
        3 => Read(ReadOptions),
        /// Answered by [`Event::Summary`] now and at each change, with this many preview lines.
        4 => Watch(u16),
        /// Answered by [`Event::Ack`] as it is written.
        5 => Input(Input),
        /// The viewer's terminal has this size now.
        6 => Resize(Size),
        /// What the viewer's terminal said of itself.
        7 => Theme(Theme),
        /// Asks for a fresh repaint.
        8 => Repaint(()),
        /// The viewer has shown, or the reader has got, everything before this offset.
        9 => Shown(Offset),
        /// Answered by [`Event::Text`] chunks, then [`Event::Screen`].
        10 => Screen(ScreenOptions),
        /// Waits until no other sender is in the middle of its input, then answers with
        /// [`Event::InputState`]. Other input waits until [`Request::EndInput`].
        11 => BeginInput(()),
        /// Ends what [`Request::BeginInput`] began; with `true`, also ends the program's input.
        /// Answered by [`Event::Done`] once all of it is written.
        12 => EndInput(bool),
        /// Answered by [`Event::Awaited`] when a condition holds or the program ends.
        13 => Await(Conditions),
        /// Answered by [`Event::Status`] when the processes are gone.
        14 => Stop(StopRequest),
        /// Answered by [`Event::Signalled`].
        15 => Signal(SignalRequest),
        /// Answered by [`Event::Done`] once the change is saved.
        16 => Change(Change),
        /// Answered by [`Event::Script`] at once, and again when the script ends.
        17 => Exec(ExecRequest),
        /// Abandons the running script. Answered by [`Event::Script`] when it has ended, or by
        /// [`Event::Done`] if none runs.
        18 => CancelScript(()),
        /// Answered by one [`Event::Summary`] with this many preview lines.
        19 => Summary(u16),
        /// Has the host stay for this client or, with `None`, ends that. It has no answer.
        20 => Claim(Option<Claim>),
        /// Drops the input that the program has not read; with a key, only if the terminal takes
        /// that key for a signal. Answered by [`Event::Discarded`].
        21 => Discard(Option<u8>),

        /// Answered by [`Event::Found`].
        100 => Find(String),
        /// Answered by [`Event::Opened`]; session requests then go to that session.
        101 => Open(SessionId),
        /// Ends whatever the bridge is doing. Answered by [`Event::Idle`].
        102 => Close(()),
        /// Answered by an [`Event::Summary`] for each session, then [`Event::Done`].
        103 => List(ListOptions),
        /// Answered by [`Event::Started`].
        104 => Start(Box<Spec>),
        /// Answered by [`Event::Done`].
        105 => Remove(SessionId),
        /// Replaces a session's server. Answered by [`Event::Done`].
        106 => Repair(SessionId),
        /// Answered by an [`Event::Logged`] for each entry, then [`Event::Done`] unless following.
        107 => History(HistoryOptions),
        /// Answered like [`Request::List`], then by each change and [`Event::Removed`].
        108 => Fleet(ListOptions),
        /// Stops a session, repairing its host first if need be. Answered by [`Event::Status`].
        109 => Kill((SessionId, StopRequest)),
        /// Like [`Request::Start`], for a creator that attaches next: the program's output is left
        /// unread until a viewer has made a [`Claim`].
        110 => StartViewed(Box<Spec>),
        /// Answered by [`Event::Peril`].
        111 => Peril(SessionId),
    }
}

messages! {
    /// What a server sends. Kinds from 100 come from `ptyhost bridge`.
    Event {
        /// The loop that reads the program's output is turning.
        1 => Heartbeat(Heartbeat),
        /// Part of a repaint.
        2 => Repaint(Repaint),
        /// Output.
        3 => Output(Output),
        /// Output that this client will not get.
        4 => Gap(Gap),
        /// The output that follows is for this size.
        5 => Resized(Size),
        /// Input was written.
        6 => Ack(Ack),
        /// The program has ended, and the output before its end has been sent.
        7 => Exit(Box<Exit>),
        /// The viewer was detached, for this reason.
        8 => Detached(String),
        /// A request failed.
        9 => Refused(Refusal),
        /// A request was carried out.
        10 => Done(()),
        /// The session's status.
        11 => Status(Box<Status>),
        /// The status with the screen's last lines.
        12 => Summary(Box<Summary>),
        /// A read has begun.
        13 => Reading(Extent),
        /// Part of a screen's text.
        14 => Text(Text),
        /// The end of a screen's text.
        15 => Screen(ScreenInfo),
        /// The sender may begin.
        16 => InputState(InputState),
        /// A wait is over.
        17 => Awaited(Awaited),
        /// These processes got the signal.
        18 => Signalled(Vec<Pid>),
        /// A script began or ended.
        19 => Script(Script),
        /// Whether input was dropped. If so, none that was sent before the request gets an `Ack`.
        /// It comes unasked, and the connection then closes, if another client had it dropped.
        20 => Discarded(bool),

        /// The session that a name or id means.
        100 => Found(SessionId),
        /// The session's server has said hello.
        101 => Opened(()),
        /// The opened session's connection has closed.
        102 => Closed(()),
        /// The link works; sent while there is nothing else to send.
        103 => Relay(()),
        /// A session was started, or found running.
        104 => Started(Started),
        /// An entry of the event log.
        105 => Logged(Logged),
        /// A session's record was deleted.
        106 => Removed(SessionId),
        /// The bridge has ended what it was doing, and sent all of it.
        107 => Idle(()),
        /// What the machine's set-up will end a session for, if anything.
        108 => Peril(Option<Peril>),
    }
}
