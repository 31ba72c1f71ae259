//! One connection as the server sees it, with no I/O: bytes in, checked requests out.

use std::collections::VecDeque;

use bytes::BytesMut;
use ptyhost_protocol::*;

/// How much input is queued for a client before its connection is no longer read.
const MAX_QUEUED_INPUT: usize = 4 * INPUT_WINDOW;
/// What a queued item counts for besides its bytes, so that empty ones are bounded too.
const ITEM_COST: usize = 16;
/// How much may wait to be sent before the client's requests wait too.
const MAX_UNSENT: usize = 4 * CHUNK;

/// A connection's protocol state.
#[derive(Debug)]
pub struct Peer {
    /// What the client has sent.
    pub decoder: Decoder,
    /// What is yet to be sent to it.
    pub outbox: BytesMut,
    role: Role,
    typing: VecDeque<Typing>,
    queued: usize,
    ack: Ack,
    closing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Caller,
    Viewer { read_only: bool },
    Subscriber,
}

/// A client's input, which is handled in order as the program takes it.
#[derive(Debug, PartialEq, Eq)]
pub enum Typing {
    /// [`Request::BeginInput`].
    Begin,
    /// What is left of a [`Request::Input`].
    Bytes(Input),
    /// [`Request::EndInput`].
    End {
        /// Whether the program's input ends too.
        close: bool,
    },
}

impl Default for Peer {
    fn default() -> Peer {
        Peer {
            decoder: Decoder::default(),
            outbox: BytesMut::from(&HELLO[..]),
            role: Role::Caller,
            typing: VecDeque::new(),
            queued: 0,
            ack: Ack::default(),
            closing: false,
        }
    }
}

impl Peer {
    /// Queues a message.
    pub fn send(&mut self, event: Event) {
        if let Err(error) = event.encode(&mut self.outbox) {
            self.refuse(Refusal::failed("send the answer", error));
        }
    }

    /// Queues a refusal.
    pub fn refuse(&mut self, refusal: Refusal) {
        let _ = Event::Refused(refusal).encode(&mut self.outbox);
    }

    /// Has the connection closed once its outbox is sent.
    pub fn close(&mut self) {
        self.closing = true;
        self.drop_typing();
    }

    /// Whether the connection is only waiting to be closed.
    pub fn is_closing(&self) -> bool {
        self.closing
    }

    /// Whether there is room for more from the client. If not, that is its back-pressure.
    pub fn has_room(&self) -> bool {
        !self.closing && self.queued < MAX_QUEUED_INPUT && self.outbox.len() < MAX_UNSENT
    }

    /// The next request that this connection may make. Others are refused here, and input is
    /// queued as well as returned.
    pub fn next_request(&mut self) -> Option<Request> {
        while self.has_room() {
            match self.decoder.decode() {
                Ok(None) => return None,
                Ok(Some(request)) => match self.admit(&request) {
                    Ok(()) => return Some(request),
                    Err(refusal) => self.refuse(refusal),
                },
                Err(FrameError::UnknownKind(kind)) => {
                    self.refuse(ErrorCode::Unsupported.because(format!(
                        "this session's server ({}) does not know request {kind}: \
                     run `ptyhost repair` on the session to upgrade it",
                        crate::VERSION
                    )))
                }
                Err(error) => {
                    self.refuse(ErrorCode::Protocol.because(error.to_string()));
                    self.close();
                }
            }
        }
        None
    }

    fn admit(&mut self, request: &Request) -> Result<(), Refusal> {
        use Request::*;
        let refuse = |message: &str| Err(ErrorCode::Refused.because(message));
        match (request, self.role) {
            (View(options), Role::Caller) => {
                self.role = Role::Viewer { read_only: options.read_only }
            }
            (Read(_) | Watch(_), Role::Caller) => self.role = Role::Subscriber,
            (View(_) | Read(_) | Watch(_), _) => {
                return refuse("this connection is subscribed already");
            }
            (Resize(_) | Theme(_) | Repaint(_) | Shown(_), Role::Viewer { .. }) => {}
            // A viewer may have sent these before it heard that its view was over.
            (Resize(_) | Theme(_) | Shown(_), _) => {}
            (Repaint(_), _) => return refuse("only a viewer gets repaints"),
            (Status(_) | Screen(_) | Summary(_) | Await(_) | Claim(_), _) => {}
            (_, Role::Viewer { read_only: true }) => return refuse("this client is read-only"),
            (Input(input), _) => self.queue(Typing::Bytes(input.clone())),
            (BeginInput(_), _) => self.queue(Typing::Begin),
            (&EndInput(close), _) => self.queue(Typing::End { close }),
            (Stop(_) | Signal(_) | Change(_) | Exec(_) | CancelScript(_) | Discard(_), _) => {}
            _ => return refuse("that request is for `ptyhost bridge`, not for a session"),
        }
        Ok(())
    }

    /// The subscription has ended, and another may begin.
    pub fn unsubscribe(&mut self) {
        if self.role == Role::Subscriber {
            self.role = Role::Caller;
        }
    }

    fn queue(&mut self, item: Typing) {
        self.queued +=
            ITEM_COST + if let Typing::Bytes(input) = &item { input.data.len() } else { 0 };
        self.typing.push_back(item);
    }

    /// The input to handle next.
    pub fn typing(&self) -> Option<&Typing> {
        self.typing.front()
    }

    /// The first `bytes` of that input were written; with no bytes left in it, it is finished.
    /// Returns whether it is.
    pub fn wrote(&mut self, bytes: usize) -> bool {
        if let Some(Typing::Bytes(input)) = self.typing.front_mut() {
            bytes::Buf::advance(&mut input.data, bytes);
            input.separate = false;
            self.queued -= bytes;
            self.ack.written += bytes as u64;
            if !input.data.is_empty() {
                return false;
            }
            self.ack.seq = Some(input.seq);
        }
        self.queued -= self.typing.pop_front().map_or(0, |_| ITEM_COST);
        true
    }

    /// Tells the client how much has been written.
    pub fn acknowledge(&mut self) {
        self.send(Event::Ack(self.ack));
    }

    /// Forgets the input that has not been written.
    pub fn drop_typing(&mut self) {
        (self.typing, self.queued) = (VecDeque::new(), 0);
    }
}
