//! What a session takes from its creator, and what it must not take or give away.

use crate::support::*;

#[test]
fn each_session_has_its_own_creators_environment_directory_umask_and_limits() {
    let world = World::new();
    world.sh("mkdir a; cd a; CANARY=first; export CANARY; umask 077; ptyhost new one -- sleep 9999; rmdir ../a").ok();
    let report =
        r#"echo "${CANARY-unset} $(umask) $(pwd -P) $(ulimit -Sn) $A ${B-unset} $PTYHOST_SESSION""#;
    let ran = world.sh(&format!("umask 027; ulimit -Sn 300; B=1 ptyhost run --name two --env A=x=y --unset B -- bash -c '{report}'"));
    let (here, id) = (world.path("").canonicalize().unwrap(), world.status("two")["id"].clone());
    assert_eq!(
        ran.ok(),
        format!("unset 0027 {} 300 x=y unset {}", here.display(), id.as_str().unwrap())
    );
    for process in ["keeper_pid", "server_pid"] {
        let cwd = std::fs::read_link(format!("/proc/{}/cwd", world.process("one", process).pid));
        assert_eq!(cwd.unwrap(), std::path::Path::new("/"));
    }
}

#[test]
fn no_descriptor_leaks_into_the_host_or_the_program() {
    let world = World::new();
    for kind in ["--size=80x24", "--no-tty"] {
        // This returns only if the host holds none of the caller's pipe.
        let id = world
            .sh(&format!("x=$(ptyhost new {kind} -- sleep 9999 2>&1 9>&1 77>&1); echo $x"))
            .ok();
        let fds = format!("ls /proc/{}/fd", world.process(&id, "pid").pid);
        eventually("only stdio is open", || world.sh(&fds).ok() == "0\n1\n2");
    }
}

#[test]
fn ignored_and_blocked_signals_are_not_inherited() {
    let world = World::new();
    let launcher = "import os, signal as s, sys
for n in (s.SIGINT, s.SIGQUIT, s.SIGHUP, s.SIGPIPE, s.SIGTSTP, s.SIGCHLD, 40): s.signal(n, s.SIG_IGN)
s.pthread_sigmask(s.SIG_BLOCK, [s.SIGUSR1, s.SIGTERM, s.SIGCHLD])
os.execvp('ptyhost', 'ptyhost run --tty -- grep -E ^Sig(Ign|Blk) /proc/self/status'.split())";
    let masks = Running::start(world.program("python3").args(["-c", launcher])).finish().ok();
    assert_eq!(masks, "SigBlk:\t0000000000000000\r\nSigIgn:\t0000000000000000");
}

#[test]
fn secrets_stay_off_the_disk_and_files_are_private() {
    let world = World::new();
    let start = "umask 000; PTYHOST_TRACE=$T/trace FAKE=canary1 ptyhost new pw --env OTHER=canary3 -- bash -c 'read -rs x; echo done; read'";
    world.sh(start).ok();
    world.ok(&["wait", "pw", "--input"]);
    world.ok(&["send", "pw", "canary2", "--enter"]);
    world.await_output("pw", "done");
    let host = world.process("pw", "keeper_pid").pid;
    assert_eq!(
        world
            .sh(&format!(
                "find state -perm /077 ! -type l; grep -a -e canary -e read /proc/{host}/cmdline"
            ))
            .text(),
        ""
    );
    world.ok(&["kill", "pw"]);
    world.await_gone("pw");
    assert_eq!(
        world.sh("grep -rl canary state trace; find state trace -perm /077 ! -type l").text(),
        ""
    );
    assert!(world.read("trace").contains("Exited"));
}

#[test]
fn leaving_types_nothing() {
    let world = World::new();
    world.start("s", "stty raw -echo; echo ready; exec cat >in");
    world.await_output("s", "ready");
    let mut terminal = world.attach("s");
    terminal.type_in("abc");
    eventually("it is read", || world.read("in") == "abc");
    signal(&terminal.identity(), SIGKILL);
    world.attach("s").detach();
    let mut viewer = world.spawn(&["attach", "s", "--json", "--read-only"]);
    viewer.tell(json!({"type": "input", "seq": 1, "data": "eHg="}));
    assert_eq!(viewer.message("error")["error"]["code"], "refused");
    viewer.finish().ok();
    world.ok(&["send", "s"]);
    world.ok(&["repair", "s"]);

    world.ok(&["send", "s", "."]);
    eventually("the last input is read", || world.read("in").ends_with('.'));
    assert_eq!(world.read("in"), "abc.");
}

#[test]
fn a_host_with_no_client_never_wakes_and_exits_after_its_program() {
    let world = World::new();
    world.start("s", &format!("seq 50000; exec <&- >&- 2>&-; {FOREVER}"));
    world.start("clock", FOREVER);
    signal(&world.attach("s").identity(), SIGKILL);
    let host = [world.process("s", "keeper_pid"), world.process("s", "server_pid")];
    let switches = || {
        world
            .sh(&format!("grep ctxt_switches /proc/{{{},{}}}/status", host[0].pid, host[1].pid))
            .ok()
    };
    eventually("both sleep through three seconds", || {
        let before = switches();
        world.ok(&["wait", "clock", "--quiet", "3s"]);
        switches() == before
    });
    signal(&world.process("s", "pid"), SIGKILL);
    eventually("the host exits", || !host.iter().any(is_alive));
}

#[test]
fn a_client_exits_when_its_terminal_goes() {
    let world = World::new();
    world.start("inner", FOREVER);
    // With SIGHUP ignored, only the terminal itself can tell it.
    world.start("outer", "trap '' HUP; exec ptyhost attach inner");
    world.status_when("inner", "it is attached", |status| status["clients"] != json!([]));
    let [client, keeper, server] =
        ["pid", "keeper_pid", "server_pid"].map(|field| world.process("outer", field));
    [keeper, server].iter().for_each(|process| signal(process, SIGKILL));
    eventually("the client exits", || !is_alive(&client));
    world.status_when("inner", "it is detached", |status| {
        status["clients"] == json!([]) && status["state"] == "running"
    });
}

mod as_root {
    use std::io::Read;

    use super::*;

    #[test]
    fn an_ordinary_user_has_all_of_it_and_nobody_else_gets_in() {
        let world = World::of_nobody();
        assert_eq!(world.ok(&["run", "--", "id", "-u"]), NOBODY.to_string());
        let id = world.ok(&["new", "sh", "--", "dash"]);
        // Under Yama only the keeper may see what dash is waiting for.
        world.ok(&["wait", "sh", "--idle"]);
        let mut terminal = world.attach("sh");
        terminal.type_in("echo $((6 * 7))\r");
        terminal.await_text("42");
        terminal.detach();

        // No file mode stops root, so the server has to.
        let mut answer = Vec::new();
        std::os::unix::net::UnixStream::connect(world.folder(&id).join("socket"))
            .unwrap()
            .read_to_end(&mut answer)
            .unwrap();
        assert!(String::from_utf8_lossy(&answer).contains("belongs to another user"));
        let mut as_root = World::new();
        as_root.state = world.state.clone();
        as_root.run(&["ls"]).fails(1, "belongs to another user (uid 65534");
        as_root.run(&["new"]).fails(1, "belongs to another user");
        assert_eq!(world.json(&["kill", "sh"])["exit"]["by"]["uid"], NOBODY);
    }

    #[test]
    fn a_directory_that_cannot_be_written_is_named() {
        let world = World::of_nobody();
        world.sh("mkdir -m 500 state").ok();
        world.run(&["new", "s"]).fails(1, "state: Permission denied");
        assert_eq!(world.ok(&["ls", "--json"]), "[]");
    }
}
