//! Telling that a script only runs programs, and so leaves the shell's state as it is. Saving a large
//! state, such as nvm's functions, takes longer than most commands do.

/// The most commands that the shell is asked about, and the longest name of one.
const MAX_COMMANDS: usize = 8;
const MAX_NAME: usize = 48;

/// bash's keywords, and those of its builtins that can change its state or run something that does.
const STATEFUL: &str = ". alias bind builtin case cd command compgen complete compopt coproc declare \
    dirs do done elif else enable esac eval exec exit export fc fi for function getopts if jobs let \
    local logout mapfile popd printf pushd read readarray readonly select set shopt source test then \
    time trap typeset umask unalias unset until wait while";

/// The names of the script's commands, if none can change the shell unless it is a function or an
/// alias. Quotes are not followed: a separator inside them only adds a name that is none.
pub fn commands(script: &str) -> Option<Vec<&str>> {
    // An expansion or a redirection can assign, as `${x=1}`, `$((x++))` and `{fd}>file` do.
    if script.contains(['{', '(']) || script.contains("$[") {
        return None;
    }
    let mut names = Vec::new();
    for command in script.split([';', '&', '|', '\n']) {
        let Some(name) = command.split([' ', '\t']).find(|word| !word.is_empty()) else { continue };
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_./:+-".contains(&byte));
        let is_stateful = STATEFUL.split(' ').any(|word| word == name);
        if !is_plain || is_stateful || name.len() > MAX_NAME || names.len() == MAX_COMMANDS {
            return None;
        }
        names.push(name);
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_commands_are_taken_for_harmless() {
        assert_eq!(commands("cargo test 2>&1 | tail -5\n").unwrap(), ["cargo", "1", "tail"]);
        assert_eq!(commands("git commit -m 'a b' && echo $x").unwrap(), ["git", "echo"]);
        for script in [
            "x=1",
            "ls; cd /",
            "c'd' /",
            "c\\\nd /",
            ">f cd /",
            "&>f cd /",
            "! cd /",
            "time cd /",
            "$cmd",
            "c? /",
            "echo ${x=1}",
            "echo $((x++))",
            "echo $[x++]",
            "f() { :; }",
            "ls {fd}>f",
            "for x in a; do ls; done",
            "printf -v x 1",
            "ls | read x",
            "[ -v 'a[x++]' ]",
            ". env",
        ] {
            assert_eq!(commands(script), None, "{script}");
        }
    }
}
