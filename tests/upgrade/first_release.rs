//! This build beside the real 0.1.0, which `scripts/first-release` builds from git.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use ptyhost_client::{Error, Spec};

use super::{repair_with, script};
use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

static OLD: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/first-release"));
    let built = script.stderr(Stdio::inherit()).output().unwrap();
    assert!(built.status.success(), "release 0.1.0 could not be built");
    String::from_utf8(built.stdout).unwrap().trim().into()
});

/// Starts the old release's command.
fn old(world: &World, args: &[&str]) -> Running {
    Running::start(world.program(&*OLD).args(args))
}

#[track_caller]
fn old_ok(world: &World, args: &[&str]) -> String {
    old(world, args).finish().ok()
}

#[track_caller]
fn old_status(world: &World, session: &str) -> Value {
    serde_json::from_str(&old_ok(world, &["status", session, "--json"])).unwrap()
}

/// A world with the old release's terminal `s`, which has printed `before` and runs `cat`.
fn old_terminal() -> World {
    let world = World::new();
    let job = r"printf '\033]0;notes\a\033[31mbefore\033[m 界\n'; exec cat";
    old_ok(&world, &["new", "s", "--size", "80x24", "--label", "team=web", "--", "sh", "-c", job]);
    old_ok(&world, &["wait", "s", "--from", "0", "--for", "before"]);
    world
}

/// The version of each server that has taken over.
fn replacements(world: &World, session: &str) -> Vec<Value> {
    let events = world.events(session, "server-replaced");
    events.iter().map(|event| event["version"].clone()).collect()
}

#[test]
fn a_terminal_goes_on_with_its_screen_and_its_holds() {
    let world = old_terminal();
    let hold = old_ok(&world, &["hold", "s", "--reason", "deploy"]);
    let before = old_status(&world, "s");
    let screen = old_ok(&world, &["screen", "s", "--ansi"]);
    assert_eq!(before["server_version"], "0.1.0");

    let after = world.status("s");
    let kept =
        "id name labels command title cols rows created_at pid keeper_pid output_bytes activity";
    assert_eq!(pick(&after, kept), pick(&before, kept));
    assert_eq!(pick(&after, "server_version liveness"), json!([VERSION, "responsive"]));
    assert_eq!(after["work"][0]["reason"], "deploy");
    assert_eq!(world.ok(&["screen", "s", "--ansi"]), screen);
    world.ok(&["release", "s", &hold]);

    let mut terminal = world.attach("s");
    terminal.await_text("before");
    terminal.type_in("after\r");
    terminal.await_text("after\nafter");
    assert_eq!(replacements(&world, "s"), [VERSION]);
    crate::recovery::kill_server(&world);
    assert_eq!(world.json(&["kill", "s"])["exit"]["coverage"], "full");
    assert_eq!(replacements(&world, "s"), [VERSION, VERSION]);
}

#[test]
fn any_verb_may_be_the_first_to_meet_it() {
    for verb in [
        &["ls"][..],
        &["screen", "s"],
        &["logs", "s"],
        &["send", "s", "x", "--enter"],
        &["wait", "s", "--input"],
        &["rename", "s", "s"],
        &["kill", "s"],
        &["--via", "env", "screen", "s"],
    ] {
        let world = old_terminal();
        world.ok(verb);
        assert_eq!(replacements(&world, "s"), [VERSION], "{verb:?}");
    }
}

#[test]
fn clients_that_meet_it_together_replace_it_once_and_lose_no_input() {
    let world = old_terminal();
    let words = ["w1", "w2", "w3", "w4", "w5", "w6", "w7", "w8"];
    for sender in words.map(|word| world.spawn(&["send", "s", word, "--enter"])) {
        sender.finish().ok();
    }
    eventually("each is echoed and copied once", || {
        let logs = world.ok(&["logs", "s"]);
        words.iter().all(|word| logs.matches(word).count() == 2)
    });
    assert_eq!(replacements(&world, "s"), [VERSION]);
}

#[test]
fn a_shell_keeps_its_state_its_ids_and_its_running_script() {
    let world = World::new();
    let once = ["exec", "s", "--id", "once", "--", "x=kept; echo ran >>ran; echo one; false"];
    assert_eq!(old(&world, &once).finish().code, 1);
    let slow = "echo >began; until [ -e go ]; do sleep 0.02; done; echo two";
    old(&world, &["exec", "s", "--id", "slow", "--timeout", "0", "--", slow])
        .finish()
        .fails(124, "");
    world.await_file("began");

    let again = world.run(&once);
    assert_eq!(
        (again.code, again.text().as_str(), world.read("ran").as_str()),
        (1, "one\n", "ran\n")
    );
    fs::write(world.path("go"), "").unwrap();
    assert_eq!(world.ok(&["exec", "s", "--id", "slow"]), "two");
    assert_eq!(world.ok(&["exec", "s", "--", "echo $x"]), "kept");
    assert_eq!(replacements(&world, "s"), [VERSION]);
}

#[test]
fn an_owner_still_ends_its_session() {
    let world = World::new();
    let owner = Running::start(world.program("sleep").arg("9999"));
    let pid = owner.identity().pid.to_string();
    old_ok(&world, &["new", "s", "--owner", &pid, "--", "sleep", "9999"]);
    assert_eq!(world.status("s")["owner"]["pid"].to_string(), pid);
    signal(&owner.identity(), SIGKILL);
    assert_eq!(world.await_gone("s")["exit"]["cause"], "owner-gone");
    assert_eq!(replacements(&world, "s"), [VERSION]);
}

#[test]
fn a_service_is_still_listed_spared_and_stopped() {
    let world = World::new();
    let job = "sleep 9999 >/dev/null 2>&1 & echo $! >pid";
    old_ok(&world, &["run", "--name", "s", "--lifetime", "environment", "--", "sh", "-c", job]);
    let service = world.pid_in("pid");
    assert_eq!(pick(&world.json(&["services"])[0], "name server_version"), json!(["s", VERSION]));
    world.ok(&["kill", "s"]);
    assert!(is_alive(&service));
    world.ok(&["services", "stop", "s"]);
    assert!(!is_alive(&service));
}

#[test]
fn stored_sessions_read_as_the_old_release_reads_them() {
    let world = old_terminal();
    old_ok(&world, &["send", "s", "typed", "--enter"]);
    old_ok(&world, &["wait", "s", "--input"]);
    old_ok(&world, &["kill", "s", "--reason", "done"]);
    old_ok(&world, &["run", "--name", "long", "--tty", "--", "seq", "30000"]);
    old(&world, &["exec", "shell", "--id", "last", "--", "echo bye; exit 3"]).finish().fails(3, "");
    for session in ["s", "long", "shell"] {
        eventually("its host has gone", || old_status(&world, session)["liveness"] == "gone");
        let mut statuses = [old_status(&world, session), world.status(session)];
        for status in &mut statuses {
            status["quiet_ms"].take();
        }
        for added in ["current_dir", "last_command", "ports"] {
            statuses[1].as_object_mut().unwrap().remove(added).unwrap();
        }
        assert_eq!(statuses[1], statuses[0]);
        for verb in [
            &["screen", session, "--ansi", "--history", "9999"][..],
            &["logs", session, "--raw"],
            &["events", session, "--json"],
        ] {
            assert_eq!(world.ok(verb), old_ok(&world, verb), "{verb:?}");
        }
    }
    let script = world.run(&["exec", "shell", "--id", "last"]);
    assert_eq!((script.code, script.text().starts_with("bye")), (3, true));
}

#[test]
fn its_keeper_falls_back_from_a_binary_that_cannot_serve_and_keeps_what_the_new_server_decided() {
    let world = old_terminal();
    let program = identity(&old_status(&world, "s")["pid"]);
    let broken = script(&world, &format!(r#"[ "$1" = --version ] && echo ptyhost {VERSION}"#));
    let screen = Running::start(world.command(&["screen", "s"]).env("PTYHOST_BIN", &broken));
    screen.finish().fails(1, "fell back");
    assert_eq!(old_status(&world, "s")["server_version"], "0.1.0");

    world.ok(&["hold", "s", "--reason", "made by the new server"]);
    world.ok(&["rename", "s", "s"]);
    repair_with(&world, &broken).fails(1, "fell back");
    let status = old_status(&world, "s");
    assert_eq!(pick(&status, "server_version liveness"), json!(["0.1.0", "responsive"]));
    assert_eq!(status["work"][0]["reason"], "made by the new server");
    assert!(old_ok(&world, &["screen", "s"]).starts_with("before"));
    assert_eq!(world.process("s", "pid"), program);
}

#[test]
fn a_client_does_not_try_again_where_its_binary_could_not_serve() {
    let world = old_terminal();
    let broken = script(&world, &format!(r#"[ "$1" = --version ] && echo ptyhost {VERSION}"#));
    let client = world.client().with_binary(broken);
    let problem = || block_on(client.list()).unwrap().remove(0).problem.unwrap_or_default();
    eventually("it has fallen back", || problem().contains("fell back"));
    let server = identity(&old_status(&world, "s")["server_pid"]);
    assert!(problem().contains("fell back"));
    assert!(is_alive(&server));
}

#[test]
fn an_agent_under_a_launcher_stays_idle() {
    let world = World::new();
    let agent = format!("'{}' report idle; echo said; read line", OLD.display());
    let launcher = "import subprocess, sys; subprocess.run(['sh', '-c', sys.argv[1]])";
    old_ok(&world, &["new", "s", "--", "python3", "-c", launcher, &agent]);
    old_ok(&world, &["wait", "s", "--from", "0", "--for", "said"]);
    assert_eq!(old_status(&world, "s")["activity"], "idle");
    assert_eq!(pick(&world.status("s"), "server_version activity"), json!([VERSION, "idle"]));
}

#[test]
fn one_whose_keeper_has_died_is_explained_left_alone_and_can_be_killed() {
    let world = old_terminal();
    let before = old_status(&world, "s");
    signal(&identity(&before["keeper_pid"]), SIGKILL);
    let program = identity(&before["pid"]);
    world.run(&["screen", "s"]).fails(1, "only a client of that release can use");
    assert!(world.status("s")["problem"].as_str().unwrap().contains("keeper"));
    world.run(&["upgrade", "--all"]).fails(1, "has died");
    assert_eq!(old_status(&world, "s")["server_pid"], before["server_pid"]);
    assert_eq!(world.json(&["kill", "s"])["exit"]["cause"], "killed");
    assert!(!is_alive(&program));
}

#[test]
fn an_older_binary_never_takes_the_place_of_a_newer_server() {
    let world = World::new();
    world.start("s", FOREVER);
    let server = world.process("s", "server_pid");
    repair_with(&world, &OLD).ok();
    assert!(!is_alive(&server));
    assert_eq!(replacements(&world, "s"), [VERSION]);
}

#[test]
fn a_library_whose_binary_is_the_old_release_says_so_and_replaces_nothing() {
    let world = old_terminal();
    let client = world.client().with_binary(&*OLD);
    let started = block_on(client.start(Spec::terminal(["cat"])));
    assert!(matches!(started, Err(Error::OutdatedPeer { .. })), "{started:?}");
    let screen = block_on(async { client.find("s").await?.screen(Default::default()).await });
    let Err(Error::OutdatedServer { source, .. }) = screen else { panic!("{screen:?}") };
    assert!(matches!(*source, Error::OutdatedPeer { .. }), "{source:?}");
    assert_eq!(replacements(&world, "s"), [] as [Value; 0]);
}

#[test]
fn each_end_of_a_link_is_told_which_one_to_upgrade() {
    let world = World::new();
    let to_old = format!("env PATH={}", OLD.parent().unwrap().display());
    for verb in [&["ls"][..], &["new", "s"], &["screen", "s"], &["events", "--all", "-f"]] {
        let ran = world.run(&[&["--via", &to_old], verb].concat());
        ran.fails(1, "this is ptyhost 0.1.0, and the client needs 0.2.0 or later: upgrade it");
    }
    old(&world, &["--via", "env", "ls"]).finish().fails(1, "upgrade the client");
    old(&world, &["--via", "env", "new", "s"]).finish().fails(1, "upgrade the client");
}

#[test]
fn an_old_client_keeps_the_final_frames_and_is_told_to_upgrade_for_the_rest() {
    let world = World::new();
    world.start("s", "echo before; exec cat");
    old_ok(&world, &["send", "s", "typed", "--enter"]);
    old_ok(&world, &["wait", "s", "--from", "0", "--for", "before"]);
    eventually("it is echoed", || old_ok(&world, &["screen", "s"]).matches("typed").count() == 2);
    for verb in [&["kill", "s"][..], &["hold", "s", "--reason", "x"]] {
        old(&world, verb).finish().fails(1, "upgrade the client");
    }
    old(&world, &["wait", "s"]).finish().fails(125, "upgrade the client");
    assert!(old_status(&world, "s")["problem"].as_str().unwrap().contains("upgrade the client"));
    assert_eq!(world.status("s")["state"], "running");
}

#[test]
fn an_old_run_whose_server_is_upgraded_under_it_gives_all_of_its_output_and_its_code() {
    for recording in [&[][..], &["--no-record"]] {
        let world = World::new();
        let job = "echo one; until [ -e go ]; do sleep 0.02; done; echo two; exit 7";
        let run =
            old(&world, &[&["run", "--name", "s"], recording, &["--", "sh", "-c", job]].concat());
        eventually("it has begun", || run.stdout() == b"one\n");
        assert_eq!(world.status("s")["server_version"], VERSION);
        fs::write(world.path("go"), "").unwrap();
        let ran = run.finish();
        assert_eq!((ran.code, ran.text().as_str()), (7, "one\ntwo\n"));
    }
}
