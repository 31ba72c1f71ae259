//! The answering end of a connection, which a server, a bridge and a new host all are.

use bytes::BytesMut;

use super::codec::Bincode;
use super::frame::put_frame;
use super::{Decoder, Event, FrameError, Greeting, HELLO, Message, Request};
use crate::{Error, ErrorCode, VERSION};

/// The kind of a refusal in release 0.1.0, and that release's number for [`ErrorCode::Protocol`].
const FIRST_REFUSAL_KIND: u8 = 9;
const FIRST_PROTOCOL_CODE: u32 = 14;

/// Bytes in, requests out; events in, bytes out. It sees to the greetings, and refuses the
/// requests that this build does not know.
#[derive(Debug)]
pub struct Responder {
    /// What the client has sent.
    pub decoder: Decoder,
    /// What is yet to be sent to the client.
    pub outbox: BytesMut,
    is_greeted: bool,
}

impl Default for Responder {
    fn default() -> Responder {
        let mut outbox = BytesMut::from(&HELLO[..]);
        Event::Greeting(Greeting::own()).encode(&mut outbox).expect("a greeting fits in a frame");
        Responder { decoder: Decoder::default(), outbox, is_greeted: false }
    }
}

impl Responder {
    /// A responder that takes the client's greeting as read, in order to refuse it at once.
    pub fn already_greeted() -> Responder {
        Responder { is_greeted: true, ..Responder::default() }
    }

    /// Whether the client has sent a greeting. One of release 0.1.0 sends none.
    pub fn is_greeted(&self) -> bool {
        self.is_greeted
    }

    /// The next request, if all of it has come. An error ends the stream.
    pub fn next_request(&mut self) -> Result<Option<Request>, FrameError> {
        loop {
            match self.decoder.decode() {
                Ok(Some(Request::Greeting(_))) => self.is_greeted = true,
                Err(FrameError::RetiredKind(_)) => self.ask_to_upgrade(None),
                Err(FrameError::UnknownKind(kind)) => {
                    self.refuse(Error::unsupported(format!("request {kind}")));
                }
                request => return request,
            }
        }
    }

    /// Queues an event.
    pub fn send(&mut self, event: Event) {
        if !self.is_greeted && event.needs_greeting() {
            let refused = if let Event::Refused(error) = &event { Some(error) } else { None };
            return self.ask_to_upgrade(refused);
        }
        if let Err(error) = event.encode(&mut self.outbox) {
            let error = Error::failed("send the answer", error);
            let _ = Event::Refused(error).encode(&mut self.outbox);
        }
    }

    /// Queues a refusal.
    pub fn refuse(&mut self, error: Error) {
        self.send(Event::Refused(error));
    }

    /// A client of 0.1.0 skips the kinds that it does not know, and would wait for ever. So it
    /// gets the one frame that it takes for a refusal.
    fn ask_to_upgrade(&mut self, refused: Option<&Error>) {
        let cure = format!(
            "this client speaks the protocol of ptyhost 0.1.0 to ptyhost {VERSION}: \
             upgrade the client"
        );
        if self.is_greeted {
            return self.refuse(ErrorCode::Protocol.because(cure));
        }
        let message = refused.map_or_else(|| cure.clone(), |error| format!("{error}; {cure}"));
        let body = (FIRST_PROTOCOL_CODE, message);
        let _ = put_frame::<Bincode, _>(FIRST_REFUSAL_KIND, &body, &mut self.outbox);
    }
}
