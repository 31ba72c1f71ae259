//! What is said to a persistent shell, in its own language.

mod inert;
pub mod listing;
mod restore;

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ptyhost_protocol::{SessionId, Spec};
use ptyhost_system::os::DESCRIPTOR_FOLDER;

const BASH: &[&str] =
    &["bash", "--norc", "--noprofile", "--noediting", "+H", "+o", "history", "-i"];
const SH: &[&str] = &["sh", "-i"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Bash,
    Sh,
}

/// A script, and what goes before it.
pub struct Run<'a> {
    pub script: &'a str,
    /// Its directory and variables are applied first.
    pub setup: Option<&'a Spec>,
    /// What `$?` is to be.
    pub last_code: i32,
    pub has_terminal: bool,
    pub session: &'a SessionId,
    /// Two ways to the file that the shell saves its state in.
    pub snapshot_paths: Option<[PathBuf; 2]>,
    /// There is no snapshot yet to go back to.
    pub saves_first: bool,
}

impl Dialect {
    pub fn of(command: &[String]) -> Dialect {
        if command[0] == BASH[0] { Dialect::Bash } else { Dialect::Sh }
    }

    /// The shell's program and arguments. With a terminal it has job control, which keeps its
    /// background jobs from the hang-up when it ends.
    pub fn command(self, has_terminal: bool) -> Vec<&'static str> {
        let job_control = if has_terminal { "-m" } else { "+m" };
        match self {
            Dialect::Bash => [BASH, &[job_control]].concat(),
            Dialect::Sh => [SH, &[job_control]].concat(),
        }
    }

    /// The functions and traps that the other lines rely on.
    pub fn prelude(self) -> String {
        let text = match self {
            Dialect::Bash => include_str!("prelude.bash"),
            Dialect::Sh => include_str!("prelude.sh"),
        };
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        lines.flat_map(|line| [line, "\n"]).collect()
    }

    /// What runs a builtin, whatever a script has aliased or defined.
    fn builtin(self) -> &'static str {
        match self {
            Dialect::Bash => r"\builtin ",
            Dialect::Sh => r"\command ",
        }
    }

    /// The same for a special builtin, which no function of `sh` can hide.
    fn special(self) -> &'static str {
        match self {
            Dialect::Bash => r"\builtin ",
            Dialect::Sh => r"\",
        }
    }

    /// What ends a command in a script's file. bash numbers a script's lines from the line of its
    /// `eval`, so there the file is one line.
    fn separator(self) -> &'static str {
        match self {
            Dialect::Bash => "; ",
            Dialect::Sh => "\n",
        }
    }

    /// The text as one word, which for bash is on one line.
    fn quote(self, text: &[u8]) -> Vec<u8> {
        let mut word = Vec::with_capacity(text.len() + 3);
        word.extend(if self == Dialect::Bash { &b"$'"[..] } else { b"'" });
        for &byte in text {
            match (self, byte) {
                (Dialect::Bash, b'\n') => word.extend(br"\n"),
                (Dialect::Bash, b'\\' | b'\'') => word.extend([b'\\', byte]),
                (Dialect::Sh, b'\'') => word.extend(br"'\''"),
                _ => word.push(byte),
            }
        }
        word.push(b'\'');
        word
    }

    /// The file that runs a script. Reading from that file moves its shared offset, which
    /// tells the host that the script has begun.
    pub fn source(self, run: &Run<'_>) -> Vec<u8> {
        let separator = self.separator();
        let mut file = format!("__ptyhost_id={}", run.session).into_bytes();
        for (variable, path) in ["file", "spare"].iter().zip(run.snapshot_paths.iter().flatten()) {
            file.extend(format!(" __ptyhost_{variable}={}", path.display()).bytes());
        }
        if run.saves_first {
            file.extend(br"; __ptyhost_n= \__ptyhost_save >/dev/null 2>&1");
        }
        let read = match self {
            Dialect::Bash => r"\builtin read -n 1",
            Dialect::Sh => r"\command read",
        };
        file.extend(
            format!("{separator}{read} __ptyhost_x <&8 || __ptyhost_x={separator}").bytes(),
        );
        if let Some(setup) = run.setup {
            self.write_setup(setup, &mut file);
        }
        self.write_evaluation(run, &mut file);
        file
    }

    /// A step that fails ends the file, with its message and its code.
    fn write_setup(self, setup: &Spec, file: &mut Vec<u8>) {
        let mut step = |command: &str, word: &[u8]| {
            file.extend(format!("{}{command} ", self.builtin()).bytes());
            file.extend(self.quote(word));
            file.extend(format!(" 2>&7 || {}return{}", self.special(), self.separator()).bytes());
        };
        if let Some(cwd) = &setup.cwd {
            step("cd --", cwd.as_bytes());
        }
        for (key, value) in &setup.env {
            match value {
                Some(value) => step("export", &[key.as_bytes(), b"=", value.as_bytes()].concat()),
                None => step("unset -v", key.as_bytes()),
            }
        }
    }

    /// The inner braces make the script one command, so that an unset variable or a syntax error
    /// stops all of it. Its code is put aside, or `set -e` and an ERR trap would take it for a
    /// failure of `eval`. That is on a line of its own, which no error quotes. The outer braces mute
    /// a trap on DEBUG until the script begins.
    fn write_evaluation(self, run: &Run<'_>, file: &mut Vec<u8>) {
        let special = self.special();
        let is_blank =
            run.script.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#'));
        let script = if is_blank { ":" } else { run.script };
        let text = format!(
            "{{ {script}\n\n}} \\\n; {{ __ptyhost_e=$?; {special}set +ex; }} >/dev/null 2>&1"
        );
        let debug_trap = match self {
            Dialect::Bash => r#"\builtin eval "${__ptyhost_debug-}"; "#,
            Dialect::Sh => "",
        };
        let status = match run.last_code {
            0 => String::new(),
            code => format!(r"\__ptyhost_return {code} && __ptyhost_x=; "),
        };
        let stdin = if run.has_terminal { "<&7" } else { "</dev/null" };
        file.extend(format!("{{ {debug_trap}{status}{special}eval ").bytes());
        file.extend(self.quote(text.as_bytes()));
        file.extend(format!(" {stdin} >&7 2>&7 7>&- 8<&- 9>&-; }} >/dev/null 2>&1\n").bytes());
    }

    /// Runs the file, unless it has been begun. Whatever abandons the script abandons the rest of
    /// this line too, and leaves 130. bash reads its stdin a byte at a time, so lines are short.
    pub fn run_line(self, number: u64) -> String {
        // The redirections are those that each shell still has when it runs an EXIT trap.
        let run = match self {
            Dialect::Bash => format!(r"{{ \builtin . {DESCRIPTOR_FOLDER}/8;}} >&7 2>&7"),
            // Without `command`, an error in dash drops the lines that it has read ahead.
            Dialect::Sh => format!(r"\exec >&7;\command . {DESCRIPTOR_FOLDER}/8"),
        };
        format!("\\__ptyhost_begin {number}&&{{ {run};__ptyhost_c=${{__ptyhost_e:-$?}};}}\n")
    }

    /// Saves the state, and reports the code and the directory. Only a cancellation has a `tag`.
    /// Given the `script`, the shell does not save a state that this cannot have changed.
    pub fn report_line(self, number: u64, tag: u64, script: Option<&str>) -> String {
        let commands = script.and_then(inert::commands).map_or("-".to_owned(), |all| all.join(" "));
        match self {
            Dialect::Bash => format!("\\__ptyhost_end {number} {tag} {commands}\n"),
            Dialect::Sh => format!("\\__ptyhost_end {number} {tag} >/dev/null\n"),
        }
    }
}
