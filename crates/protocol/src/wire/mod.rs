//! Messages as bytes.

mod body;
mod codec;
mod frame;
mod message;
pub(crate) mod os_text;
mod responder;

pub use body::{Input, Output, Repaint, Text, chunks};
pub use frame::{CHUNK, Decoder, FrameError, HELLO, MAX_FRAME, Message};
pub use message::{Event, FIRST_MACHINE_KIND, Greeting, Request};
pub use responder::Responder;
