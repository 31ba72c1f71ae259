//! `kill` and `status` get through a crowd of clients, and past a host that cannot serve.

use std::os::unix::net::UnixStream;

use ptyhost_client::{ReadEvent, ReadFrom, ReadOptions, ReadUntil};

use crate::support::*;

#[test]
fn more_followers_than_there_is_room_for_keep_out_neither_status_nor_kill() {
    ptyhost_system::os::raise_limit(nix::sys::resource::Resource::RLIMIT_NOFILE);
    for (limit, crowd) in [("ulimit -n 64;", 60), ("", 1030)] {
        let world = World::new();
        let id = world.sh(&format!("{limit} ptyhost new s -- sh -c 'seq 100; exec cat'")).ok();
        let session = world.client().session(id.parse().unwrap());
        block_on(async {
            let (mut followers, mut refused) = (Vec::new(), 0);
            for _ in 0..crowd {
                let options = ReadOptions {
                    from: ReadFrom::Last(0),
                    until: ReadUntil::Exit,
                    lossless: false,
                };
                let mut follower = session.read(options);
                loop {
                    match follower.next().await {
                        Ok(Some(ReadEvent::Began(_))) => break followers.push(follower),
                        Ok(event) => assert!(event.is_some()),
                        Err(error) => {
                            break refused +=
                                usize::from(error.to_string().contains("no descriptors"));
                        }
                    }
                }
            }
            assert!(refused > 0 && followers.len() + refused == crowd);
            // These never say anything.
            let connect = |_| UnixStream::connect(world.folder(&id).join("socket")).unwrap();
            let _silent: Vec<_> = (0..12).map(connect).collect();
            world.process("s", "server_pid");
            let exit = &world.json(&["kill", "s"])["exit"];
            assert_eq!(pick(exit, "signal coverage"), json!([1, "full"]));
        });
    }
}

#[test]
fn more_senders_than_there_is_room_for_lose_no_input() {
    let world = World::new();
    let job = "stty raw -echo; mkfifo go; echo ready; read x <go; exec cat >got";
    world.sh(&format!("ulimit -n 64; ptyhost new s -- sh -c '{job}'")).ok();
    world.await_output("s", "ready");
    let (long, short) = ("a".repeat(100_000), "b".repeat(10));
    let mut senders = vec![world.spawn(&["send", "s", &long])];
    world.status_when("s", "it is stuck", |status| status["work"].to_string().contains("unread"));
    senders.extend((0..12).map(|_| world.spawn(&["send", "s", &short])));
    world.start("clock", FOREVER);
    world.ok(&["wait", "clock", "--quiet", "1s"]);
    world.sh("echo >go").ok();
    senders.into_iter().for_each(|sender| drop(sender.finish().ok()));
    eventually("all has arrived", || world.read("got") == long.clone() + &short.repeat(12));
}

#[test]
fn a_session_for_which_no_server_can_start_is_still_shown_and_stopped() {
    for fault in ["prlimit --nofile=8 --pid", "kill -STOP"] {
        let world = World::new();
        let hidden = "setsid -f env -i T=$T sh -c 'echo $$ >job; exec sleep 9999'";
        world.start("s", &format!("echo last words; {hidden}; {FOREVER}"));
        world.await_output("s", "last words");
        world.await_file("job");
        let [keeper, server] = ["keeper_pid", "server_pid"].map(|field| world.process("s", field));
        world.sh(&format!("{fault} {}", keeper.pid)).ok();
        signal(&server, SIGKILL);
        assert_eq!(pick(&world.status("s"), "state liveness"), json!(["running", "unresponsive"]));

        let status = world.json(&["kill", "s", "--reason", "enough"]);
        assert_eq!(pick(&status["exit"], "cause reason"), json!(["killed", "enough"]));
        eventually("no process is left", || world.processes().is_empty());
        assert_eq!(world.ok(&["logs", "s"]), "last words");
    }
}
