//! Another binary's server is put under a running program, or fallen back from. `first_release`
//! does it across real releases.

mod first_release;

use std::fs;
use std::path::{Path, PathBuf};

use crate::recovery::kill_server;
use crate::support::*;

/// A session whose binary has since been deleted.
fn stranded() -> World {
    let world = World::new();
    let old = world.copy_binary("v1");
    let mut new = world.program(&old);
    Running::start(new.args(["new", "s", "--", "sh", "-c", "echo before; exec cat"])).finish().ok();
    world.await_output("s", "before");
    fs::remove_dir_all(world.path("v1")).unwrap();
    world
}

fn repair_with(world: &World, binary: &Path) -> Ran {
    Running::start(world.command(&["repair", "s"]).env("PTYHOST_BIN", binary)).finish()
}

/// An executable script, written by another process so that none of this one's holds it open.
fn script(world: &World, body: &str) -> PathBuf {
    let write = r#"printf '#!/bin/sh\n%s\n' "$0" >broken; chmod +x broken"#;
    Running::start(world.program("sh").args(["-c", write, body])).finish().ok();
    world.path("broken")
}

#[track_caller]
fn assert_served_by(world: &World, binary: &str) {
    let exe = fs::read_link(format!("/proc/{}/exe", world.process("s", "server_pid").pid)).unwrap();
    assert!(exe.to_str().unwrap().ends_with(binary), "{exe:?}");
    let word = format!("word{}", world.status("s")["output_bytes"]);
    world.ok(&["send", "s", &word, "--enter"]);
    eventually("the program echoes", || world.ok(&["screen", "s"]).matches(&word).count() == 2);
    assert!(world.ok(&["screen", "s"]).starts_with("before"));
}

#[test]
fn a_host_never_needs_its_binary_again() {
    let world = stranded();
    kill_server(&world);
    assert_served_by(&world, "v1/ptyhost (deleted)");
    world.attach("s").await_text("before");
    world.ok(&["kill", "s"]);
}

#[test]
fn an_upgrade_keeps_the_program_its_holds_and_its_clients() {
    let world = stranded();
    let (program, hold) = (world.process("s", "pid"), world.ok(&["hold", "s", "--reason", "x"]));
    let (waiter, terminal) = (world.spawn(&["wait", "s"]), world.attach("s"));
    repair_with(&world, &world.copy_binary("v2")).ok();
    assert_served_by(&world, "v2/ptyhost");
    kill_server(&world);
    assert_served_by(&world, "v2/ptyhost");
    assert_eq!(world.process("s", "pid"), program);
    assert_eq!(world.events("s", "server-replaced")[0]["by"]["command"], "ptyhost");
    terminal.await_text("word");
    world.ok(&["release", "s", &hold]);
    world.ok(&["send", "s", "--key", "C-d"]);
    waiter.finish().ok();
}

#[test]
fn a_binary_that_cannot_serve_is_fallen_back_from() {
    let world = stranded();
    repair_with(&world, &world.path("missing")).fails(1, "fell back");
    for body in ["exit 0", "exit 1", "kill -SEGV $$", "kill -KILL $$", "exec sleep 9999"] {
        repair_with(&world, &script(&world, body)).fails(1, "fell back");
        assert_served_by(&world, "v1/ptyhost (deleted)");
    }
}

#[test]
fn an_upgraded_binary_that_is_deleted_or_keeps_crashing_is_fallen_back_from() {
    let world = stranded();
    repair_with(&world, &world.copy_binary("v2")).ok();
    fs::remove_dir_all(world.path("v2")).unwrap();
    kill_server(&world);
    assert_served_by(&world, "v1/ptyhost (deleted)");

    repair_with(&world, &world.copy_binary("v3")).ok();
    for _ in 0..3 {
        let server = world.process("s", "server_pid");
        signal(&server, SIGABRT);
        eventually("it has crashed", || !is_alive(&server));
    }
    world.process("s", "server_pid");
    let last = world.events("s", "server-replaced").pop().unwrap();
    assert!(last["reason"].as_str().unwrap().contains("v3/ptyhost kept crashing"), "{last}");
}

#[test]
fn upgrade_all_takes_every_host_and_names_the_one_that_has_no_keeper() {
    let world = World::new();
    let before = ["a", "b", "c"].map(|name| {
        world.start(name, FOREVER);
        world.process(name, "server_pid")
    });
    world.ok(&["run", "--name", "ended", "--", "true"]);
    world.await_gone("ended");
    signal(&before[0], SIGSTOP);
    signal(&world.process("c", "keeper_pid"), SIGKILL);
    world.run(&["upgrade", "--all"]).fails(1, "has died");
    assert_eq!(before.each_ref().map(is_alive), [false, false, true]);

    let results: Value =
        serde_json::from_str(&world.run(&["upgrade", "--all", "--json"]).text()).unwrap();
    let error = &results[2]["error"];
    assert_eq!(error["code"], "failed");
    assert!(error["message"].as_str().unwrap().contains("has died"), "{error}");
}
