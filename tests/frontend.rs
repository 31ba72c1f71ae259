//! `attach --json`, and frontends built on it and on the library.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use base64::prelude::*;

use crate::support::*;

pub fn input(seq: u64, data: impl AsRef<[u8]>) -> Value {
    json!({"type": "input", "seq": seq, "data": BASE64_STANDARD.encode(data)})
}

fn data(message: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(message["data"].as_str().unwrap_or_default()).unwrap()
}

fn has(message: &Value, text: &str) -> bool {
    String::from_utf8_lossy(&data(message)).contains(text)
}

pub fn attach(world: &World, options: &[&str]) -> Running {
    let mut frontend = world.spawn(&[&["attach", "s", "--json"], options].concat());
    frontend.lines_until("it is painted", |line| line["last"] == true);
    frontend
}

#[test]
fn a_conversation_runs_from_hello_to_exit() {
    let world = World::new();
    let id = world
        .start("s", r#"stty -echo; printf ask; read name; printf "hi $name\xff"; read; exit 3"#);
    world.await_output("s", "ask");
    let mut frontend = world.spawn(&["attach", "s", "--json", "--size", "100x30"]);
    let [hello, liveness, mut repaint] =
        frontend.lines_until("it is painted", |line| line["last"] == true).try_into().unwrap();
    assert_eq!(
        json!([hello["type"], hello["version"], hello["status"]["id"]]),
        json!(["hello", 1, id])
    );
    assert_eq!(
        liveness,
        json!({"type": "liveness", "state": "responsive", "output_since_attach": false})
    );
    assert!(has(&repaint, "ask"));
    repaint["data"].take();
    assert_eq!(
        repaint,
        json!({"type": "repaint", "offset": 3, "cols": 100, "rows": 30, "first": true, "last": true, "data": null})
    );

    frontend.tell(input(41, "you\r"));
    let [ack, liveness, output] =
        frontend.lines_until("output", |line| line["type"] == "output").try_into().unwrap();
    assert_eq!(ack, json!({"type": "ack", "seq": 41}));
    assert_eq!(liveness["output_since_attach"], true);
    assert_eq!((&output["offset"], data(&output)), (&json!(3), b"hi you\xff".to_vec()));

    frontend.tell(input(42, "\r"));
    let exit = frontend.message("exit");
    assert_eq!(json!([exit["state"], exit["code"], exit["cause"]]), json!(["exited", 3, "exited"]));
    assert_eq!(frontend.finish().code, 3);

    world.await_gone("s");
    let mut late = world.spawn(&["attach", "s", "--json"]);
    assert!(has(&late.message("repaint"), "askhi you"));
    assert_eq!(late.message("exit"), exit);
}

#[test]
fn every_window_is_told_a_size_before_output_at_that_size() {
    let world = World::new();
    world.start("s", "stty -echo; while read; do stty size; done");
    let mut windows = [attach(&world, &["--size", "80x24"]), attach(&world, &["--read-only"])];
    windows[0].tell(json!({"type": "resize", "cols": 100, "rows": 30}));
    windows[0].tell(input(1, "\r"));
    for window in &mut windows {
        let lines = window.lines_until("the size shows", |line| has(line, "30 100"));
        assert!(lines.contains(&json!({"type": "resized", "cols": 100, "rows": 30})));
    }
    windows[1].tell(json!({"type": "resize", "cols": 120, "rows": 40}));
    windows[1].tell(input(1, "\r"));
    assert_eq!(windows[1].message("error")["error"]["code"], "refused");
    assert_eq!(world.status("s")["cols"], 100);
}

#[test]
fn a_theme_answers_the_programs_colour_queries() {
    let world = World::new();
    world.start(
        "s",
        r"stty raw -echo; echo READY; read -n1; printf '\e]10;?\a\e]11;?\a'; exec cat >keys",
    );
    world.await_output("s", "READY");
    let mut frontend = attach(&world, &[]);
    frontend.tell(json!({"type": "theme", "foreground": "#123", "background": "#fdf6e3"}));
    frontend.tell(input(1, "."));
    let answers = "\x1b]10;rgb:1111/2222/3333\x07\x1b]11;rgb:fdfd/f6f6/e3e3\x07";
    eventually("the answers arrive", || world.read("keys") == answers);
}

#[test]
fn a_creator_sees_all_of_the_output_live() {
    let world = World::new();
    let expected: String = (1..=3000).map(|line| format!("{line}\r\n")).collect();
    for _ in 0..20 {
        let mut frontend =
            world.spawn(&["attach", "-c", "x", "--json", "--", "sh", "-c", "seq 3000; exit 7"]);
        let lines = frontend.lines_until("it ends", |line| line["type"] == "exit");
        let output = lines.iter().filter(|line| line["type"] == "output").flat_map(data);
        assert!(output.eq(expected.bytes()));
        assert_eq!(frontend.finish().code, 7);
    }
}

#[test]
fn a_creators_theme_is_known_before_the_programs_first_question() {
    let world = World::new();
    let asks = r"stty raw -echo; printf '\e]11;?\a'; read -rd $'\a' reply; echo ${reply#*;} >got";
    let mut frontend = world.spawn(&["attach", "-c", "s", "--json", "--", "bash", "-c", asks]);
    frontend.tell(json!({"type": "theme", "background": "#fff"}));
    assert_eq!(world.await_file("got"), "rgb:ffff/ffff/ffff");
}

#[test]
fn each_way_to_detach_says_why_and_leaves_the_session() {
    let world = World::new();
    world.start("s", "exec cat >keys");
    let mut asking = attach(&world, &[]);
    asking.tell(json!({"type": "detach"}));
    assert_eq!(asking.message("detached")["reason"], "the frontend asked");
    let mut told = attach(&world, &[]);
    world.ok(&["detach", "s"]);
    told.message("detached");
    assert_eq!([asking.finish().code, told.finish().code], [0, 0]);

    let mut ending = world.spawn(&["attach", "s", "--json"]);
    ending.tell(input(1, "last\r"));
    assert!(ending.finish().ok().ends_with(r#"{"type":"detached","reason":"stdin ended"}"#));
    assert_eq!(world.await_file("keys"), "last");
}

#[test]
fn a_bad_line_gets_an_error_and_harms_nothing() {
    let world = World::new();
    world.start("s", "exec cat >keys");
    let mut frontend = attach(&world, &[]);
    let lines = [
        ("{", "malformed"),
        ("[]", "malformed"),
        (r#"{"type":"launch"}"#, "launch"),
        (r#"{"type":"input","seq":1,"data":"%"}"#, "base64"),
        (r#"{"type":"resize","cols":-1,"rows":70000}"#, "malformed"),
        (r#"{"type":"theme","background":"éé"}"#, "not a colour"),
        (&"[".repeat(100_000), "malformed"),
        (&"x".repeat(9 << 20), "over the limit"),
    ];
    for (line, cause) in lines {
        frontend.tell(line);
        let error = &frontend.message("error")["error"];
        assert!(
            error["code"] == "usage" && error["message"].as_str().unwrap().contains(cause),
            "{error}"
        );
    }
    frontend.tell(json!({"type": "resize", "cols": 0, "rows": 0}));
    frontend.tell(json!({"type": "shown", "offset": u64::MAX}));
    frontend.tell(input(2, "whole\r"));
    assert_eq!(world.await_file("keys"), "whole");
    assert_eq!(world.status("s")["cols"], 80);
}

#[test]
fn a_frontend_that_falls_behind_what_it_has_shown_gets_a_gap_and_a_repaint() {
    let world = World::new();
    world.start("s", &format!("read -s; seq 500000; echo end; {FOREVER}"));
    let mut frontend = attach(&world, &[]);
    frontend.tell(json!({"type": "shown", "offset": 0}));
    frontend.tell(input(1, "\r"));
    let lines = frontend.lines_until("a gap", |line| line["type"] == "gap");
    let sent: Vec<u8> = lines.iter().flat_map(data).collect();
    let gap = lines.last().unwrap();
    assert!(
        sent.len() <= 256 << 10 && gap["from"] == sent.len(),
        "{} bytes, then {gap}",
        sent.len()
    );
    assert_eq!(frontend.message("repaint")["offset"], gap["to"]);

    world.await_output("s", "end");
    frontend.tell(json!({"type": "repaint"}));
    frontend.lines_until("the last screen", |line| has(line, "end"));
}

#[test]
fn a_frontend_that_keeps_showing_gets_every_byte() {
    let world = World::new();
    world.start("s", "stty -echo; while read; do printf '%050000d.' 0; done");
    let mut frontend = attach(&world, &[]);
    let mut shown = 0;
    for seq in 0..20 {
        frontend.tell(json!({"type": "shown", "offset": shown}));
        frontend.tell(input(seq, "\r"));
        for line in frontend.lines_until("a burst", |line| has(line, ".")) {
            assert!(line["type"] != "gap" && (line["type"] != "output" || line["offset"] == shown));
            shown += data(&line).len();
        }
    }
    assert!(shown >= 20 * 50_001);
}

#[test]
fn input_that_a_dead_server_never_acknowledged_is_reported() {
    let world = World::new();
    world.start("s", &format!("stty raw -echo; echo READY; {FOREVER}"));
    world.await_output("s", "READY");
    let mut frontend = attach(&world, &[]);
    frontend.tell(input(7, vec![b'x'; 1 << 20]));
    world.status_when("s", "some is written", |status| status["work"][0]["kind"] == "unread-input");
    signal(&world.process("s", "server_pid"), SIGKILL);
    assert_eq!(frontend.message("delivery-unknown")["seq"], 7);
    assert!(has(&frontend.message("repaint"), "READY"));
}

#[test]
fn a_viewer_that_comes_back_to_an_unrecorded_session_keeps_its_screen() {
    let world = World::new();
    world.start_with("s", &["--no-record"], "echo READY; read line; echo MORE");
    world.await_output("s", "READY");
    let mut frontend = attach(&world, &[]);
    signal(&frontend.identity(), SIGSTOP);
    world.ok(&["repair", "s"]);
    world.ok(&["send", "s", "--enter"]);
    world.await_gone("s");
    signal(&frontend.identity(), SIGCONT);
    let rest = frontend.lines_until("it ends", |line| line["type"] == "exit");
    let count = |kind| rest.iter().filter(|line| line["type"] == kind).count();
    assert_eq!([count("repaint"), count("gap")], [0, 1], "{rest:?}");
}

#[test]
fn input_that_is_still_unacknowledged_at_a_detach_is_reported() {
    let world = World::new();
    world.start("s", &format!("stty raw -echo; echo READY; {FOREVER}"));
    world.await_output("s", "READY");
    let mut frontend = attach(&world, &[]);
    frontend.tell(input(7, vec![b'x'; 200_000]));
    frontend.tell(json!({"type": "detach"}));
    assert_eq!(frontend.message("delivery-unknown")["seq"], 7);
    frontend.message("detached");
}

#[test]
fn streams_end_when_their_reader_goes_though_they_have_nothing_to_say() {
    let world = World::new();
    world.start("s", FOREVER);
    for args in [&["attach", "s"][..], &["ls", "--watch"], &["events", "--all", "-f"]] {
        let mut command = world.command(&[&["--json"], args].concat());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stream = identity(&child.id().into());
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        world.ok(&["wait", "s", "--quiet", "1s"]);
        drop(child.stdout.take());
        eventually("it ends", || !is_alive(&stream));
        child.wait().unwrap();
    }
}

/// The example frontend, and the latest that it has shown of each session.
struct Window(Running, BTreeMap<String, String>);

impl Window {
    fn open(world: &World) -> Window {
        let mut node = world.program("node");
        Window(Running::start(node.arg(node_file("frontend.mjs")).arg("app=demo")), BTreeMap::new())
    }

    #[track_caller]
    fn await_screens(&mut self, wanted: &BTreeMap<String, String>) {
        self.0.lines_until("the screens agree", |line| {
            let [name, screen] =
                ["name", "screen"].map(|key| line[key].as_str().unwrap().to_owned());
            self.1.insert(name, screen);
            self.1 == *wanted
        });
    }
}

#[test]
fn a_killed_node_frontend_finds_thirty_sessions_again_and_two_windows_agree() {
    let world = World::new();
    world.sh("seq -f 'row %g' 300 >file").ok();
    world.start("unlabelled", FOREVER);
    let programs = [
        ("vim -u NONE -N -n -i NONE file", "row 23", "Gotyped", "typed"),
        ("less file", "row 23", "G", "(END)"),
        ("env PS1='ready>' bash --norc", "ready>", "seq 99; PS1=do'ne>'\r", "done>"),
    ];
    let fleet: Vec<_> = (0..30).map(|index| (format!("s{index}"), programs[index % 3])).collect();
    let screen_with = |name: &str, text: &str| {
        let screen = || world.run(&["screen", name]).text().trim_end().to_owned();
        until(text, || Some(screen()).filter(|screen| screen.contains(text)))
    };
    // A program may draw more after the text that is waited for.
    let settled = |name: &String, text| {
        screen_with(name, text);
        world.ok(&["wait", name, "--quiet", "500ms"]);
        (name.clone(), screen_with(name, text))
    };
    let mut first = Window::open(&world);
    for (name, (command, ..)) in &fleet {
        world.start_with(name, &["--size", "80x24", "--label", "app=demo"], command);
    }
    for (name, (_, ready, keys, _)) in &fleet {
        screen_with(name, ready);
        world.ok(&["send", name, keys]);
    }
    let mut screens = fleet.iter().map(|(name, (.., text))| settled(name, text)).collect();
    first.await_screens(&screens);

    signal(&first.0.identity(), SIGKILL);
    let is_alone = |status: &Value| status["clients"] == json!([]) && status["state"] == "running";
    eventually("its attaches end", || world.json(&["ls"]).as_array().unwrap().iter().all(is_alone));
    let mut windows = [Window::open(&world), Window::open(&world)];
    windows.iter_mut().for_each(|window| window.await_screens(&screens));

    world.ok(&["resize", "s0", "50x12"]);
    world.ok(&["send", "s0", " and more"]);
    screens.extend([settled(&fleet[0].0, "and more")]);
    windows.iter_mut().for_each(|window| window.await_screens(&screens));
}

#[test]
fn the_librarys_example_runs() {
    let built = Command::new(env!("CARGO"))
        .args(["build", "-p", "ptyhost", "-p", "ptyhost-client", "--example", "frontend"])
        .args(["--offline", "--message-format=json"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let mut messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let example =
        messages.find_map(|message| Some(message.ok()?["executable"].as_str()?.to_owned()));

    let world = World::new();
    let said = Running::start(&mut world.program(example.unwrap())).finish().ok();
    assert!(said.starts_with("the host is responsive; output since the attach: "), "{said}");
    assert!(said.ends_with("exited with code 0\nWho is there?\nworld\nHello, world"), "{said}");
    assert_eq!(world.json(&["ls"]), json!([]));
}
