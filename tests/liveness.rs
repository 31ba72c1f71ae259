//! Silence is never a fault, and a missed heartbeat changes a label and nothing else.

use crate::support::*;

#[test]
fn a_shell_and_its_editor_outlive_a_killed_client() {
    let world = World::new();
    let mut first =
        world.terminal(80, 24, &["attach", "-c", "work", "--", "bash", "--norc"]).painted();
    first.type_in("echo before; vim -u NONE -n notes\r");
    first.await_text("[New");
    first.type_in("ihello, world");
    first.await_text("hello, world");
    let before = world.status("work");
    signal(&first.identity(), SIGKILL);

    let mut second = world.attach("work");
    eventually("the screens agree", || second.screen() == first.screen());
    assert_eq!(before["foreground"]["command"].as_str().map(|name| &name[..3]), Some("vim"));
    assert_eq!(world.status("work")["foreground"], before["foreground"]);
    second.type_in("\x1b:wq\r");
    second.await_text("before\n");
    assert_eq!(world.await_file("notes"), "hello, world");
}

#[test]
fn a_silent_program_stays_attached_and_responsive_for_many_deadlines() {
    let world = World::new();
    world.start("quiet", &format!("trap '' WINCH; {FOREVER}"));
    let program = world.process("quiet", "pid");
    let (mut terminal, mut frontend) =
        (world.attach("quiet"), world.spawn(&["attach", "quiet", "--json"]));
    assert_eq!(
        frontend.message("liveness"),
        json!({"type": "liveness", "state": "responsive", "output_since_attach": false})
    );
    assert_eq!(frontend.message("repaint")["last"], true);

    world.ok(&["wait", "quiet", "--quiet", "21s"]);
    frontend.tell(json!({"type": "repaint"}));
    assert_eq!(frontend.lines_until("a repaint", |line| line["type"] == "repaint").len(), 1);
    let status = world.status("quiet");
    assert_eq!(
        (&status["liveness"], &status["output_bytes"], &status["repaints"]),
        (&json!("responsive"), &json!(0), &json!(3))
    );
    assert_eq!(
        (status["clients"].as_array().unwrap().len(), identity(&status["pid"])),
        (2, program)
    );
    assert_eq!(terminal.screen().trim(), "");
    terminal.detach();
}

#[test]
fn stopped_servers_read_unresponsive_and_listing_harms_nothing() {
    let world = World::new();
    let names = ["a", "b", "c", "d", "e"];
    let mut frozen = Vec::new();
    for name in names {
        world.start(name, FOREVER);
        // The keeper too, so that whatever happens to the server is a client's doing.
        frozen.extend([world.process(name, "keeper_pid"), world.process(name, "server_pid")]);
    }
    frozen.iter().for_each(|process| signal(process, SIGSTOP));
    let listing = world.json(&["ls"]);
    let seen = listing
        .as_array()
        .unwrap()
        .iter()
        .map(|status| json!([status["state"], status["liveness"], status["waited_ms"]]));
    assert_eq!(seen.collect::<Vec<_>>(), vec![json!(["running", "unresponsive", 1000]); 5]);
    world.run(&["screen", "a"]).fails(5, "does not answer");
    world.run(&["rm", "a"]).fails(4, "still running");
    assert_eq!(world.ok(&["prune"]), "");

    frozen.iter().for_each(|process| signal(process, SIGCONT));
    for (name, pair) in names.iter().zip(frozen.chunks(2)) {
        assert_eq!(world.process(name, "server_pid"), pair[1]);
    }
}

#[test]
fn a_viewer_waits_out_a_frozen_host_and_says_so() {
    let world = World::new();
    world.start("s", &format!("echo shown; {FOREVER}"));
    world.await_output("s", "shown");
    let host = [world.process("s", "keeper_pid"), world.process("s", "server_pid")];
    let (terminal, mut leaving, mut frontend) =
        (world.attach("s"), world.attach("s"), world.spawn(&["attach", "s", "--json"]));
    frontend.message("repaint");
    host.iter().for_each(|process| signal(process, SIGSTOP));
    assert_eq!(frontend.message("liveness")["state"], "unresponsive");
    terminal.await_text("unresponsive");
    leaving.await_text("unresponsive");
    leaving.detach();

    host.iter().for_each(|process| signal(process, SIGCONT));
    assert_eq!(frontend.message("liveness")["state"], "responsive");
    eventually("the notice is painted over", || terminal.screen().trim() == "shown");
    assert_eq!(world.process("s", "server_pid"), host[1]);
}

#[test]
fn a_client_that_slept_with_its_host_blames_nobody() {
    let world = World::new();
    world.start("s", FOREVER);
    world.start("clock", FOREVER);
    let mut frontend = world.spawn(&["attach", "s", "--json"]);
    frontend.message("repaint");
    let sleepers =
        [frontend.identity(), world.process("s", "keeper_pid"), world.process("s", "server_pid")];
    sleepers.iter().for_each(|process| signal(process, SIGSTOP));
    world.ok(&["wait", "clock", "--quiet", "12s"]);
    sleepers.iter().for_each(|process| signal(process, SIGCONT));

    frontend.tell(json!({"type": "repaint"}));
    assert_eq!(frontend.lines_until("a repaint", |line| line["type"] == "repaint").len(), 1);
    assert_eq!(world.process("s", "server_pid"), sleepers[2]);
}
