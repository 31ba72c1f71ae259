//! Every message, its kind and its encoding. A number, once released, is never given another
//! meaning.

use bytes::{Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use super::codec::{Bincode, Codec, Explained, Json, Raw};
use super::frame::put_frame;
use crate::*;

/// Kinds from here on are about a machine, not about one session.
pub const FIRST_MACHINE_KIND: u8 = 100;

/// What each side says of itself, in its first frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Greeting {
    /// Its release. It ignores the fields that later releases added, so a client that sets one
    /// which must not be ignored checks this first.
    pub version: String,
}

impl Greeting {
    /// This build's.
    pub fn own() -> Greeting {
        Greeting { version: VERSION.to_owned() }
    }
}

macro_rules! messages {
    (
        $(#[$doc:meta])*
        $name:ident {
            $($(#[$variant_doc:meta])* $kind:literal => $variant:ident($body:ty) as $codec:ty,)*
        }
        retired: $retired:pat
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
                    $($name::$variant(body) => put_frame::<$codec, _>($kind, body, out),)*
                }
            }

            fn decode(kind: u8, body: Bytes) -> Result<$name, FrameError> {
                match kind {
                    $($kind => <$codec>::take(body).map($name::$variant),)*
                    $retired => return Err(FrameError::RetiredKind(kind)),
                    _ => return Err(FrameError::UnknownKind(kind)),
                }
                .map_err(|source| FrameError::Malformed { kind, source })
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
        1 => Status(()) as Bincode,
        /// Answered by [`Event::Reading`], exact output, then [`Event::Done`] or [`Event::Exit`].
        3 => Read(ReadOptions) as Bincode,
        /// Answered by [`Event::Summary`] now and at each change, with this many preview lines.
        4 => Watch(u16) as Bincode,
        /// Answered by [`Event::Ack`] as it is written.
        5 => Input(Input) as Raw,
        /// The viewer's terminal has this size now.
        6 => Resize(Size) as Bincode,
        /// What the viewer's terminal said of itself.
        7 => Theme(Theme) as Bincode,
        /// Asks for a fresh repaint.
        8 => Repaint(()) as Bincode,
        /// The viewer has shown, or the reader has got, everything before this offset.
        9 => Shown(Offset) as Bincode,
        /// Answered by [`Event::Text`] chunks, then [`Event::Screen`].
        10 => Screen(ScreenOptions) as Bincode,
        /// Waits until no other sender is in the middle of its input, then answers with
        /// [`Event::InputState`]. Other input waits until [`Request::EndInput`].
        11 => BeginInput(()) as Bincode,
        /// Ends what [`Request::BeginInput`] began; with `true`, also ends the program's input.
        /// Answered by [`Event::Done`] once all of it is written.
        12 => EndInput(bool) as Bincode,
        /// Answered by [`Event::Signalled`].
        15 => Signal(SignalRequest) as Bincode,
        /// Abandons the running script. Answered by [`Event::Script`] when it has ended, or by
        /// [`Event::Done`] if none runs.
        18 => CancelScript(()) as Bincode,
        /// Answered by one [`Event::Summary`] with this many preview lines.
        19 => Summary(u16) as Bincode,
        /// Has the host stay for this client or, with `None`, ends that. It has no answer.
        20 => Claim(Option<Claim>) as Bincode,
        /// Drops the input that the program has not read; with a key, only if the terminal takes
        /// that key for a signal. Answered by [`Event::Discarded`].
        21 => Discard(Option<u8>) as Bincode,
        /// Comes first. It has no answer, except from release 0.1.0, which refuses it.
        22 => Greeting(Greeting) as Json,
        /// Answered by [`Event::Status`], a repaint, then live output until [`Event::Exit`].
        23 => View(ViewOptions) as Json,
        /// Answered by [`Event::Awaited`] when a condition holds or the program ends.
        24 => Await(Conditions) as Json,
        /// Answered by [`Event::Status`] when the processes are gone.
        25 => Stop(StopRequest) as Json,
        /// Answered by [`Event::Done`] once the change is saved.
        26 => Change(Change) as Json,
        /// Answered by [`Event::Script`] at once, and again when the script ends or waits for input.
        27 => Exec(ExecRequest) as Json,
        /// Answered by [`Event::Layout`] now, and before any output at another size.
        28 => Layout(()) as Bincode,
        /// Answered by [`Event::Recap`].
        29 => Recap(ReadFrom) as Bincode,
        /// Answered by [`Event::Commands`].
        30 => Commands(()) as Bincode,
        /// Answered by [`Event::Environment`].
        31 => Environment(()) as Bincode,

        /// Answered by [`Event::Found`].
        100 => Find(String) as Bincode,
        /// Answered by [`Event::Opened`]; session requests then go to that session.
        101 => Open(SessionId) as Bincode,
        /// Ends whatever the bridge is doing. Answered by [`Event::Idle`].
        102 => Close(()) as Bincode,
        /// Answered by [`Event::Done`].
        105 => Remove(SessionId) as Bincode,
        /// Replaces a session's server. Answered by [`Event::Done`].
        106 => Repair(SessionId) as Bincode,
        /// Answered by an [`Event::Logged`] for each entry, then [`Event::Done`] unless following.
        107 => History(HistoryOptions) as Bincode,
        /// Answered by [`Event::Peril`].
        111 => Peril(SessionId) as Bincode,
        /// Answered by an [`Event::Summary`] for each session, then [`Event::Done`].
        112 => List(ListOptions) as Json,
        /// Answered by [`Event::Started`].
        113 => Start(Box<StartRequest>) as Json,
        /// Answered like [`Request::List`], then by each change and [`Event::Removed`].
        114 => Fleet(ListOptions) as Json,
        /// Stops a session, repairing its host first if need be. Answered by [`Event::Status`].
        115 => Kill(KillRequest) as Json,
    }
    retired: 2 | 13 | 14 | 16 | 17 | 103 | 104 | 108 | 109 | 110
}

messages! {
    /// What a server sends. Kinds from 100 come from `ptyhost bridge`.
    Event {
        /// The loop that reads the program's output is turning.
        1 => Heartbeat(Heartbeat) as Bincode,
        /// Part of a repaint.
        2 => Repaint(Repaint) as Raw,
        /// Output.
        3 => Output(Output) as Raw,
        /// Output that this client will not get.
        4 => Gap(Gap) as Bincode,
        /// The output that follows is for this size.
        5 => Resized(Size) as Bincode,
        /// Input was written.
        6 => Ack(Ack) as Bincode,
        /// The viewer was detached, for this reason.
        8 => Detached(String) as Bincode,
        /// A request was carried out.
        10 => Done(()) as Bincode,
        /// A read has begun.
        13 => Reading(Extent) as Bincode,
        /// Part of a screen's text.
        14 => Text(Text) as Raw,
        /// The end of a screen's text.
        15 => Screen(ScreenInfo) as Bincode,
        /// The sender may begin.
        16 => InputState(InputState) as Bincode,
        /// These processes got the signal.
        18 => Signalled(Vec<Pid>) as Bincode,
        /// Whether input was dropped. If so, none that was sent before the request gets an `Ack`.
        /// It comes unasked, and the connection then closes, if another client had it dropped.
        20 => Discarded(bool) as Bincode,
        /// Comes first, with the hello.
        21 => Greeting(Greeting) as Json,
        /// The program has ended, and the output before its end has been sent.
        22 => Exit(Box<Exit>) as Json,
        /// A request failed.
        23 => Refused(Error) as Explained,
        /// The session's status.
        24 => Status(Box<Status>) as Json,
        /// The status with the screen's last lines.
        25 => Summary(Box<Summary>) as Json,
        /// A wait is over.
        26 => Awaited(Awaited) as Json,
        /// A script began or ended.
        27 => Script(Box<Script>) as Json,
        /// What plain text needs to know of the output.
        28 => Layout(Layout) as Json,
        /// What has happened since a place in the output.
        29 => Recap(Box<Recap>) as Json,
        /// The commands or scripts that are remembered, oldest first.
        30 => Commands(Vec<CommandRecord>) as Json,
        /// A persistent shell's directory and exported variables.
        31 => Environment(Environment) as Json,

        /// The session that a name or id means.
        100 => Found(SessionId) as Bincode,
        /// The session's server has said hello.
        101 => Opened(()) as Bincode,
        /// The opened session's connection has closed.
        102 => Closed(()) as Bincode,
        /// The link works; sent while there is nothing else to send.
        103 => Relay(()) as Bincode,
        /// A session was started, or found running.
        104 => Started(Started) as Bincode,
        /// An entry of the event log.
        105 => Logged(Box<Entry>) as Json,
        /// A session's record was deleted.
        106 => Removed(SessionId) as Bincode,
        /// The bridge has ended what it was doing, and sent all of it.
        107 => Idle(()) as Bincode,
        /// What the machine's set-up will end a session for, if anything.
        108 => Peril(Option<Peril>) as Bincode,
    }
    retired: 7 | 9 | 11 | 12 | 17 | 19
}

impl Event {
    /// Whether it took the place of a retired kind, so that only a client that has sent a greeting
    /// can read it.
    pub(super) fn needs_greeting(&self) -> bool {
        use Event::*;
        matches!(self, Exit(_) | Refused(_) | Status(_) | Summary(_) | Awaited(_) | Script(_))
    }
}
