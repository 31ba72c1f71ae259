//! What a successful command leaves running can pass to the environment, and nothing else can.

use std::io::Read;
use std::net::TcpStream;

use crate::owners::bystander;
use crate::support::*;

const SERVER: &str = r#"
import os, socket
listener = socket.create_server(('127.0.0.1', 0))
print(os.getpid(), file=open('server', 'w'), flush=True)
print(listener.getsockname()[1], file=open('port', 'w'), flush=True)
for count in range(1, 1000):
    client, _ = listener.accept()
    print('request', count, flush=True)
    client.sendall(b'hello')
    client.close()
"#;
const ENVIRONMENT: &[&str] = &["--lifetime", "environment"];

/// Starts a command that starts the server and then does `rest`. Gives the server.
fn launch(world: &World, options: &[&str], rest: &str) -> Identity {
    std::fs::write(world.path("server.py"), SERVER).unwrap();
    let script = format!("python3 server.py & until [ -s port ]; do sleep 0.02; done; {rest}");
    world.start_with("db", &[&["--no-tty"], options].concat(), &script);
    world.await_file("port");
    world.pid_in("server")
}

fn publish(world: &World, options: &[&str]) -> Identity {
    let server = launch(world, &[ENVIRONMENT, options].concat(), "exit 0");
    world.ok(&["wait", "db"]);
    server
}

#[track_caller]
fn assert_answers(world: &World) {
    let (address, mut answer) = (format!("127.0.0.1:{}", world.await_file("port")), String::new());
    TcpStream::connect(address).unwrap().read_to_string(&mut answer).unwrap();
    assert_eq!(answer, "hello");
}

fn kill_host(world: &World) {
    let host = [world.process("db", "keeper_pid"), world.process("db", "server_pid")];
    host.iter().for_each(|process| signal(process, SIGKILL));
}

#[test]
fn a_service_answers_and_logs_after_its_owner_is_killed_until_it_is_stopped() {
    let world = World::new();
    let (owner, pid) = bystander(&world);
    let server = publish(&world, &["--owner", &pid]);
    signal(&owner.identity(), SIGKILL);
    assert!(world.ok(&["kill", "db"]).contains("services stop"));
    world.run(&["rm", "db"]).fails(4, "still running");
    assert_eq!(world.ok(&["prune"]), "");
    assert_answers(&world);
    signal(&world.process("db", "server_pid"), SIGKILL);
    assert_answers(&world);
    eventually("it logs", || world.ok(&["logs", "db"]) == "request 1\nrequest 2");
    assert_eq!(identity(&world.json(&["services"])[0]["leftovers"][0]["pid"]), server);

    world.sh("TZ=Asia/Tokyo LC_ALL=C ptyhost services stop db --reason upgrade").ok();
    assert_eq!((is_alive(&server), world.json(&["services"])), (false, json!([])));
    let status = world.await_gone("db");
    assert_eq!(
        (&status["exit"]["code"], &status["leftovers_stop"]["reason"]),
        (&json!(0), &json!("upgrade"))
    );
}

#[test]
fn a_service_is_on_disk_before_the_exit_is_reported() {
    let world = World::new();
    let id = world
        .sh("ptyhost run --name db --lifetime environment -- sh -c 'sleep 9999 &' \
        && cat $PTYHOST_DIR/sessions/*/record")
        .ok();
    assert_eq!(serde_json::from_str::<Value>(&id).unwrap()["service"], true);
}

#[test]
fn the_server_of_a_failed_running_or_ordinary_command_goes_with_its_owner() {
    for (options, rest) in [(ENVIRONMENT, "exit 1"), (ENVIRONMENT, "wait"), (&[], "exit 0")] {
        let world = World::new();
        let (owner, pid) = bystander(&world);
        let server = launch(&world, &[options, &["--owner", &pid]].concat(), rest);
        if rest != "wait" {
            world.run(&["wait", "db"]);
        }
        assert_answers(&world);
        assert_eq!(world.json(&["services"]), json!([]));
        world.run(&["services", "stop", "db"]).fails(4, "service");
        signal(&owner.identity(), SIGKILL);
        world.await_gone("db");
        assert!(!is_alive(&server), "{rest}");
    }
}

#[test]
fn a_command_that_exits_0_because_it_is_stopped_publishes_nothing() {
    for (options, cause) in [(&["--kill-after", "6s"][..], "timeout"), (&[], "killed")] {
        let world = World::new();
        let rest = "trap 'exit 0' HUP TERM; echo ready; wait; sleep 9999";
        let server = launch(&world, &[ENVIRONMENT, options].concat(), rest);
        world.await_output("db", "ready");
        if cause == "killed" {
            world.ok(&["kill", "db"]);
        }
        let status = world.await_gone("db");
        assert_eq!(
            json!([
                status["exit"]["code"],
                status["exit"]["cause"],
                status["service"],
                is_alive(&server)
            ]),
            json!([0, cause, false, false])
        );
    }
}

#[test]
fn a_server_that_cannot_be_published_stays_the_sessions() {
    let world = World::new();
    let (owner, pid) = bystander(&world);
    // The record is replaced through this name, so nobody can write it any more, not even root.
    let rest = "until mkdir $PTYHOST_DIR/sessions/$PTYHOST_SESSION/record.new; do :; done";
    let server = launch(&world, &[ENVIRONMENT, &["--owner", &pid]].concat(), rest);
    world.ok(&["wait", "db"]);
    assert_eq!(
        (world.events("db", "publish-failed").len(), world.json(&["services"])),
        (1, json!([]))
    );
    signal(&owner.identity(), SIGKILL);
    assert_eq!((&world.await_gone("db")["state"], is_alive(&server)), (&json!("exited"), false));
}

#[test]
fn a_service_is_listed_and_stopped_after_its_host_has_gone() {
    let world = World::new();
    let server = publish(&world, &[]);
    kill_host(&world);
    assert_eq!(world.json(&["services"])[0]["name"], "db");
    world.run(&["rm", "db"]).fails(4, "kill it first");
    world.ok(&["kill", "db"]);
    assert!(is_alive(&server));
    world.sh("TZ=Pacific/Auckland ptyhost services stop --all").ok();
    assert!(!is_alive(&server));
    assert_eq!(world.status("db")["leftovers_stop"]["coverage"], "partial");
}

#[test]
fn a_stranger_with_a_services_pid_is_not_listed_or_signalled() {
    let world = World::new();
    let server = publish(&world, &[]);
    kill_host(&world);
    signal(&server, SIGKILL);
    let (stranger, _) = bystander(&world);
    world.edit_record("db", |record| {
        record["leftovers"][0]["identity"]["pid"] = stranger.child.id().into();
        record["program"]["pid"] = stranger.child.id().into();
    });
    assert_eq!(world.json(&["services"]), json!([]));
    world.ok(&["services", "stop", "db"]);
    assert!(is_alive(&stranger.identity()));
}

#[test]
fn stopping_the_session_that_started_a_service_spares_it_with_or_without_its_host() {
    for hostless in [false, true] {
        let world = World::new();
        let service = "sh -c 'sleep 9999 & echo $! >child; wait' &";
        world.start_with(
            "agent",
            &["--env", &format!("SERVICE={service}")],
            &format!(r#"ptyhost run --name db --lifetime environment -- sh -c "$SERVICE"; echo up; {FOREVER}"#),
        );
        world.await_output("agent", "up");
        let child = world.pid_in("child");
        if hostless {
            kill_host(&world);
        }
        world.ok(&["kill", "agent"]);
        world.await_gone("agent");
        assert!(is_alive(&child), "hostless: {hostless}");
        world.ok(&["services", "stop", "db"]);
        assert!(!is_alive(&child));
    }
}
