//! Watching many sessions: `ls`, `ls --watch`, `events` and attention.

use crate::support::*;

#[test]
fn a_watch_gives_a_snapshot_then_changes_new_sessions_and_removals() {
    let world = World::new();
    let running = world.start("running", FOREVER);
    let ended = world.start("ended", "exit 3");
    world.await_gone("ended");
    let mut watch = world.spawn(&["ls", "--watch", "--json"]);
    let mut unseen = vec![json!([running, "running"]), json!([ended, "exited"])];
    watch.lines_until("the snapshot is whole", |line| {
        unseen.retain(|wanted| *wanted != json!([line["id"], line["state"]]));
        unseen.is_empty()
    });

    let mut see = |id: &str, pointer: &str, value: Value| {
        watch.lines_until(pointer, |line| line["id"] == id && line.pointer(pointer) == Some(&value))
    };
    let new = world.start("new", r"read; printf '\e]2;titled\a'; exec cat");
    see(&new, "/activity", json!("waiting"));
    let mut terminal = world.terminal(100, 30, &["attach", "new"]).painted();
    let viewer = json!({"pid": terminal.child.id(), "cols": 100, "rows": 30, "read_only": false, "inside": null});
    see(&new, "/clients", json!([viewer]));
    terminal.type_in("\r");
    see(&new, "/foreground/command", json!("cat"));
    terminal.detach();
    assert_eq!(see(&new, "/clients", json!([])).pop().unwrap()["title"], "titled");
    world.ok(&["rename", "ended", "renamed"]);
    see(&ended, "/name", json!("renamed"));
    world.ok(&["kill", "running"]);
    see(&running, "/exit/cause", json!("killed"));
    world.ok(&["rm", "renamed"]);
    assert_eq!(
        see(&ended, "/removed", json!(true)).pop(),
        Some(json!({"id": ended, "removed": true}))
    );

    let host = [world.process("new", "keeper_pid"), world.process("new", "server_pid")];
    host.iter().for_each(|process| signal(process, SIGSTOP));
    see(&new, "/liveness", json!("unresponsive"));
    host.iter().for_each(|process| signal(process, SIGCONT));
    see(&new, "/liveness", json!("responsive"));
    host.iter().for_each(|process| signal(process, SIGKILL));
    see(&new, "/state", json!("lost"));
}

#[test]
fn a_watch_follows_labels_and_previews_without_attaching() {
    let world = World::new();
    world.start("other", FOREVER);
    let id = world.start("s", "seq 5; exec cat");
    let mut watch =
        world.spawn(&["ls", "--watch", "--json", "--label", "team=web", "--preview", "2"]);
    world.ok(&["label", "s", "team=web"]);
    let mut lines = watch.lines_until("a preview", |line| line["preview"] == json!(["4", "5"]));
    world.ok(&["send", "s", "six", "--enter"]);
    lines.extend(watch.lines_until("a new one", |line| line["preview"] == json!(["six", "six"])));
    assert_eq!(
        json!([world.status("s")["clients"], world.status("s")["repaints"]]),
        json!([[], 0])
    );
    world.ok(&["label", "s", "team-"]);
    lines.extend(watch.lines_until("it leaves", |line| line["removed"] == true));
    assert!(lines.iter().all(|line| line["id"] == id));
}

#[test]
fn a_follower_that_restarts_misses_no_event_and_repeats_none() {
    let world = World::new();
    let mut jobs = Running::start(world.program("bash").args(["-c", "for n in $(seq 12); do ptyhost run --name job$n -- true; done; ptyhost new last -- sleep 9999"]));
    let mut seen: Vec<Value> = Vec::new();
    while seen.last().is_none_or(|event| event["name"] != "last") {
        let from = seen.last().map_or("0".to_owned(), |event| event["cursor"].to_string());
        let mut follower = world.spawn(&["events", "--all", "-f", "--json", "--from", &from]);
        seen.extend(follower.lines_until("a start", |event| event["kind"] == "started"));
        signal(&follower.identity(), SIGKILL);
    }
    jobs.child.wait().unwrap();
    let all = world.ok(&["events", "--all", "--json"]);
    let all: Vec<Value> = all.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((seen.len(), &seen), (25, &all));
}

#[test]
fn following_one_session_ends_with_it() {
    let world = World::new();
    world.start("s", "read");
    world.start("other", "true");
    let mut follower = world.spawn(&["events", "s", "-f", "--json"]);
    follower.lines_until("its start", |event| event["kind"] == "started");
    world.ok(&["send", "s", "--enter"]);
    let kind = |line| serde_json::from_str::<Value>(line).unwrap()["kind"].clone();
    assert_eq!(follower.finish().ok().lines().map(kind).collect::<Vec<_>>(), ["started", "exited"]);
}

#[test]
fn attention_lasts_until_input_or_a_writable_attach() {
    let world = World::new();
    world.start("s", r#"stty -echo; echo READY; while read -r line; do printf "$line"; done"#);
    world.await_output("s", "READY");
    let signs = [
        (r"\a", "bell", json!(null)),
        (r"\e]9;built\a", "notification", json!("built")),
        (r"\e]777;notify;Tests;passed\a", "notification", json!("Tests: passed")),
    ];
    for (sign, kind, text) in signs {
        world.ok(&["send", "s", sign, "--enter"]);
        let asked = world.status_when("s", "it asks", |status| !status["attention"].is_null());
        assert_eq!(
            (&asked["attention"]["kind"], &asked["attention"]["text"]),
            (&json!(kind), &text)
        );
        world.ok(&["attach", "s", "--json", "--read-only"]);
        assert_eq!(world.status("s")["attention"], asked["attention"]);
        world.ok(&["send", "s", "--enter"]);
        assert_eq!(world.status("s")["attention"], json!(null));
    }
    world.ok(&["report", "blocked", "May I push?", "--session", "s"]);
    assert!(world.ok(&["ls"]).contains("! blocked: May I push?"));
    world.attach("s").detach();
    assert_eq!(world.status("s")["attention"], json!(null));
    assert_eq!(world.events("s", "attention").len(), 4);
}

#[test]
fn control_characters_stay_text() {
    let world = World::new();
    let evil = "a\x1b]2;x\x07\r\n\u{9b}2J\u{202e}z";
    world.run(&["new", evil, "--", "true"]).fails(2, "name");
    let script = format!(
        "printf '\\e]2;t\\xc2\\x9bt\u{202e}\\a\\e]9;n\\xc2\\x9bn\u{202e}\\a\u{202e}READY'; sleep 9999 # '{evil}'"
    );
    std::fs::create_dir(world.path(evil)).unwrap();
    world.start_with("s", &["--label", &format!("k={evil}"), "--cwd", evil], &script);
    world.ok(&["hold", "s", "--reason", evil]);
    world.ok(&["report", "blocked", evil, "--session", "s"]);
    world.start("killed", FOREVER);
    world.ok(&["kill", "killed", "--reason", evil]);
    world.await_output("s", "READY");

    let verbs: [&[&str]; 6] = [
        &["ls", "--preview=3"],
        &["status", "s"],
        &["status", "killed"],
        &["events", "--all"],
        &["ls", "--json"],
        &["events", "--all", "--json"],
    ];
    for verb in verbs {
        let text = world.ok(verb);
        let acts = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
        assert!(!text.contains(acts) && text.contains("]2;x"), "{verb:?}: {text:?}");
    }
    assert_eq!(world.ok(&["ls"]).lines().count(), 3);
    assert_eq!(world.status("s")["labels"]["k"], evil);

    let top = world.terminal(200, 24, &["top"]);
    top.await_text(r"a\u{1b}]2;x");
    let raw = String::from_utf8(top.raw()).unwrap();
    assert!(!raw.contains(['\x07', '\u{9b}', '\u{202e}']) && !raw.contains("\x1b]"));
}

#[test]
fn a_listing_fits_its_terminal_and_a_pipe_gets_all_of_it() {
    let world = World::new();
    let name = "long".repeat(20);
    world.start(&name, FOREVER);
    world.ok(&[
        "hold",
        &name,
        "--reason",
        "a migration that takes many more words than there is room for",
    ]);
    for cols in [60, 80, 120] {
        let terminal = world.terminal(cols, 24, &["ls"]);
        terminal.await_text("hold: a");
        eventually("the line ends", || terminal.raw().ends_with("…\r\n".as_bytes()));
        assert_eq!(terminal.screen().trim_end().lines().count(), 2, "{}", terminal.screen());
    }
    let piped = world.ok(&["ls"]);
    assert!(piped.contains(&name) && piped.contains("room for"));
}
