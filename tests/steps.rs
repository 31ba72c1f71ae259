//! One call a step: typing and waiting for the response, and answering a script's questions.

use crate::exec::exec;
use crate::support::*;

/// Types a line, and gives the response.
#[track_caller]
pub fn step(world: &World, line: &str) -> Value {
    world.json(&["send", "s", line, "--enter", "--wait"])
}

#[track_caller]
fn text_has(response: &Value, reason: &str, words: &str) {
    let text = response["text"].as_str().unwrap();
    assert!(response["reason"] == reason && text.contains(words), "no {words:?} in {response}");
}

#[test]
fn a_script_that_asks_returns_at_once_and_is_answered() {
    let world = World::new();
    let script =
        "echo before; rm -i notes; read -sp 'Secret: ' word; echo; echo got $word; (exit 6)";
    world.sh(">notes").ok();
    let ran = world.run(&["exec", "s", "--tty", "--id", "job", "--plain", "--", script]);
    assert_eq!(ran.text(), "before\nrm: remove regular empty file 'notes'? ");
    ran.fails(124, "waits for input");
    assert_eq!(world.status("s")["activity"], "waiting");
    let again = world.run(&["--json", "exec", "s", "--id", "job"]);
    assert!(again.code == 124 && again.text().contains(r#""state":"waiting""#));

    text_has(&step(&world, "y"), "input", "Secret: ");
    let last = step(&world, "hunter2");
    text_has(&last, "command", "got hunter2\n");
    assert_eq!(pick(&last["command"], "id code"), json!(["job", 6]));
    assert!(!world.path("notes").exists());
    assert_eq!(world.status("s")["activity"], "idle");
    world.run(&["send", "s", "late"]).fails(4, "no script is running");
}

#[test]
fn a_script_with_a_terminal_is_not_taken_to_ask_while_it_works_and_meets_no_pager() {
    let world = World::new();
    let script = "git init -q r; cd r; seq 500 >f; git add f; sleep 0.5; git diff --cached; test -t 0 -a -t 1";
    let result = exec(&world, &["--tty", "--plain"], script);
    assert_eq!(pick(&result, "state code"), json!(["done", 0]));
    assert!(result["output"].as_str().unwrap().ends_with("+500\n"));

    for asker in ["cat", "read line", "cat </dev/tty | cat"] {
        assert_eq!(exec(&world, &[], asker)["state"], "waiting", "{asker}");
        let response = world.json(&["send", "s", "--key", "C-c", "--wait"]);
        assert_eq!(
            json!([response["reason"], response["command"]["code"]]),
            json!(["command", 130]),
            "{asker}"
        );
    }
    assert_eq!(exec(&world, &[], "cat")["state"], "waiting");
    assert_eq!(world.json(&["exec", "s", "--cancel"])["cancelled"]["state"], "cancelled");
    assert_eq!(exec(&world, &["--plain"], "echo ${PWD##*/}")["output"], "r\n");
}

/// A menu on an event loop, which draws on a timer after each key.
const MENU: &str = r#"
let choice = 0;
const draw = () => process.stdout.write(`\r\x1b[Kchoice ${choice}`);
process.stdin.setRawMode(true).on('data', key => {
    if (key == '\r') process.exit(choice);
    if (key == 'j') setTimeout(() => { choice++; draw(); }, 30);
});
draw();
"#;

#[test]
fn a_menu_on_an_event_loop_settles_and_is_never_idle() {
    let world = World::new();
    std::fs::write(world.path("menu.js"), MENU).unwrap();
    assert_eq!(
        pick(&exec(&world, &["--tty", "--plain"], "node menu.js"), "state output"),
        json!(["waiting", "choice 0"])
    );
    for count in 1..=3 {
        text_has(&world.json(&["send", "s", "j", "--wait"]), "settled", &format!("choice {count}"));
    }
    assert_eq!(
        pick(&world.json(&["send", "s", "x", "--wait"]), "reason text"),
        json!(["settled", ""])
    );
    world.run(&["kill", "s", "--if-idle"]).fails(4, "not idle");
    assert_eq!(world.json(&["send", "s", "--enter", "--wait"])["command"]["code"], 3);
}

#[test]
fn a_repl_gives_its_answer_however_long_it_computes() {
    let world = World::new();
    world.ok(&["new", "s", "--", "python3", "-q"]);
    world.ok(&["wait", "s", "--input"]);
    text_has(&step(&world, "import time; time.sleep(0.4); print(6 * 7)"), "input", "\n42\n>>> ");
    assert_eq!(pick(&step(&world, "exit(3)"), "reason command"), json!(["exit", null]));

    world.ok(&["new", "s", "--", "node"]);
    world.ok(&["wait", "s", "--screen", "^> $"]);
    text_has(
        &step(&world, "for (const end = Date.now() + 400; Date.now() < end; ); 6 * 7"),
        "settled",
        "\n42\n",
    );
    text_has(
        &step(
            &world,
            "require('crypto').pbkdf2('a', 'b', 1e6, 1, 'sha1', () => console.log(7 * 7))",
        ),
        "settled",
        "49",
    );
}

#[test]
fn a_program_on_pipes_is_seen_to_want_input() {
    let world = World::new();
    world.start_with(
        "s",
        &["--no-tty", "--stdin", "--no-record"],
        "while read line; do sleep 0.3; echo got $line; done; echo bye",
    );
    assert_eq!(pick(&step(&world, "one"), "reason text"), json!(["input", "got one\n"]));
    assert_eq!(
        pick(&world.json(&["send", "s", "--eof", "--wait"]), "reason text"),
        json!(["exit", "bye\n"])
    );
}

#[test]
fn a_full_screen_program_gives_its_screen() {
    let world = World::new();
    world.start("s", "seq 1000 >f; exec less f");
    world.ok(&["wait", "s", "--screen", "^23$"]);
    let response = world.json(&["send", "s", "G", "--wait"]);
    assert_eq!(response["full_screen"], true);
    assert_eq!(response["text"].as_str().unwrap(), world.ok(&["screen", "s"]) + "\n");
    assert!(response["text"].as_str().unwrap().starts_with("978\n"), "{response}");
}

#[test]
fn a_timeout_says_how_long_it_was_quiet_and_gives_the_last_line() {
    let world = World::new();
    world.start("s", "read; echo linking; exec sleep 9999");
    world.ok(&["send", "s", "--enter", "--for", "linking"]);
    let ran =
        world.run(&["--json", "send", "s", "ahead", "--enter", "--wait", "--timeout", "300ms"]);
    let response: Value = serde_json::from_slice(&ran.stdout).unwrap();
    assert_eq!(
        (ran.code, pick(&response, "reason text last_line")),
        (124, json!(["timeout", "ahead\n", "ahead"]))
    );
    assert!(response["quiet_ms"].as_u64().unwrap() >= 200);
    world
        .run(&["wait", "s", "--timeout", "10ms"])
        .fails(124, "session s goes on, and has been quiet for");
}

#[test]
fn a_wait_says_which_pattern_matched_and_bounds_its_text() {
    let world = World::new();
    world.start("s", "seq 20000; echo FAILED: 3; echo ok; read; echo ok again; exec sleep 9999");
    let waited =
        world.json(&["wait", "s", "--for", "^ok$", "--for", r"FAILED: \d", "--max-output", "40"]);
    assert_eq!(pick(&waited, "match index pattern"), json!(["FAILED: 3", 1, r"FAILED: \d"]));
    let text = waited["text"].as_str().unwrap();
    assert!(
        text.starts_with("1\n2\n")
            && text.contains("bytes left out")
            && text.ends_with("FAILED: 3\n"),
        "{text}"
    );
    assert!(text.len() < 80);

    world.ok(&["wait", "s", "--input"]);
    world
        .run(&["wait", "s", "--for", "^ok", "--from", "NOW", "--timeout", "10ms"])
        .fails(124, "timed out");
    assert_eq!(world.ok(&["send", "s", "--enter", "--for", "^ok"]), "ok again");
}

#[test]
fn a_screen_is_waited_for_until_it_matches_or_the_program_ends() {
    let world = World::new();
    world.start("s", r"printf 'step 1\rstep 2'; read; printf '\e[5;3Hlast'");
    assert_eq!(world.ok(&["wait", "s", "--screen", r"^step \d$"]), "step 2");
    world.run(&["wait", "s", "--screen", "step 1", "--timeout", "100ms"]).fails(124, "step 2");
    let waiters = ["^  last$", "never"].map(|regex| world.spawn(&["wait", "s", "--screen", regex]));
    world.ok(&["send", "s", "--enter"]);
    assert_eq!(waiters.map(|waiter| waiter.finish().code), [0, 1]);
    assert_eq!(world.run(&["screen", "s"]).text(), "step 2\n\n\n\n  last\n");
}

#[test]
fn of_several_sessions_the_first_wins() {
    let world = World::new();
    world.start("slow", FOREVER);
    let id = world.start("quick", "read; echo ready; read; exit 7");
    let waiter = world.spawn(&["--json", "wait", "slow", "quick", "--for", "ready"]);
    world.ok(&["send", "quick", "--enter"]);
    let waited: Value = serde_json::from_str(&waiter.finish().ok()).unwrap();
    assert_eq!(pick(&waited, "name session match"), json!(["quick", id, "ready"]));
    world.ok(&["send", "quick", "--enter"]);
    let ran = world.run(&["wait", "slow", "quick"]);
    assert_eq!((ran.code, ran.text()), (7, "quick\n".into()));
}
