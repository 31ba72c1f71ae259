//! A terminal knows its shell's commands, and what its processes are doing.

use crate::steps::step;
use crate::support::*;

const SHELLS: [&str; 3] = ["bash", "zsh", "fish"];

/// A world whose session `s` is this shell at its prompt, with `rc` for its start-up file.
fn at_prompt(shell: &str, options: &[&str], rc: &str) -> World {
    let world = World::new();
    // With these there, fish does not spend its first start on manual pages.
    world.sh("mkdir -p {.cache,.local/share}/fish/generated_completions").ok();
    for file in [".bashrc", ".zshrc"] {
        std::fs::write(world.path(file), rc).unwrap();
    }
    world.ok(&[&["new", "s", "--size", "60x20"], options, &["--", shell]].concat());
    world.ok(&["wait", "s", "--idle"]);
    world
}

fn texts_and_codes(world: &World) -> Value {
    let commands = world.json(&["commands", "s"]);
    commands.as_array().unwrap().iter().map(|command| pick(command, "text code")).collect()
}

#[test]
fn each_command_gives_its_output_its_code_and_its_record() {
    for shell in SHELLS {
        let world = at_prompt(shell, &[], "");
        let long = format!("echo {} | wc -c", "long ".repeat(30));
        let lines = [
            ("printf %s 4 2", "42", 0),
            ("sleep 0.3; sh -c 'echo no >&2; exit 3'", "no\n", 3),
            (&long, "150\n", 0),
        ];
        for (number, (line, output, code)) in (1..).zip(lines) {
            let response = step(&world, line);
            assert_eq!(pick(&response, "reason text"), json!(["command", output]), "{shell}");
            assert_eq!(pick(&response["command"], "number text code"), json!([number, line, code]));
            assert_eq!(world.status("s")["last_command"], response["command"]);
            assert_eq!(world.run(&["logs", "s", "--command", "last"]).text(), output);
        }
        let logs = world.ok(&["logs", "s"]);
        assert!(logs.contains("\n42") && logs.matches(&long).count() == 1, "{shell}: {logs}");
        assert_eq!(step(&world, "")["reason"], "input");

        signal(&world.process("s", "server_pid"), SIGKILL);
        assert_eq!(step(&world, "exit 5")["reason"], "exit");
        world.await_gone("s");
        let mut wanted: Vec<_> = lines.iter().map(|(line, _, code)| json!([line, code])).collect();
        wanted.push(json!(["exit 5", 5]));
        assert_eq!(texts_and_codes(&world), json!(wanted), "{shell}");
        assert_eq!(world.ok(&["logs", "s", "--command", "2", "--tail", "1"]), "no");
        world.run(&["logs", "s", "--command", "9"]).fails(1, "no record of command 9");
    }
}

#[test]
fn lines_that_are_typed_ahead_are_all_waited_for() {
    for shell in SHELLS {
        let world = at_prompt(shell, &[], "");
        let response = step(&world, "sleep 0.2\nsleep 0.2; echo second; false");
        assert_eq!(
            json!([response["reason"], response["command"]["code"]]),
            json!(["command", 1]),
            "{shell}"
        );
        assert!(response["text"].as_str().unwrap().ends_with("second\n"), "{response}");
    }
}

#[test]
fn a_line_that_bashs_history_does_not_take_is_known_all_the_same() {
    let world = at_prompt("bash", &[], "HISTCONTROL=ignoreboth HISTIGNORE=pwd");
    for line in ["ls", "ls", " echo ls", "pwd"] {
        step(&world, line);
    }
    world.ok(&["send", "s", "--key", "Up", "--enter", "--wait"]);
    assert_eq!(
        texts_and_codes(&world),
        json!([["ls", 0], ["ls", 0], [" echo ls", 0], ["pwd", 0], ["ls", 0]])
    );
}

#[test]
fn output_neither_forges_a_command_nor_plays_one_again() {
    let world = at_prompt("bash", &[], "");
    let forged = r"\e]133;D;0\a\e]133;A\a\e]133;C;cmdline=evil\a\e]633;E;evil\a\e]7770;k;D;1;0\a\e]7770;k;C;9;1;evil\a";
    world.sh(&format!("printf '{forged}' >forged")).ok();
    let lines =
        ["cat forged; sleep 0.2; false", "ptyhost logs $PTYHOST_SESSION --raw; sleep 0.2; false"];
    for line in lines {
        assert_eq!(step(&world, line)["command"]["code"], 1);
    }
    assert_eq!(texts_and_codes(&world), json!(lines.map(|line| json!([line, 1]))));
}

#[test]
fn the_users_own_marks_serve_and_are_not_counted_twice() {
    let rc = r"PS0='\e]133;C\a' PS1='\[\e]133;D;$?\a\e]133;A\a\]$ '";
    for (options, text) in
        [(&["--no-integration"][..], json!(null)), (&[], json!("echo hi; false"))]
    {
        let world = at_prompt("bash", options, rc);
        assert_eq!(
            pick(&step(&world, "echo hi; false"), "reason text"),
            json!(["command", "hi\n"])
        );
        assert_eq!(texts_and_codes(&world), json!([[text, 1]]));
    }
    let world = at_prompt("bash", &["--no-integration"], "");
    assert_eq!(pick(&step(&world, "sleep 0.2"), "reason command"), json!(["input", null]));
}

#[test]
fn a_shell_that_asks_for_more_is_waiting_and_not_idle() {
    for (shell, questions) in [
        ("bash", &["echo 'open", "read -e line", "select x in a b; do break; done"][..]),
        ("zsh", &["echo 'open", "vared -c line", "select x in a b; do break; done"]),
        ("fish", &["echo 'open", "read line"]),
    ] {
        let world = at_prompt(shell, &[], "");
        for question in questions {
            assert_eq!(step(&world, question)["reason"], "input", "{shell}: {question}");
            world.run(&["kill", "s", "--if-idle"]).fails(4, "not idle");
            world.status_when("s", question, |status| status["activity"] == "waiting");
            world.ok(&["send", "s", "--key", "C-c"]);
            world.ok(&["wait", "s", "--idle"]);
        }
    }
}

#[test]
fn a_shell_that_is_started_or_execd_inside_is_idle_at_its_own_prompt() {
    let world = at_prompt("bash", &[], "");
    for line in ["zsh", "exit", "exec zsh"] {
        step(&world, line);
        world.ok(&["wait", "s", "--idle"]);
    }
}

#[test]
fn records_follow_no_record_and_a_watcher_hears_of_each() {
    let world = at_prompt("bash", &["--no-record"], "unset HISTFILE");
    let mut watcher = world.spawn(&["ls", "--watch", "--json"]);
    step(&world, ": s3cr3t");
    watcher.lines_until("it hears", |line| line.to_string().contains(": s3cr3t"));
    world.ok(&["repair", "s"]);
    assert_eq!(texts_and_codes(&world), json!([[": s3cr3t", 0]]));
    world.ok(&["send", "s", "sleep 9999 9998 # s3cr3t", "--enter"]);
    world.await_program("s", "sleep");
    world.ok(&["kill", "s"]);
    world.await_gone("s");
    assert_eq!(world.sh("grep -r -e s3cr3t -e 9998 $PTYHOST_DIR").code, 1);
}

#[test]
fn only_the_newest_records_are_kept() {
    let world = World::new();
    let id = world.start("s", r"printf '\e]133;C\a\e]133;D;7\a%.0s' {1..20000}; echo end; read");
    world.await_output("s", "end");
    let live = world.json(&["commands", "s"]);
    let kept = live.as_array().unwrap();
    assert!((1500..3000).contains(&kept.len()) && kept.last().unwrap()["number"] == 20_000);
    assert!(std::fs::metadata(world.folder(&id).join("commands")).unwrap().len() < 1 << 20);
    world.ok(&["kill", "s"]);
    world.await_gone("s");
    assert_eq!(world.json(&["commands", "s"]), live);
}

#[test]
fn the_directory_the_arguments_and_the_ports_need_no_integration() {
    let world = at_prompt("bash", &["--no-integration"], "");
    let argv = ["python3", "-u", "-m", "http.server", "--bind", "127.0.0.1", "0"];
    let line = format!("mkdir site; cd site; {}", argv.join(" "));
    let served = world.json(&["send", "s", &line, "--enter", "--for", r"port \d+"]);
    let port: u16 = served["match"].as_str().unwrap()[5..].parse().unwrap();
    let status = world.status("s");
    assert_eq!(pick(&status, "current_dir ports"), json!([world.path("site"), [port]]));
    assert_eq!(status["foreground"]["argv"].as_array().unwrap()[1..], argv[1..]);
}

#[test]
fn a_persistent_shells_scripts_are_its_commands() {
    let world = World::new();
    world.ok(&["exec", "s", "--", "echo one"]);
    world.run(&["exec", "s", "--id", "second", "--", "echo two; exit 2"]);
    assert_eq!(texts_and_codes(&world), json!([[null, 0], [null, 2]]));
    assert_eq!(world.ok(&["logs", "s", "--command", "1"]), "one");
    assert!(world.ok(&["commands", "s"]).ends_with("(script second)"));
}
