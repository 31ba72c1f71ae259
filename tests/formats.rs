//! What the first release stored opens, whole, in every later build.

use crate::support::*;

/// The fixture's sessions, as if they had run on this machine before a reboot.
fn version_1() -> World {
    let world = World::new();
    let (fixture, machine) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1"), ptyhost_store::machine());
    let claim = format!(r#"s/"machine":"fixture"/"machine":"{machine}"/"#);
    world.sh(&format!("cp -R '{fixture}' state && sed -i '{claim}' state/sessions/*/record")).ok();
    world
}

#[test]
fn records_and_events_are_read() {
    let world = version_1();
    let listing = world.json(&["ls"]);
    let seen = listing
        .as_array()
        .unwrap()
        .iter()
        .map(|s| json!([s["name"], s["state"], s["exit"]["code"], s["problem"]]));
    assert_eq!(
        seen.collect::<Value>(),
        json!([
            ["editor", "exited", null, null],
            ["shell", "exited", 3, null],
            ["crashed", "lost", null, null]
        ])
    );
    let editor = &listing[0];
    assert_eq!(
        json!([editor["labels"], editor["title"], editor["attention"]["kind"]]),
        json!([{"team": "web"}, "notes", "bell"])
    );
    let exit = &editor["exit"];
    assert_eq!(
        json!([exit["cause"], exit["reason"], exit["discarded"][0]["reason"]]),
        json!(["killed", "port needed", "deploy"])
    );
    assert_eq!(world.events("editor", "exited")[0]["exit"], *exit);
    assert_eq!(world.ok(&["events", "--all"]).lines().count(), 8);
}

#[test]
fn screens_output_and_scripts_are_read() {
    let world = version_1();
    assert_eq!(
        world.ok(&["screen", "editor", "--history", "2"]),
        "3997\n3998\n3999\n4000\ntyped\nred 界"
    );
    assert_eq!(world.ok(&["screen", "editor", "--history", "9999"]).lines().count(), 4002);
    let logs = world.json(&["logs", "editor"]);
    assert_eq!(json!([logs["gap"], logs["next"]]), json!([{"from": 0, "to": 4096}, 22930]));
    assert_eq!(world.ok(&["screen", "crashed"]), "last words");
    assert_eq!(world.run(&["logs", "shell", "--raw"]).stdout, b"one\ntwo\0");
    let script = world.run(&["exec", "shell", "--id", "first"]);
    assert_eq!((script.code, script.text().as_str()), (1, "one\n"));
}

#[test]
fn impossible_offsets_are_taken_for_damage() {
    let world = version_1();
    let damage = r#"cd state/sessions/63b0ab5413b9 && seq 999 >output.18446744073709551000 &&
        sed -i 's/"output_bytes":[0-9]*/"output_bytes":18446744073709551615/' record"#;
    world.sh(damage).ok();
    assert_eq!(world.ok(&["screen", "63b0ab5413b9"]), "last words");
    assert!(world.status("63b0ab5413b9")["problem"].as_str().unwrap().contains("output_bytes"));
}
