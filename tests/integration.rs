//! Interactive shells that mark their prompts and commands, and start as they would without that.

use std::fs;

use crate::support::*;

const SHELLS: [&str; 3] = ["bash", "zsh", "fish"];
const FISH_CONFIG: &str = ".config/fish/config.fish";
const INTRODUCER: &str = "\x1b]7770;";

/// A file in the home directory, and its text.
type HomeFile<'a> = (&'a str, &'a str);

/// A session named `s`, and how much of its output has been looked at.
struct Shell {
    world: World,
    seen: usize,
}

impl Shell {
    /// `arguments` are those of `new`, between spaces.
    fn launch(arguments: &str, files: &[HomeFile]) -> Shell {
        let world = World::new();
        // With these there, fish does not spend its first start on manual pages.
        world.sh("mkdir -p {.cache,.local/share}/fish/generated_completions").ok();
        for (name, text) in files {
            fs::create_dir_all(world.path(name).parent().unwrap()).unwrap();
            fs::write(world.path(name), text).unwrap();
        }
        world.ok(&["new", "s"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>());
        Shell { world, seen: 0 }
    }

    /// Starts a shell with this as its usual start-up file, and waits for its first prompt.
    fn at_prompt(command: &str, rc: &str) -> Shell {
        let files = [(".bashrc", rc), (".zshrc", rc), (FISH_CONFIG, rc)];
        let mut shell = Shell::launch(&format!("-- {command}"), &files);
        assert_eq!(marks(&shell.until_mark("P")), ["D;0;0", "P"], "{command}: {rc}");
        shell
    }

    fn output(&self) -> String {
        self.world.run(&["logs", "s", "--raw"]).text()
    }

    fn enter(&self, line: &str) {
        self.world.ok(&["send", "s", line, "--enter"]);
    }

    /// The new output, once it holds what `is_whole` looks for.
    #[track_caller]
    fn until(&mut self, what: &str, is_whole: impl Fn(&str) -> bool) -> String {
        let new =
            until(what, || Some(self.output().split_off(self.seen)).filter(|new| is_whole(new)));
        self.seen += new.len();
        new
    }

    #[track_caller]
    fn until_mark(&mut self, mark: &str) -> String {
        self.until(mark, |new| marks(new).contains(&mark))
    }

    /// Types a line, and gives the output as far as the next prompt.
    #[track_caller]
    fn run(&mut self, line: &str) -> String {
        self.enter(line);
        self.until_mark("P")
    }

    /// Checks the marks of a line that is this shell's command number `n`, and gives its output.
    #[track_caller]
    fn check(&mut self, n: u32, line: &str, code: i32) -> String {
        let output = self.run(line);
        assert_eq!(marks(&output), [&format!("C;{n};1;{line}"), &format!("D;{n};{code}"), "P"]);
        output
    }
}

/// The whole marks in some output, without their key.
fn marks(output: &str) -> Vec<&str> {
    let bodies = output.split(INTRODUCER).skip(1).filter_map(|rest| rest.split_once('\x07'));
    bodies.map(|(body, _)| body.split_once(';').unwrap().1).collect()
}

/// What follows the first mark of a kind.
#[track_caller]
fn after<'a>(output: &'a str, kind: &str) -> &'a str {
    output.split_once(&format!(";{kind};")).unwrap().1.split_once('\x07').unwrap().1
}

/// Types `line`, which must end the shell, with and without integration. The two must leave the
/// same in `$T/log`, which is returned with whether there were marks.
#[track_caller]
fn compare(arguments: &str, files: &[HomeFile], line: &str) -> (String, bool) {
    let [integrated, plain] = ["", "--no-integration "].map(|option| {
        let shell = Shell::launch(&format!("{option}{arguments}"), files);
        shell.enter(line);
        shell.world.await_gone("s");
        let log = shell
            .world
            .read("log")
            .replace(shell.world.path("log").parent().unwrap().to_str().unwrap(), "~");
        let lines: Vec<_> = log.lines().filter(|line| !line.starts_with("PTYHOST_")).collect();
        (lines.join("\n"), shell.output().contains(INTRODUCER))
    });
    assert_eq!(integrated.0, plain.0, "{arguments}");
    assert!(!plain.1, "{arguments}");
    integrated
}

/// Checks that a shell with all of `names` reads those in `order`, and ends up as it would have.
#[track_caller]
fn assert_start(arguments: &str, names: &[&str], order: &str, report: &str) {
    let text =
        |name| format!("echo \"read {name}\" >>$T/log; env | sort >>$T/log; ls /dev/fd >>$T/log");
    let texts: Vec<_> = names.iter().map(text).collect();
    let files: Vec<_> = names.iter().copied().zip(texts.iter().map(String::as_str)).collect();
    let (log, is_marked) = compare(arguments, &files, &format!("env | sort >>log; {report}; exit"));
    let read: Vec<_> = log.lines().filter_map(|line| line.strip_prefix("read ")).collect();
    assert_eq!(read.join(" "), order, "{arguments}");
    assert!(is_marked && log.contains("HOME=~"), "{arguments}: {log}");
}

#[test]
fn bash_starts_as_it_would_have() {
    let names = [".bashrc", ".bash_login", ".profile", ".bash_logout", "it's", "env"];
    let report = "{ set -o; shopt; echo $0 $- $PS1 $HISTFILE $HISTSIZE $MAILCHECK; } >>log";
    for (arguments, order) in [
        ("-- bash", ".bashrc"),
        ("-- /bin/bash --noediting --noprofile -i", ".bashrc"),
        ("-- bash -il", ".bash_login .bash_logout"),
        ("-- bash --login --rcfile env", ".bash_login .bash_logout"),
        ("-- bash --noprofile -l", ".bash_logout"),
        ("-- bash --norc", ""),
        ("--env ENV=env --env HISTFILE=elsewhere -- bash --norc", ""),
        ("-- bash --rcfile it's", "it's"),
        ("-- bash --init-file env -i", "env"),
        ("-- bash --rcfile missing", ""),
    ] {
        assert_start(arguments, &names, order, report);
    }
}

#[test]
fn zsh_starts_as_it_would_have() {
    let names = [".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout", "z/.zshenv", "z/.zshrc"];
    for (arguments, order) in [
        ("-- zsh", ".zshenv .zshrc"),
        ("-- zsh -il", ".zshenv .zprofile .zshrc .zlogin .zlogout"),
        ("-- zsh -f", ""),
        ("-- zsh -lf", ""),
        ("--env ZDOTDIR=z -- zsh -i", "z/.zshenv z/.zshrc"),
    ] {
        assert_start(arguments, &names, order, "{ setopt; echo $0 $- $ZDOTDIR; } >>log");
    }
    let files = [(".zshenv", "ZDOTDIR=~/z"), ("z/.zshrc", "typeset -p ZDOTDIR >log")];
    assert_eq!(compare("-- zsh", &files, "exit"), ("typeset ZDOTDIR=~/z".into(), true));
}

#[test]
fn fish_starts_as_it_would_have() {
    let names = [".config/fish/conf.d/a.fish", FISH_CONFIG];
    let all = names.join(" ");
    for (arguments, order) in [
        ("-- fish", all.as_str()),
        ("-- fish -l", &all),
        ("-- fish --no-config", ""),
        ("-- fish -C pwd>>log", &all),
    ] {
        assert_start(arguments, &names, order, "status is-login; echo $status >>log");
    }
}

#[test]
fn other_starts_are_left_alone() {
    let line = "ps -o args= -p $$ >log; env | sort >>log; exit";
    for arguments in [
        "-- sh",
        "-- bash --posix",
        "-- bash -o vi",
        "-- bash script",
        "-- bash -ic bash",
        "--env POSIXLY_CORRECT=1 -- bash",
        "-- zsh -o vi",
        "-- zsh -c zsh",
    ] {
        let files = [("script", "read -r line; eval \"$line\""), (".zshrc", "")];
        let (log, is_marked) = compare(arguments, &files, line);
        assert!(!is_marked && log.contains("HOME=~"), "{arguments}: {log}");
    }
}

#[test]
fn an_rc_file_may_return_early_or_become_another_shell() {
    let line = "echo $0 $early >log; env | sort >>log; ls /dev/fd >>log; exit";
    for (shell, name) in [("bash", ".bashrc"), ("bash -l", ".profile"), ("zsh", ".zshenv")] {
        let arguments = format!("-- {shell}");
        let (log, is_marked) =
            compare(&arguments, &[(name, "typeset early=yes; return; early=no")], line);
        assert!(is_marked && log.contains(" yes\n"), "{shell}: {log}");
        let (log, is_marked) = compare(&arguments, &[(name, "exec dash")], line);
        assert!(!is_marked && log.starts_with("dash\n"), "{shell}: {log}");
    }
}

#[test]
fn bash_keeps_its_history_as_it_would_have() {
    let old: String = (0..700).map(|n| format!("echo {n}\n")).collect();
    let line = "history -w; wc -l .*history >log; tail -n2 .bash_history >>log; exit";
    for (arguments, size) in [("-- bash", "701"), ("-- bash -l", "701"), ("-- bash --norc", "500")]
    {
        let rc = "HISTSIZE=900 HISTFILESIZE=900";
        let files = [(".bash_history", old.as_str()), (".bashrc", rc), (".profile", rc)];
        assert!(compare(arguments, &files, line).0.starts_with(size), "{arguments}");
    }
}

#[test]
fn each_command_line_and_each_prompt_is_marked() {
    for name in SHELLS {
        let mut shell = Shell::at_prompt(name, "");
        let output = shell.check(1, "echo one | tr a-z A-Z", 0);
        assert!(after(&output, "C").contains("ONE\r\n"), "{output:?}");
        shell.check(2, "sh -c 'exit 3'", 3);
        assert_eq!(marks(&shell.run("")), ["D;2;3", "P"]);
        shell.world.ok(&["send", "s", "unfinished"]);
        shell.until("the echo", |new| new.contains("finished"));
        shell.world.ok(&["send", "s", "--key", "C-c"]);
        assert!(matches!(marks(&shell.until_mark("P"))[..], ["D;2;130" | "D;2;3", "P"]), "{name}");
        let output = shell.run(")");
        assert!(matches!(marks(&output)[..], [done, "P"] if done.starts_with("D;2;")), "{name}");
    }
}

#[test]
fn subshells_definitions_and_continuations_are_marked() {
    for name in ["bash", "zsh"] {
        let mut shell = Shell::at_prompt(name, "");
        shell.check(1, "(exit 4)", 4);
        shell.check(2, "f() { :; }", 0);
        shell.check(3, "PS1=first PS2=second", 0);
        shell.enter("echo 'a");
        assert_eq!(marks(&shell.until_mark("M")), ["M"]);
        assert_eq!(marks(&shell.run("b'")), [r"C;4;1;echo 'a\nb'", "D;4;0", "P"]);
    }
}

#[test]
fn the_text_is_escaped_cut_and_never_run() {
    for name in SHELLS {
        let mut shell = Shell::at_prompt(name, "");
        // Fish drops a tab that is pasted.
        let gap = if name == "fish" { ' ' } else { '\t' };
        let pasted = format!("true '$(touch ran) \\a{gap}é\u{85}&\nz'");
        shell.world.ok(&["send", "s", &pasted, "--paste", "--enter"]);
        let output = shell.until_mark("D;1;0");
        assert!(marks(&output).contains(&r"C;1;1;true '$(touch ran) \\a é &\nz'"), "{output:?}");
        assert!(!shell.world.path("ran").exists());
        shell.enter(&format!("true {}", "é".repeat(1000)));
        let output = shell.until_mark("D;2;0");
        assert!(marks(&output).contains(&format!("C;2;1;true {}", "é".repeat(895)).as_str()));
    }
}

#[test]
fn a_command_that_asks_is_not_at_a_prompt() {
    for (name, line) in [
        ("bash", "read -e -p $((6 * 7))"),
        ("bash", "select x in $((6 * 7)); do break; done"),
        ("zsh", "vared -c -p $((6 * 7)) x"),
        ("zsh", "select x in $((6 * 7)); do break; done"),
        ("fish", "read -P (math 6 x 7) x"),
    ] {
        let mut shell = Shell::at_prompt(name, "");
        shell.enter(line);
        let is_asking = |new: &str| !marks(new).is_empty() && after(new, "C").contains("42");
        assert_eq!(marks(&shell.until("it asks", is_asking)), [format!("C;1;1;{line}")]);
        assert_eq!(marks(&shell.run("1")), ["D;1;0", "P"]);
    }
}

#[test]
fn bash_vouches_only_for_a_line_that_its_history_took() {
    let mut shell = Shell::at_prompt("bash", "HISTCONTROL=ignoreboth HISTTIMEFORMAT='%F '");
    assert_eq!(marks(&shell.run(" true"))[0], "C;1;0;");
    shell.check(2, "true", 0);
    assert_eq!(marks(&shell.run("true"))[0], "C;3;0;true");
    shell.run("# remark");
    assert_eq!(marks(&shell.run(" false"))[0], "C;4;0;# remark");
    shell.check(5, "shopt -u promptvars", 0);
    assert_eq!(marks(&shell.run("false")), ["C;6;0;", "D;6;1", "P"]);
}

#[test]
fn hooks_see_what_the_command_left_and_print_between_the_marks() {
    let bash = r#"hook() { echo "<$? ${PIPESTATUS[*]} $_>"; }"#;
    let zsh = r#"hook() { echo "<$? ${pipestatus[*]} last>"; }"#;
    let fish = r#"function hook -e fish_prompt; echo "<$status $pipestatus last>"; end"#;
    for (name, rc) in [
        ("bash", format!("{bash}; PROMPT_COMMAND=hook")),
        ("bash", format!("{bash}; PROMPT_COMMAND=(true hook)")),
        ("bash", format!("{bash}; export PROMPT_COMMAND='hook # remark'")),
        ("zsh", format!("{zsh}; precmd_functions=(hook)")),
        ("zsh", zsh.replace("hook", "precmd")),
        ("fish", fish.to_owned()),
    ] {
        let mut shell = Shell::at_prompt(name, &rc);
        shell.check(1, "true last", 0);
        let output = shell.check(2, "true | sh -c 'exit 3'", 3);
        let between = after(&output, "D").split(INTRODUCER).next().unwrap();
        assert!(between.contains("<3 0 3 last>"), "{rc}: {output:?}");
    }
}

#[test]
fn the_next_command_sees_what_the_last_one_left() {
    for (name, statuses) in [("bash", "PIPESTATUS"), ("zsh", "pipestatus")] {
        let mut shell = Shell::at_prompt(name, "");
        shell.run("false last");
        assert!(shell.run("echo \"<$? $_>\"").contains("<1 last>"));
        shell.run("false | true");
        assert!(shell.run(&format!("echo \"<${{{statuses}[*]}}>\"")).contains("<1 0>"));
    }
}

#[test]
fn marks_outlast_changes_to_prompt_command() {
    let mut shell = Shell::at_prompt("bash", "PROMPT_COMMAND='echo hooked' PS0= PS2='> '");
    shell.check(1, ". ~/.bashrc", 0);
    shell.check(2, "PROMPT_COMMAND=\"true; $PROMPT_COMMAND; true\"; false", 1);
    assert_eq!(shell.check(3, "false", 1).matches("hooked").count(), 1);
    assert!(!shell.check(4, "PROMPT_COMMAND=; false", 1).contains("hooked"));
    shell.enter("unset PROMPT_COMMAND");
    shell.until_mark("C;5;1;unset PROMPT_COMMAND");
    shell.check(6, "false", 1);
}

#[test]
fn a_child_shell_runs_an_exported_prompt_command_and_marks_nothing() {
    let mut shell = Shell::at_prompt("bash", "export PS0 PS2 PROMPT_COMMAND='echo \"<$?>\"'");
    let output = shell.check(1, "bash --norc -iu <<<'(exit 5)' 2>&1", 5);
    let from_child = after(&output, "C").split(INTRODUCER).next().unwrap();
    assert!(from_child.contains("<5>") && !from_child.contains("ptyhost_"), "{output:?}");
}

#[test]
fn a_debug_trap_that_the_prompt_arms_fires_for_the_typed_command() {
    let trap = r#"trap '[[ $armed ]] && echo "<$BASH_COMMAND>"; armed=' DEBUG"#;
    // The second is how bash-preexec starts.
    let install = "PROMPT_COMMAND=${PROMPT_COMMAND/__bp_install/armed=1}; armed=1";
    let late = format!("__bp_install() {{ {trap}; {install}; }}");
    for rc in
        [format!("{trap}; PROMPT_COMMAND=armed=1"), format!("{late}; PROMPT_COMMAND=__bp_install")]
    {
        let mut shell = Shell::at_prompt("bash", &rc);
        assert!(shell.check(1, "false", 1).contains("<false>"), "{rc}");
        assert!(shell.check(2, "true", 0).contains("<true>"), "{rc}");
    }
}

#[test]
fn strict_options_disturb_nothing() {
    for (name, rc) in [
        ("bash", "set -aeuC; shopt -s failglob; IFS=0"),
        ("zsh", "setopt ksh_arrays no_unset err_exit all_export warn_create_global no_prompt_sp"),
    ] {
        let mut shell = Shell::at_prompt(name, rc);
        shell.check(1, "false && true", 1);
        shell.check(2, "env >log", 0);
        assert!(!shell.world.read("log").contains("__ptyhost"), "{name}");
        assert!(!shell.output().contains("__ptyhost"), "{name}");
    }
}

#[test]
fn the_key_is_not_to_be_had_by_a_child_or_from_a_trace() {
    let search = "cat /proc/$$/environ /proc/$PPID/environ /proc/$PPID/cmdline \
                  state/sessions/*/.zshenv state/sessions/*/marks.fish >log";
    for (name, rc, trace) in [
        ("bash", "export PS0 PS2; shopt -u promptvars", "set -x"),
        ("bash -l", "", "set -x"),
        ("zsh", "export PS2 PROMPT_EOL_MARK=", "set -x"),
        ("fish", "", "set fish_trace 1"),
    ] {
        let mut shell = Shell::at_prompt(name, rc);
        fs::write(shell.world.path("search"), search).unwrap();
        shell.run(trace);
        shell.run("sh search");
        let output = shell.output();
        let key = &output.split(INTRODUCER).nth(1).unwrap()[..16];
        assert_eq!(output.matches(key).count(), marks(&output).len(), "{name}");
        let log = shell.world.read("log");
        assert!(log.contains("HOME=") && !log.contains(key), "{name}");
    }
}

#[test]
fn starship_draws_its_prompt_between_the_marks() {
    let config = "format = '<$status>'\n[status]\ndisabled = false\nformat = '$status'";
    for (name, file, rc) in [
        ("bash", ".bashrc", "eval \"$(starship init bash)\""),
        ("zsh", ".zshrc", "eval \"$(starship init zsh)\""),
        ("fish", FISH_CONFIG, "starship init fish | source"),
    ] {
        let files = [(file, rc), (".config/starship.toml", config)];
        let mut shell = Shell::launch(&format!("-- {name}"), &files);
        shell.until_mark("P");
        shell.check(1, "starship --version", 0);
        shell.check(2, "sh -c 'exit 7'", 7);
        eventually("starship shows the status", || shell.output().contains("<7>"));
        shell.check(3, &format!("source ~/{file}; true"), 0);
        shell.check(4, "false", 1);
    }
}

mod as_root {
    use super::*;

    /// Zsh makes root no such offer.
    #[test]
    fn zsh_offers_a_new_user_its_set_up() {
        let mut shell = Shell { world: World::of_nobody(), seen: 0 };
        shell.world.ok(&["new", "s", "--", "zsh"]);
        shell.until("the offer", |new| new.contains("Type one of the keys"));
        shell.world.ok(&["send", "s", "0"]);
        shell.until_mark("P");
        shell.check(1, "test -f ~/.zshrc", 0);
    }
}
