//! JSON lines on stdio. rmcp's own transport passes over a line that is not JSON in silence,
//! which leaves its sender waiting; this one says what is wrong with it.

use std::io;

use bytes::Bytes;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::output::print::json_line;
use crate::output::stdout::{DirectStdout, StdoutWriter};
use crate::stdin::{bounded_line, read_on_thread};

/// The most bytes of one message from the client.
const MAX_MESSAGE: u64 = 16 << 20;

pub struct Stdio {
    received: mpsc::Receiver<ClientJsonRpcMessage>,
    replies: mpsc::Sender<Bytes>,
    direct: DirectStdout,
}

impl Stdio {
    pub fn open(stdout: &StdoutWriter) -> Stdio {
        let refusals = stdout.direct.clone();
        let received = read_on_thread(move |stdin| {
            loop {
                match parse(bounded_line(stdin, MAX_MESSAGE)?) {
                    Ok(Some(message)) => return Some(message),
                    Ok(None) => {}
                    Err((error, id)) => {
                        let line = json_line(&ServerJsonRpcMessage::error(error, id));
                        refusals.write(&line).ok()?;
                    }
                }
            }
        });
        Stdio { received, replies: stdout.pieces.clone(), direct: stdout.direct.clone() }
    }
}

/// Parses one line. `Ok(None)` is a line that needs no answer. An error comes with the id of the
/// request that it answers, if that is known.
fn parse(
    line: Result<Vec<u8>, String>,
) -> Result<Option<ClientJsonRpcMessage>, (ErrorData, Option<RequestId>)> {
    let malformed =
        |cause| (ErrorData::parse_error(format!("malformed JSON: {cause}"), None), None);
    let line = line.map_err(malformed)?;
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    if let Ok(message) = serde_json::from_slice(&line) {
        return Ok(Some(message));
    }
    let value: Value =
        serde_json::from_slice(&line).map_err(|error| malformed(error.to_string()))?;
    // Answering a notification or an error is forbidden, and could go back and forth for ever.
    let is_notification = value.get("method").is_some() && value.get("id").is_none();
    if is_notification || value.get("error").is_some() {
        return Ok(None);
    }
    let error = ErrorData::invalid_request("this is not a JSON-RPC 2.0 request", None);
    Err((error, serde_json::from_value(value["id"].clone()).ok()))
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let replies = self.replies.clone();
        let line = json_line(&message);
        let is_written = self.direct.try_write(&line);
        async move {
            if is_written {
                return Ok(());
            }
            replies.send(line.into()).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.received.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
