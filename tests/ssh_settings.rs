//! `--on` works with the ssh settings that people have, and leaves their other connections alone.

use crate::support::*;

/// A machine whose client has these settings too.
fn machine_with(settings: &str) -> Machine {
    let machine = Machine::new();
    machine.world.sh(&format!("cat >>ssh_config <<END\n{settings}\nEND")).ok();
    machine
}

#[test]
fn settings_that_are_meant_for_a_login_are_overridden() {
    for settings in [
        "RemoteCommand tmux attach",
        "RequestTTY force",
        "PermitLocalCommand yes\nLocalCommand echo welcome",
    ] {
        let machine = machine_with(settings);
        assert_eq!(machine.ok(&["run", "--", "printf", r"a\n~.\r\nb"]), "a\n~.\r\nb", "{settings}");
    }
}

#[test]
fn a_session_uses_the_agent_of_the_login_that_is_there_now() {
    let machine = machine_with("ForwardAgent yes\nIdentityAgent $T/agent");
    let world = &machine.world;
    let _agent = Running::start(world.program("ssh-agent").args(["-D", "-a", "agent"]));
    eventually("it has the key", || world.sh("SSH_AUTH_SOCK=agent ssh-add stranger").code == 0);
    machine.ok(&[
        "new",
        "s",
        "--",
        "sh",
        "-c",
        "while read x; do ssh-add -l >/dev/null; echo $x $?; done",
    ]);
    let mut terminal = world.terminal(80, 24, &["--on", "box", "attach", "s"]).painted();
    terminal.type_in("first\r");
    terminal.await_text("first 0");
    machine.cut();
    terminal.await_text("the link dropped");
    machine.mend();
    terminal.type_in("again\r");
    terminal.await_text("again 0");

    for _ in 0..2 {
        assert!(machine.ok(&["exec", "shell", "--", "ssh-add -l"]).contains("ED25519"));
    }
}

#[test]
fn what_ssh_says_is_shown_while_it_logs_in_and_never_stops_it_later() {
    let machine = Machine::new();
    let world = &machine.world;
    let proxy = r#"echo 'visit https://login.example' >&2; until [ -e visited ]; do sleep 0.02; done
        exec python3 -c 'import os, socket, sys; s = socket.create_connection((sys.argv[1], int(sys.argv[2])))
if os.fork():
    while data := s.recv(65536): os.write(1, data)
else:
    while data := os.read(0, 65536): s.sendall(data)
    s.shutdown(socket.SHUT_WR)' "$@""#;
    std::fs::write(world.path("proxy"), proxy).unwrap();
    world.sh(r#"cp ssh_config direct; echo "ProxyCommand sh $T/proxy %h %p" >>ssh_config"#).ok();
    let mut terminal = world.terminal(80, 24, &["--on", "box", "ls"]);
    terminal.await_text("box: visit https://login.example");
    world.sh(">visited").ok();
    assert_eq!(terminal.exit_code(), 0);

    // ssh stops reading the link once it cannot pass the far end's stderr on.
    let noisy = "ForceCommand (until [ -e go ]; do sleep 0.02; done; seq 900000 >&2; >said) & ptyhost bridge";
    world.sh(&format!("cp direct ssh_config; echo '{noisy}' >>sshd_config")).ok();
    let run = machine.spawn(&[
        "run",
        "--",
        "sh",
        "-c",
        ">go; until [ -e said ]; do sleep 0.02; done; echo through",
    ]);
    assert_eq!(run.finish().ok(), "through");
}

#[test]
fn connections_that_share_ours_outlast_it() {
    for (words, key) in [
        ("--on box attach s", r"C-\"),
        ("--on box logs s -f", "C-c"),
        ("--via 'ssh box' attach s", r"C-\"),
    ] {
        let machine = machine_with("ControlMaster auto\nControlPath $T/shared");
        let world = &machine.world;
        machine.there("new s -- sh -c 'echo READY; read x'");
        world.start("terminal", "exec bash --norc");
        world.ok(&["send", "terminal", &format!("ptyhost {words}"), "--enter"]);
        world.await_output("terminal", "READY");
        world.sh("ssh -O check box").ok();
        let mut own = Running::start(
            world.program("ssh").args(["box", "cat"]).stdin(std::process::Stdio::piped()),
        );
        own.tell("before");
        eventually("it is connected", || !own.stdout().is_empty());

        world.ok(&["send", "terminal", "--key", key]);
        world.status_when("terminal", "it has left", |status| {
            status["foreground"]["command"] == "bash"
        });
        own.tell("after");
        assert_eq!(own.finish().ok(), "before\nafter");
        eventually("the shared connection closes", || !world.path("shared").exists());
    }
}
