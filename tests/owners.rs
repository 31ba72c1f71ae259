//! A session that is bound to an owner ends with that owner, and with no other process.

use ptyhost_client::{Known, Spec};

use crate::support::*;

/// A job that holds an inbox, and gives it back when it is asked to stop.
const WATCHER: &str = "trap 'echo bye; echo released >$T/inbox' EXIT; echo $$ >$T/job
    while :; do echo polling; sleep 0.05; done";

/// A process that does nothing but be an owner. It stays a zombie once it is killed.
pub fn bystander(world: &World) -> (Running, String) {
    let process = Running::start(world.program("sleep").arg("9999"));
    let pid = process.child.id().to_string();
    (process, pid)
}

/// A copy of bash under a name that no other process has, for `--owner-name` to find as `$AGENT`.
fn agent(world: &World, name: &str) -> std::process::Command {
    world.sh(&format!("cp $(command -v bash) {name}")).ok();
    let mut command = world.program("bash");
    command.env("AGENT", name).env("WATCHER", WATCHER);
    command
}

/// Owner, wrapper shell, `run`. The `:` keeps each shell from exec'ing its last command.
const CHAIN: &str = r#"./$AGENT -c 'echo $$ >owner; sh -c "echo \$\$ >wrapper
    ptyhost run --name s --owner-name nobody-has-this,$AGENT -- bash -c \"\$WATCHER\"
    exec sleep 9999"; :'"#;

#[track_caller]
fn assert_stopped_for(world: &World, owner: &Identity) {
    let exit = &world.await_gone("s")["exit"];
    assert_eq!(
        (&exit["cause"], &exit["rule"]["name"]),
        (&json!("owner-gone"), &json!("owner-grace"))
    );
    assert!(exit["reason"].as_str().unwrap().contains(&format!("(pid {})", owner.pid)), "{exit}");
}

/// Kills the owner of a running watcher, and checks that the watcher cleans up and goes.
#[track_caller]
fn orphan(world: &World) {
    let (job, owner) = (world.pid_in("job"), world.pid_in("owner"));
    assert_eq!(identity(&world.status("s")["owner"]["pid"]), owner);
    signal(&owner, SIGKILL);
    assert_stopped_for(world, &owner);
    assert_eq!((world.read("inbox").as_str(), is_alive(&job)), ("released\n", false));
}

#[test]
fn a_watcher_behind_a_surviving_wrapper_cleans_up_when_its_owner_is_killed() {
    let world = World::new();
    let _chain = Running::start(agent(&world, "stand-in-a").args(["-c", CHAIN]));
    let wrapper = world.pid_in("wrapper");
    orphan(&world);
    assert!(is_alive(&wrapper));
}

#[test]
fn it_cleans_up_when_the_pipes_of_run_led_to_the_dead_owner() {
    let world = World::new();
    // The owner is the only reader of what its wrapper writes.
    let script = r#"./$AGENT -c 'echo $$ >owner
        all=$(exec sh -c "ptyhost run --name s --owner-name $AGENT -- bash -c \"\$WATCHER\"; :" 2>&1)'"#;
    let _chain = Running::start(agent(&world, "stand-in-b").args(["-c", script]));
    orphan(&world);
}

#[test]
fn it_cleans_up_when_a_subreaper_adopts_the_launcher() {
    let world = World::new();
    let subreaper = "import ctypes, os, signal, subprocess
assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0
subprocess.Popen(['bash', '-c', os.environ['CHAIN']])
signal.pause()";
    let mut command = agent(&world, "stand-in-c-with-a-long-name");
    command.args(["-c", r#"exec python3 -c "$0""#, subreaper]).env("CHAIN", CHAIN);
    let subreaper = Running::start(&mut command);
    orphan(&world);
    assert!(is_alive(&subreaper.identity()));
}

#[test]
fn an_owner_that_stays_a_zombie_has_gone() {
    let world = World::new();
    let (owner, pid) = bystander(&world);
    world.start_with("s", &["--owner", &pid], FOREVER);
    let owner = owner.identity();
    signal(&owner, SIGKILL);
    assert_stopped_for(&world, &owner);
    assert!(std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") Z "));
}

#[test]
fn an_owner_that_died_before_the_start_leaves_no_job() {
    let world = World::new();
    let (owner, pid) = bystander(&world);
    let owner = owner.identity();
    signal(&owner, SIGKILL);
    world.run(&["new", "s", "--owner", &pid, "--", "touch", "ran"]).fails(2, "no process has pid");
    assert_eq!((world.json(&["ls"]), world.path("ran").exists()), (json!([]), false));

    // It can also die between the caller's look and the host's.
    let known = Known { identity: owner.clone(), command: "sleep".to_owned() };
    let (name, job) = ("s".parse().ok(), Spec::terminal(["sleep", "9999"]));
    block_on(world.client().start(Spec { name, owner: Some(known), ..job })).unwrap();
    assert_stopped_for(&world, &owner);
}

#[test]
fn with_no_matching_ancestor_it_says_so_and_outlives_its_launcher() {
    let world = World::new();
    let ran = world.sh("ptyhost new s --owner-name nobody-has-this -- sleep 9999; :");
    assert!(ran.stderr.contains("has no owner"), "{ran:?}");
    world.ok(&["wait", "s", "--quiet", "1s"]);
    assert_eq!(world.status("s")["owner"], Value::Null);
}

#[test]
fn a_restarted_frontend_adopts_within_the_grace_and_is_the_owner_from_then_on() {
    let world = World::new();
    let ((first, first_pid), (second, second_pid)) = (bystander(&world), bystander(&world));
    world.start_with("s", &["--owner", &first_pid, "--owner-grace", "1h"], FOREVER);
    signal(&first.identity(), SIGKILL);
    eventually("it notices", || !world.events("s", "owner-gone").is_empty());
    world.ok(&["adopt", "s", "--owner", &second_pid]);

    // A second grace begins only if the adoption has ended the first.
    signal(&second.identity(), SIGKILL);
    let gone = until("it notices again", || world.events("s", "owner-gone").get(1).cloned());
    assert_eq!(gone["owner"]["pid"].to_string(), second_pid);
    world.ok(&["kill", "s"]);
    world.run(&["adopt", "s", "--no-owner"]).fails(1, "ended");
}

#[test]
fn a_session_that_was_set_free_outlives_its_owner() {
    let world = World::new();
    let (owner, pid) = bystander(&world);
    world.start_with("s", &["--owner", &pid], FOREVER);
    world.ok(&["adopt", "s", "--no-owner"]);
    signal(&owner.identity(), SIGKILL);
    world.ok(&["wait", "s", "--quiet", "1s"]);
    assert_eq!(world.events("s", "owner-gone"), [] as [Value; 0]);
}

#[test]
fn an_owners_death_is_acted_on_under_a_frozen_server() {
    let world = World::new();
    let (owner, pid) = bystander(&world);
    world.start_with("s", &["--owner", &pid], FOREVER);
    let (owner, job) = (owner.identity(), world.process("s", "pid"));
    signal(&world.process("s", "server_pid"), SIGSTOP);
    signal(&owner, SIGKILL);
    eventually("the job has gone, with no client to wake anyone", || !is_alive(&job));
    assert_stopped_for(&world, &owner);
}

mod as_root {
    use super::*;

    #[test]
    fn a_stranger_with_the_owners_pid_is_not_the_owner() {
        let world = World::new();
        // The next server starts only when the pid is a stranger's. A start time counts in ticks
        // of 10 ms, so the stranger is born a few of those later.
        let script = r#"set -e
            field() { ptyhost status s --json | grep -oP "\"$1\": ?\K\d+"; }
            sleep 9999 & owner=$!
            ptyhost new s --owner $owner -- sleep 9999 >/dev/null
            keeper=$(field keeper_pid) server=$(field server_pid)
            kill -STOP $keeper; kill -KILL $server $owner; wait $owner || sleep 0.05
            echo $((owner - 1)) >/proc/sys/kernel/ns_last_pid
            sleep 9999 & test $! = $owner
            kill -CONT $keeper
            ptyhost wait s || kill -0 $owner
            ptyhost status s --json"#;
        let mut command = world.program("unshare");
        command.args(["--pid", "--fork", "--mount-proc", "bash", "-c", script]);
        let status = Running::start(&mut command).finish().ok();
        assert_eq!(serde_json::from_str::<Value>(&status).unwrap()["exit"]["cause"], "owner-gone");
    }
}
