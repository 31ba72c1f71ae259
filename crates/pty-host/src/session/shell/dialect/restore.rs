//! Giving a new shell the state that its predecessor saved.

use super::Dialect;
use super::listing::statements;
use crate::session::shell::snapshot::{Snapshot, Variable};

/// Variables that a shell keeps up itself. So are those of bash's that begin with its name.
const AUTOMATIC: &[&str] = &[
    "_",
    "DIRSTACK",
    "EPOCHREALTIME",
    "EPOCHSECONDS",
    "EUID",
    "FUNCNAME",
    "GROUPS",
    "HISTCMD",
    "LINENO",
    "OPTIND",
    "PIPESTATUS",
    "PPID",
    "PWD",
    "RANDOM",
    "SECONDS",
    "SHELLOPTS",
    "SRANDOM",
    "UID",
];
/// The options of `set` that outlast a script, and that a script may well choose.
const LASTING_OPTIONS: &[&str] =
    &["allexport", "errtrace", "functrace", "noclobber", "noglob", "physical", "posix"];

fn is_restored(variable: &Variable<'_>) -> bool {
    let name = variable.name.as_str();
    let is_bashs = name.starts_with("BASH") && (!variable.is_exported || name == "BASHOPTS");
    !(AUTOMATIC.contains(&name) || is_bashs || name.starts_with("__ptyhost_"))
}

impl Dialect {
    /// A command to put before a script's file. The file then names where the state is saved, so a
    /// shell that was interrupted here saves nothing, and one that got through is not restored twice.
    pub fn restoration(self, snapshot: &Snapshot) -> Vec<u8> {
        let mut text = Vec::new();
        let mut shell_options = String::new();
        let mut set_options = String::new();
        if self == Dialect::Bash {
            // Bodies are listed with their aliases expanded, and may need extglob to be parsed.
            text.extend(b"shopt -u ${BASHOPTS//:/ }; shopt -s extglob\n");
        }
        for variable in snapshot.variables() {
            let value = || String::from_utf8_lossy(variable.value.as_deref().unwrap_or_default());
            match variable.name.as_str() {
                "BASHOPTS" => shell_options = value().replace(':', " "),
                "SHELLOPTS" => set_options = value().into_owned(),
                _ if is_restored(&variable) => text.extend(variable.statement),
                _ => {}
            }
        }
        text.extend(&snapshot.functions);
        for mut alias in statements(&snapshot.aliases) {
            text.extend(format!("{}alias ", self.builtin()).bytes());
            text.extend(self.quote(&alias.words.pop().unwrap_or_default()));
            text.push(b'\n');
        }
        if self == Dialect::Bash {
            text.extend(
                format!(r"\builtin shopt -u extglob; \builtin shopt -s {shell_options}").bytes(),
            );
            for option in set_options.split(':').filter(|option| LASTING_OPTIONS.contains(option)) {
                text.extend(format!(r"; \builtin set -o {option}").bytes());
            }
        }
        let eval = format!("case ${{__ptyhost_id-}} in '') {}eval ", self.builtin());
        [
            eval.as_bytes(),
            &self.quote(&text),
            b" >/dev/null 2>&1;; esac",
            self.separator().as_bytes(),
        ]
        .concat()
    }
}
