//! One connection as the server sees it, with no I/O. Bytes come in; input goes to a queue for the
//! keyboard, and other requests come out, if this connection may make them.

use std::collections::VecDeque;

use bytes::{Buf, BytesMut};
use ptyhost_protocol::*;

/// How much input is queued for a client before its connection is no longer read.
const MAX_QUEUED_INPUT: usize = 4 * INPUT_WINDOW;
/// What a queued item counts for besides its bytes, so that empty ones are bounded too.
const ITEM_COST: usize = 16;
/// How much may wait to be sent before the client's requests wait too.
const MAX_UNSENT: usize = 4 * CHUNK;

/// A connection's protocol state.
#[derive(Debug, Default)]
pub struct Peer {
    responder: Responder,
    role: Role,
    typing: VecDeque<Typing>,
    queued: usize,
    ack: Ack,
    /// An acknowledgement waits to go along with the next frame.
    is_ack_owed: bool,
    closing: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Role {
    #[default]
    Caller,
    Viewer {
        read_only: bool,
    },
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

impl Peer {
    /// What the client has sent and has not been decoded, for a reader to append to.
    pub fn inbox(&mut self) -> &mut BytesMut {
        self.responder.decoder.buffer()
    }

    /// What is yet to be sent, for a writer to take from.
    pub fn outbox(&mut self) -> &mut BytesMut {
        if self.is_ack_owed && self.unsent() > 0 {
            self.acknowledge();
        }
        &mut self.responder.outbox
    }

    /// How many bytes are yet to be sent.
    pub fn unsent(&self) -> usize {
        self.responder.outbox.len()
    }

    /// Whether the client has sent a greeting. One of release 0.1.0 sends none.
    pub fn is_greeted(&self) -> bool {
        self.responder.is_greeted()
    }

    /// Queues a message.
    pub fn send(&mut self, event: Event) {
        self.responder.send(event);
    }

    /// Queues a refusal.
    pub fn refuse(&mut self, error: Error) {
        self.responder.refuse(error);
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
        !self.closing && self.queued < MAX_QUEUED_INPUT && self.unsent() < MAX_UNSENT
    }

    /// The next request that is not input, and that this connection may make.
    pub fn next_request(&mut self) -> Option<Request> {
        while self.has_room() {
            let request = match self.responder.next_request() {
                Ok(request) => request?,
                Err(error) => {
                    self.refuse(error.into());
                    self.close();
                    return None;
                }
            };
            if let Err(why) = self.admit(&request) {
                self.refuse(ErrorCode::Refused.because(why));
                continue;
            }
            match request {
                Request::Input(input) => self.queue(Typing::Bytes(input)),
                Request::BeginInput(()) => self.queue(Typing::Begin),
                Request::EndInput(close) => self.queue(Typing::End { close }),
                request => return Some(request),
            }
        }
        None
    }

    /// Whether any request that is still to be read gives up the client's claim.
    pub fn gives_up_claim(&mut self) -> bool {
        let mut rest = std::iter::from_fn(|| self.responder.next_request().ok().flatten());
        rest.any(|request| request == Request::Claim(None))
    }

    /// Checks a request against the connection's role, which a subscription changes.
    fn admit(&mut self, request: &Request) -> Result<(), &'static str> {
        use Request::*;
        match (request, self.role) {
            (View(options), Role::Caller) => {
                self.role = Role::Viewer { read_only: options.read_only }
            }
            (Read(_) | Watch(_), Role::Caller) => self.role = Role::Subscriber,
            (View(_) | Read(_) | Watch(_), _) => {
                return Err("this connection is subscribed already");
            }
            (Repaint(_), Role::Viewer { .. }) => {}
            (Repaint(_), _) => return Err("only a viewer gets repaints"),
            // A viewer may have sent these before it heard that its view was over.
            (Resize(_) | Theme(_) | Shown(_), _) => {}
            (Status(_) | Screen(_) | Summary(_) | Await(_) | Claim(_), _) => {}
            (Layout(_) | Recap(_) | Commands(_), _) => {}
            (_, Role::Viewer { read_only: true }) => return Err("this client is read-only"),
            _ if request.kind() >= FIRST_MACHINE_KIND => {
                return Err("that request is for `ptyhost bridge`, not for a session");
            }
            _ => {}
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
        self.queued += ITEM_COST;
        if let Typing::Bytes(input) = &item {
            self.queued += input.data.len();
        }
        self.typing.push_back(item);
    }

    /// The input to handle next.
    pub fn typing(&self) -> Option<&Typing> {
        self.typing.front()
    }

    /// Whether any bytes wait to be typed, also behind a [`Typing::Begin`].
    pub fn has_queued_input(&self) -> bool {
        self.typing.iter().any(|item| matches!(item, Typing::Bytes(_)))
    }

    /// The first `bytes` of [`Peer::typing`] were written, which the client is told. With none
    /// left, it is finished; this returns whether it is.
    pub fn wrote(&mut self, bytes: usize) -> bool {
        let Some(Typing::Bytes(input)) = self.typing.front_mut() else { return false };
        input.data.advance(bytes);
        input.separate = false;
        self.queued -= bytes;
        self.ack.written += bytes as u64;
        self.is_ack_owed = input.lazy_ack;
        let is_finished = input.data.is_empty();
        if is_finished {
            self.ack.seq = Some(input.seq);
            self.finish_typing();
        }
        if !self.is_ack_owed {
            self.acknowledge();
        }
        is_finished
    }

    /// Goes on from [`Peer::typing`], of which no bytes are left.
    pub fn finish_typing(&mut self) {
        self.queued -= self.typing.pop_front().map_or(0, |_| ITEM_COST);
    }

    /// Tells the client how much has been written.
    pub fn acknowledge(&mut self) {
        self.is_ack_owed = false;
        self.send(Event::Ack(self.ack));
    }

    /// Forgets the input that has not been written.
    pub fn drop_typing(&mut self) {
        self.typing = VecDeque::new();
        self.queued = 0;
    }

    /// Gives back the room that its buffers have grown to.
    pub fn free_buffers(&mut self) {
        for buffer in [&mut self.responder.outbox, self.responder.decoder.buffer()] {
            *buffer = BytesMut::from(&buffer[..]);
        }
    }
}
