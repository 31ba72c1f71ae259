//! The tools that type into a session and wait for it.

use std::num::NonZeroU16;

use ptyhost_client::{Conditions, Error, Pattern, Result, Session, Typed, WaitReason, Waited};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::reply::{Reply, brief_command, brief_exit, without_blanks};
use super::tool::{Tool, ToolContext};
use super::values::{DurationArg, OutputLimit, PlaceArg, Texts, check_argument};
use crate::output::print;

/// Declares a tool's arguments, followed by the conditions of a wait. serde cannot refuse unknown
/// fields beside flattened ones.
macro_rules! with_conditions {
    ($(#[$doc:meta])* pub struct $name:ident { $($field:tt)* }) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($field)*
            /// Regexes, of which a line of the plain output matches one. The unfinished line counts, and so does the echo of what was sent: anchor them with ^ and $.
            #[serde(default, rename = "for")]
            patterns: Texts,
            /// A regex that a line of the screen matches.
            screen: Option<String>,
            /// The program has read all of its input and waits for more, as at a prompt.
            #[serde(default)]
            input: bool,
            /// A shell is back at its prompt with no job running, or the program says that it is idle.
            #[serde(default)]
            idle: bool,
            /// There has been no output or input for this long, such as "2s".
            quiet: Option<DurationArg>,
            /// This port accepts connections on loopback.
            port: Option<NonZeroU16>,
            /// Where `for` and the text begin: a reply's `next`, or "now". Default: at the latest input.
            from: Option<PlaceArg>,
            /// Longer text is cut in the middle. Default: 16384 bytes.
            max_output: Option<OutputLimit>,
            /// Such as "500ms" or "2m". Default: 30s.
            timeout: Option<DurationArg>,
        }

        impl $name {
            fn wait(&self) -> Result<ptyhost_client::Wait> {
                let quiet = self.quiet.map(|time| time.0.into());
                let port = self.port.map(Into::into);
                Ok(ptyhost_client::Wait {
                    patterns: self.patterns.0.iter().map(|text| Pattern::new(text)).collect::<Result<_>>()?,
                    screen: self.screen.as_deref().map(Pattern::new).transpose()?,
                    from: self.from.map(|place| place.0),
                    conditions: Conditions { idle: self.idle, input: self.input, quiet, port, ..Conditions::default() },
                    timeout: DurationArg::or_default(self.timeout),
                    max_text: Some(OutputLimit::or_default(self.max_output)),
                })
            }
        }
    };
}

with_conditions! {
    /// Type into a terminal, or answer a script that is waiting: the text, then the keys, then Enter.
    /// With `wait` it returns the new output as `text`, once the command has finished (`reason` is
    /// command, and `command.code` its code), the program wants more (input), its menu or prompt has
    /// settled, or it has ended (exit). With a condition it waits for that instead.
    pub struct Send {
        /// The session's name or id.
        session: String,
        /// Typed as it is.
        #[serde(default)]
        text: String,
        /// Send the text as a paste, so that its lines are not submitted one by one.
        #[serde(default)]
        paste: bool,
        /// Keys such as "C-c", "Up", "Tab", "Escape", "M-x" or "F5".
        #[serde(default)]
        keys: Vec<String>,
        /// Press Enter last.
        #[serde(default)]
        enter: bool,
        /// End the program's input.
        #[serde(default)]
        eof: bool,
        /// Wait for the response, and give it. Otherwise the reply is only the `offset` before the input.
        #[serde(default)]
        wait: bool,
    }
}

impl Tool for Send {
    const NAME: &str = "send";

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let then = self.wait()?;
        let Send { session, text, paste, keys, enter, eof, wait, .. } = self;
        if text.is_empty() && keys.is_empty() && !enter && !eof {
            return Err(Error::usage("give text, keys, enter or eof"));
        }
        let keys =
            keys.iter().map(|key| check_argument("keys", key.parse())).collect::<Result<_>>()?;
        let typed = Typed { text: text.into(), paste, keys, enter, eof, timeout: then.timeout };
        let session = context.find(&session).await?;
        if !wait && !then.has_conditions() {
            return Ok(Reply::new(&json!({ "offset": session.send(typed).await? })));
        }
        let response = session.send_and_wait(typed, then).await?;
        context.given.note_text(session.id(), response.offset, response.waited.next);
        Ok(reply(&response.waited))
    }
}

with_conditions! {
    /// Wait until the first of some conditions holds; with none, until the program ends. It gives the
    /// new output as `text`, and `reason`: match, screen, input, idle, quiet, port, exit or timeout.
    /// Nothing is missed between a send and this. A timeout never stops the job.
    pub struct Wait {
        /// The session's name or id.
        session: Option<String>,
        /// Several sessions. The first whose wait ends is given as `session`.
        #[serde(default)]
        sessions: Texts,
    }
}

impl Tool for Wait {
    const NAME: &str = "wait";
    const READ_ONLY: bool = true;

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let wait = self.wait()?;
        let names: Vec<String> = self.session.into_iter().chain(self.sessions.0).collect();
        if names.is_empty() {
            return Err(Error::usage("give `session` or `sessions`"));
        }
        let mut sessions = Vec::new();
        for name in &names {
            sessions.push(context.find(name).await?);
        }
        let waited = Session::wait_any(&sessions, wait).await?;
        let first = sessions.iter().position(|session| *session.id() == waited.session);
        Ok(match first.filter(|_| names.len() > 1) {
            Some(index) => reply(&waited).with("session", &names[index]),
            None => reply(&waited),
        })
    }
}

fn reply(waited: &Waited) -> Reply {
    let fields = json!({
        "reason": waited.reason,
        "match": waited.matched,
        "index": waited.index,
        "pattern": waited.pattern,
        "text": waited.text,
        "full_screen": waited.full_screen,
        "command": waited.command.as_ref().map(brief_command),
        "exit": waited.exit.as_deref().map(brief_exit),
        "next": waited.next,
        "quiet_ms": waited.quiet_ms,
        "last_line": waited.last_line,
        "gap": waited.gap,
    });
    let has_timed_out = waited.reason == WaitReason::Timeout;
    Reply::new(&without_blanks(fields))
        .note(waited.gap.map(print::describe_gap))
        .note(has_timed_out.then_some("the job goes on; wait from `next` gives what follows"))
}
