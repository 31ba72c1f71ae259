//! What is said to a persistent shell, in its own language.

use std::os::fd::RawFd;

use ptyhost_system::os::DESCRIPTOR_FOLDER;

pub const BASH: &[&str] =
    &["bash", "--norc", "--noprofile", "--noediting", "+H", "+m", "+o", "history", "-i"];
pub const SH: &[&str] = &["sh", "+m", "-i"];
/// The shell's numbers for the output, the script and the reports. dash allows one digit.
pub const DESCRIPTORS: [RawFd; 3] = [7, 8, 9];
/// SIGINT alone would be dropped if the command that the shell waits for exits by itself. A trap
/// runs after that command, whatever its end. Nothing else minds SIGURG.
///
/// Outside a sourced file, bash is left alone: interrupted by a trap while it reads its stdin, it
/// goes on past the end of its buffer.
pub const PRELUDE: &[u8] = b"trap 'case ${BASH_VERSION+b}${BASH_SOURCE+s} in b) ;; \
    *) trap - INT; kill -INT $$;; esac' URG; unset HISTFILE TMOUT PROMPT_COMMAND; __ptyhost_n=0\n";

#[derive(Clone, Copy)]
pub enum Dialect {
    Bash,
    Sh,
}

impl Dialect {
    pub fn of(command: &[String]) -> Dialect {
        if command[0] == BASH[0] { Dialect::Bash } else { Dialect::Sh }
    }

    /// The file that runs a script. The braces make it one command, so that an unset variable or
    /// a syntax error stops all of it. Its code is put aside, or `set -e` and an ERR trap would
    /// take it for a failure of `eval`. That is on a line of its own, which no error quotes.
    pub fn source(self, script: &str) -> String {
        let text = format!("{{ :; {script}\n\n}} \\\n; {{ __ptyhost_e=$?; set +ex; }} 2>/dev/null");
        let quoted = match self {
            // On one line, because bash numbers the script's lines from the last line of `eval`.
            Dialect::Bash => {
                format!(
                    "$'{}'",
                    text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n")
                )
            }
            Dialect::Sh => format!("'{}'", text.replace('\'', r"'\''")),
        };
        format!("eval {quoted} </dev/null >&7 2>&7 7>&- 8<&- 9>&-\n")
    }

    /// Runs the file, unless it has been begun. Whatever abandons the script abandons the rest of
    /// this line too, and leaves 130.
    pub fn run_line(self, number: u64) -> String {
        // The redirections are those that each shell still has when it runs an EXIT trap.
        let run = match self {
            Dialect::Bash => format!("{{ . {DESCRIPTOR_FOLDER}/8; }} >&7 2>&7"),
            // Without `command`, an error in dash drops the lines that it has read ahead.
            Dialect::Sh => format!("exec >&7; command . {DESCRIPTOR_FOLDER}/8"),
        };
        format!(
            "case ${{__ptyhost_n-}} in {number}) ;; \
             *) __ptyhost_c=130 __ptyhost_e= __ptyhost_n={number}; {run}; \
             __ptyhost_c=${{__ptyhost_e:-$?}};; esac\n"
        )
    }

    /// Reports the code and the directory; 130 for a script that was abandoned before it began.
    /// The options that head a script are for it alone. Only a cancellation has a `tag`.
    pub fn report_line(self, number: u64, tag: u64) -> String {
        let reset = match self {
            // A signal that comes just as `wait` ends is kept for the next one, and would cut that
            // short. This one takes it, and has no child to wait for.
            Dialect::Bash if tag != 0 => "set +euvx +o pipefail; wait $$ || :",
            Dialect::Bash => "set +euvx +o pipefail",
            Dialect::Sh => "set +euvx",
        };
        format!(
            "{reset}; case ${{__ptyhost_n-{number}}} in {number}) ;; *) __ptyhost_c=130;; esac; \
             command printf '{number} {tag} %s %s\\0' \
             \"${{__ptyhost_c-130}}\" \"${{PWD-}}\" >&9\n"
        )
    }
}
