//! The recipes of `docs/agents.md`, run as they are written there.

use crate::support::*;

/// The first shell block under a heading.
fn recipe(heading: &str) -> &'static str {
    let (_, section) =
        include_str!("../docs/agents.md").split_once(&format!("# {heading}\n")).unwrap();
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0
}

/// Runs a recipe, and checks that it prints these things in this order.
#[track_caller]
fn prints(heading: &str, wanted: &[&str]) {
    let printed = World::new().sh(&format!("exec 2>&1; set -e\n{}", recipe(heading))).ok();
    wanted.iter().fold(&printed[..], |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in:\n{printed}")).1
    });
}

#[test]
fn a_dev_server() {
    prints(
        "A dev server",
        &["\nport ", "\nServing HTTP on 127.0.0.1", "web: killed", "finished with it"],
    );
}

#[test]
fn a_failure_costs_nothing() {
    prints("A failure costs nothing", &["gave 1\n", "test 1 in app"]);
}

#[test]
fn a_repl() {
    prints("A REPL", &["\ninput\n", "\n42\n>>>"]);
}

#[test]
fn a_yes_or_no_prompt() {
    prints("A y/N prompt", &["'notes'? ", "gave 124", "y\nremoved"]);
}

#[test]
fn a_terminals_commands() {
    prints(
        "A terminal's commands",
        &["\nbuilt\n", "code 3", "\n1  3 ", "echo built; (exit 3)\nbuilt"],
    );
}

#[test]
fn a_hung_command() {
    prints("A hung command", &["gave 124", "working", "script build: cancelled\nstill at build"]);
}

#[test]
fn a_huge_output() {
    let ends = "1\n2\n3\n4\n5\n6\n7\n8\n9\n109998\n999999\n1000000\n";
    let page = r#"{"text":"500000\n500001\n","from":3388888,"next":3388902,"#;
    prints("A huge output", &[ends, "6888856 bytes were left out", page, "\n999999\n1000000"]);
}

#[test]
fn hooks_hold_a_session_while_any_subagent_works() {
    let world = World::new();
    std::fs::write(world.path("hook"), recipe("Holding while subagents work")).unwrap();
    let id = world.start("agent", "ptyhost report idle; read");
    world.ok(&["wait", "agent", "--idle"]);
    let hook = |event: &str, agent: &str| {
        let input = json!({ "agent_id": agent });
        assert_eq!(
            world.sh(&format!("echo '{input}' | PTYHOST_SESSION={id} sh hook {event}")).ok(),
            ""
        );
    };
    // A subagent that is resumed starts twice.
    ["one", "two", "two"].into_iter().for_each(|agent| hook("start", agent));
    hook("stop", "one");
    world.run(&["kill", "agent", "--if-idle"]).fails(4, "subagent two");
    hook("stop", "two");
    world.ok(&["wait", "agent", "--idle"]);
    world.ok(&["kill", "agent", "--if-idle"]);
    world.sh("sh hook start").ok();
}
