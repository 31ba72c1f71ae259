//! The marks of a shell that ptyhost has started with integration (OSC 7770).

/// The number of the operating system command.
pub(super) const NUMBER: u16 = 7770;

/// What such a shell says. Anything may print one, so it counts only with the session's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShellMark {
    /// The key that it carries.
    pub key: String,
    /// What it says.
    pub step: ShellStep,
}

/// Where a shell is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShellStep {
    /// `P`: at its prompt.
    Prompt,
    /// `M`: at a prompt for more of a command.
    Continuation,
    /// `C`: about to run a command.
    Started {
        /// Counts the shell's commands.
        number: u64,
        /// The command line.
        text: String,
        /// If not, `text` may be an earlier command's.
        is_sure: bool,
    },
    /// `D`: back from a command.
    Ended {
        /// The number of its latest command.
        number: u64,
        /// That command's exit code.
        code: Option<i32>,
    },
}

impl ShellMark {
    pub(super) fn parse(body: &[u8]) -> Option<ShellMark> {
        let body = String::from_utf8_lossy(body);
        let fields: Vec<&str> = body.splitn(5, ';').collect();
        let step = match *fields.get(1..)? {
            ["P"] => ShellStep::Prompt,
            ["M"] => ShellStep::Continuation,
            ["C", number, sure, text] => {
                let parts: Vec<_> =
                    text.split(r"\\").map(|part| part.replace(r"\n", "\n")).collect();
                let text = parts.join(r"\");
                ShellStep::Started { number: number.parse().ok()?, text, is_sure: sure == "1" }
            }
            ["D", number, code] => {
                ShellStep::Ended { number: number.parse().ok()?, code: code.parse().ok() }
            }
            _ => return None,
        };
        Some(ShellMark { key: fields[0].to_owned(), step })
    }
}
