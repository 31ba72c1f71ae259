//! Names: one owner at a time, exact matches, and no effect on paths.

use crate::support::*;

#[test]
fn of_many_racing_creators_one_wins() {
    let world = World::new();
    for (name, extra, losers_code) in [("strict", "--size=80x24", 4), ("shared", "--if-absent", 0)]
    {
        let script = format!("echo $$ >>{name}; {FOREVER}");
        let racers: Vec<_> = (0..20)
            .map(|_| world.spawn(&["new", name, extra, "--json", "--", "sh", "-c", &script]))
            .collect();
        let results: Vec<Ran> = racers.into_iter().map(Running::finish).collect();
        let (winners, losers): (Vec<&Ran>, _) =
            results.iter().partition(|ran| ran.text().contains(r#""created":true"#));
        let status = world.status(name);
        assert_eq!((winners.len(), world.await_file(name)), (1, status["pid"].to_string()));
        assert!(
            losers.iter().all(|ran| ran.code == losers_code
                && ran.text().contains(status["id"].as_str().unwrap()))
        );
    }
    assert_eq!(world.json(&["ls"]).as_array().unwrap().len(), 2);
}

#[test]
fn a_name_is_free_once_its_program_has_ended_and_means_the_newest() {
    let world = World::new();
    let killed = world.start("same", FOREVER);
    world.ok(&["kill", "same"]);
    let lost = world.start("same", FOREVER);
    let host = [world.process("same", "keeper_pid"), world.process("same", "server_pid")];
    host.iter().for_each(|process| signal(process, SIGKILL));
    let newest = world.start("same", "true");

    assert_eq!(world.await_gone("same")["id"], newest);
    assert_eq!([&killed, &lost].map(|id| world.status(id)["state"].clone()), ["exited", "lost"]);
    world.ok(&["rm", "same"]);
    assert_eq!(world.status("same")["id"], lost);
    assert_eq!(world.ok(&["kill", &killed]), world.ok(&["kill", &killed]));
}

#[test]
fn names_match_exactly_whatever_their_length_or_the_directorys() {
    let mut world = World::new();
    world.state = world.path(&"d".repeat(200));
    let long = "n".repeat(120);
    for name in [&long[..], "job-10", "Grüße 界"] {
        world.start(name, &format!("echo here; {FOREVER}"));
        world.await_output(name, "here");
    }
    for near in ["job-1", "job-100", "JOB-10", "job-*", "../sessions"] {
        world.run(&["kill", near]).fails(3, "no session has");
    }
    assert_eq!(world.ok(&["screen", "job-10"]), "here");
}

#[test]
fn a_rename_moves_the_name_and_takes_none_in_use() {
    let world = World::new();
    let (first, _) = (world.start("first", FOREVER), world.start("second", FOREVER));
    world.run(&["rename", "first", "second"]).fails(4, "taken");
    world.ok(&["rename", "first", "third"]);
    assert_eq!(world.status("third")["id"], first);
    world.run(&["status", "first"]).fails(3, "first");

    world.ok(&["kill", "third"]);
    world.await_gone("third");
    world.ok(&["rename", "third", "fourth"]);
    assert_eq!(world.json(&["label", "fourth", "a=1", "b=2", "a-"])["labels"], json!({"b": "2"}));
}

#[test]
fn a_refused_rename_does_not_take_a_name_back_from_a_newer_session() {
    let world = World::new();
    let older = world.start("web", "trap '' HUP; sleep 9999 &");
    world.status_when("web", "it has ended", |status| status["state"] == "exited");
    let newer = world.start("web", "true");
    world.await_gone(&newer);
    world.start("taken", FOREVER);
    world.run(&["rename", &older, "taken"]).fails(4, "taken");
    assert_eq!(world.status("web")["id"], newer);
}
