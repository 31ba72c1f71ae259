//! `--on` and `--via`, against a real sshd on a loopback port.

use crate::support::*;

#[track_caller]
fn assert_every_verb_works(world: &World, route: [&str; 2]) {
    let run = |args: &[&str]| world.run(&[&route, args].concat());
    let ok = |args: &[&str]| run(args).ok();
    let json =
        |args: &[&str]| serde_json::from_str::<Value>(&ok(&[&["--json"], args].concat())).unwrap();

    let id = ok(&[
        "new",
        "first",
        "--",
        "sh",
        "-c",
        "trap 'echo caught' USR1; while :; do read x && echo got $x; done",
    ]);
    assert!(world.path("far/sessions").join(&id).is_dir());
    ok(&["rename", "first", "s"]);
    ok(&["label", "s", "a=1"]);
    ok(&["resize", "s", "90x20"]);
    ok(&["send", "s", "it", "--enter"]);
    ok(&["wait", "s", "--for", "got it"]);
    assert_eq!([ok(&["screen", "s"]), ok(&["logs", "s"])], ["it\ngot it"; 2]);
    ok(&["signal", "s", "USR1"]);
    ok(&["wait", "s", "--for", "caught"]);
    let hold = ok(&["hold", "s", "--reason", "a test"]);
    run(&["kill", "s", "--if-idle"]).fails(4, "a test");
    ok(&["release", "s", &hold]);
    ok(&["report", "blocked", "why", "--session", "s"]);
    ok(&["adopt", "s", "--no-owner"]);
    ok(&["repair", "s"]);
    let status = json(&["status", "s"]);
    assert_eq!(
        json!([status["id"], status["cols"], status["attention"]["text"]]),
        json!([id, 90, "why"])
    );
    assert_eq!(json(&["ls", "--label", "a=1"])[0]["host"], route[1]);
    assert!(ok(&["events", "s"]).contains("server replaced"));

    let mut terminal = world.terminal(80, 24, &[&route[..], &["attach", "s"]].concat());
    terminal.await_text("got it");
    ok(&["detach", "s"]);
    assert_eq!(terminal.exit_code(), 0);
    assert_eq!(json(&["kill", "s"])["exit"]["cause"], "killed");
    assert_ne!(ok(&["restart", "s"]), id);
    ok(&["rm", &id]);
    run(&["status", &id]).fails(3, &id);

    let mut job =
        world.spawn(&[&route[..], &["run", "--", "sh", "-c", "tr a-z A-Z; exit 7"]].concat());
    job.tell("piped");
    let job = job.finish();
    assert_eq!((job.code, job.text()), (7, "PIPED\n".to_owned()));
    ok(&["exec", "shell", "--", "kept=yes"]);
    assert_eq!(ok(&["exec", "shell", "--", "echo $kept"]), "yes");
    ok(&["run", "--name=served", "--lifetime=environment", "--", "sh", "-c", "sleep 9999 &"]);
    assert_eq!(json(&["services"])[0]["name"], "served");
    ok(&["services", "stop", "--all"]);
    ok(&["prune"]);
    assert_eq!(json(&["ls"]).as_array().unwrap().len(), 2);
    ok(&["doctor"]);

    run(&["new", "--owner", &std::process::id().to_string()]).fails(2, "on this machine");
    assert_eq!(world.json(&["ls"]), json!([]));
}

#[test]
fn every_verb_works_through_ssh() {
    assert_every_verb_works(&Machine::new().world, ["--on", "box"]);
}

#[test]
fn every_verb_works_through_any_command() {
    assert_every_verb_works(&World::new(), ["--via", "env PTYHOST_DIR=$T/far"]);
}

#[test]
fn no_argument_is_interpreted_by_a_shell() {
    let machine = Machine::new();
    let words =
        ["$(touch $T/ran)", "`touch $T/ran`; touch $T/ran", "a  'b\" \\", "*", "\n", "", "-x"];
    let options = ["run", "--name", "$(id) 'x", "--label", "k=;touch $T/ran", "--env", "V=$HOME"];
    let job = ["--", "sh", "-c", r#"printf '<%s>' "$V" "$@""#, "sh"];
    let printed = machine.ok(&[&options[..], &job, &words].concat());
    assert_eq!(printed, format!("<$HOME><{}>", words.join("><")));
    assert_eq!(machine.ok(&["logs", "$(id) 'x"]), printed);
    machine.world.run(&["--on=-oProxyCommand=touch $T/ran", "ls"]).fails(2, "not a host");
    assert!(!machine.world.path("ran").exists());
}

#[test]
fn a_failure_to_get_there_names_its_cause() {
    let machine = Machine::new();
    let world = &machine.world;
    world.run(&["--on", "locked", "ls"]).fails(1, "Permission denied");
    world.run(&["--on", "locked", "wait", "s"]).fails(125, "Permission denied");
    world
        .sh("cp sshd_config usual; echo 'ForceCommand echo Welcome; ptyhost bridge' >>sshd_config")
        .ok();
    world.run(&["--on", "box", "ls"]).fails(1, r#"printed "Welcome"#);
    world.sh("sed 's| PATH=.*| PATH=/nowhere|' usual >sshd_config").ok();
    world.run(&["--on", "box", "ls"]).fails(1, "not found on its PATH");
    machine.cut();
    let failure = world.run(&["--on", "box", "ls", "--json"]).stdout;
    assert_eq!(serde_json::from_slice::<Value>(&failure).unwrap()["error"]["code"], "link");
}

#[test]
fn logs_wait_and_run_lose_nothing_to_a_cut_link() {
    let machine = Machine::new();
    let script =
        "until [ -e $T/stop ]; do echo $((++n)); sleep 0.002; done; echo $n >$T/count; exit 9";
    let run = machine.spawn(&["run", "--name", "s", "--", "bash", "-c", script]);
    eventually("it runs", || !run.stdout().is_empty());
    let (logs, mut events) =
        (machine.spawn(&["logs", "s", "-f"]), machine.spawn(&["events", "s", "-f", "--json"]));
    let wait = machine.spawn(&["wait", "s"]);
    events.lines_until("its start", |event| event["kind"] == "started");
    // A wait shows nothing, but is under way once its bridge is connected to the server.
    let server = machine.there("status s --json");
    let server = identity(&serde_json::from_str::<Value>(&server).unwrap()["server_pid"]);
    let connections = || {
        let sockets = std::fs::read_to_string("/proc/net/unix").unwrap();
        let is_open = |inode: &str| {
            let mut open = std::fs::read_dir(format!("/proc/{}/fd", server.pid)).unwrap().flatten();
            open.any(|fd| {
                fd.path().read_link().is_ok_and(|to| to.ends_with(format!("socket:[{inode}]")))
            })
        };
        let named = sockets.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        named.filter(|fields| fields.len() > 7 && fields[5] == "03" && is_open(fields[6])).count()
    };
    for _ in 0..2 {
        machine.mend();
        let before = [&run, &logs].map(|reader| reader.stdout().len());
        eventually("all are connected", || connections() >= 3);
        eventually("they read on", || {
            run.stdout().len() > before[0] && logs.stdout().len() > before[1]
        });
        machine.cut();
    }
    machine.world.sh("touch stop").ok();
    let count: u32 = machine.world.await_file("count").parse().unwrap();
    machine.mend();

    let whole: String = (1..=count).map(|line| format!("{line}\n")).collect();
    let [run, logs, wait, events] = [run, logs, wait, events].map(Running::finish);
    assert_eq!([run.code, logs.code, wait.code, events.code], [9, 0, 9, 0], "{}", wait.stderr);
    assert_eq!([run.text(), logs.text()], [&whole[..]; 2]);
    assert_eq!(events.text().trim(), machine.there("events s --json"));
}

#[test]
fn a_job_that_is_not_recorded_and_ends_while_the_link_is_down_loses_nothing() {
    let machine = Machine::new();
    let script = "echo up; until [ -e $T/go ]; do sleep 0.02; done; seq 20000; exit 9";
    let run = machine.spawn(&["run", "--name", "s", "--no-record", "--", "sh", "-c", script]);
    eventually("it runs", || !run.stdout().is_empty());
    // The host then takes all of the output for delivered, though it is only on its way.
    let ssh = machine.world.processes().into_iter().find(|stat| stat.name == "ssh").unwrap();
    signal(&ssh.identity(), SIGSTOP);
    machine.world.sh("touch go; PTYHOST_DIR=$T/far ptyhost wait s").fails(9, "");
    machine.cut();
    signal(&ssh.identity(), SIGKILL);
    machine.world.start("clock", FOREVER);
    machine.world.ok(&["wait", "clock", "--quiet", "1s"]);
    machine.mend();

    let ran = run.finish();
    assert!(
        ran.code == 9 && ran.stdout == machine.world.sh("echo up; seq 20000").stdout,
        "{}",
        ran.stderr
    );
    machine.there("rm s");
}

#[test]
fn a_far_reader_that_leaves_in_a_flood_keeps_nothing_waiting() {
    let machine = Machine::new();
    for _ in 0..5 {
        let run = "ptyhost --on box run --name s --no-record --log-limit 256k -- seq 1000000";
        assert_eq!(machine.world.sh(&format!("{run} | head -n 1")).ok(), "1");
        machine.there("wait s");
        machine.there("rm s");
    }
}

#[test]
fn an_interactive_run_can_be_left_while_its_link_is_down() {
    let machine = Machine::new();
    let job = ["--on", "box", "run", "--tty", "--", "sh", "-c", "read x; echo got $x; read x"];
    let mut terminal = machine.world.terminal(80, 24, &job).painted();
    terminal.type_in("it\r");
    terminal.await_text("got it");
    machine.cut();
    terminal.await_text("Ctrl-C leaves");
    terminal.type_in("\x03");
    assert_eq!(terminal.exit_code(), 130);
    terminal.await_text("the job goes on");
}

#[test]
fn the_reader_behind_a_silent_link_gives_way_to_its_successor() {
    let machine = Machine::new();
    let script = "echo up; until [ -e $T/go ]; do sleep 0.02; done; seq 500000";
    let run = machine.spawn(&["run", "--log-limit", "64k", "--", "sh", "-c", script]);
    eventually("it runs", || !run.stdout().is_empty());
    let is_bridge = |stat: &ptyhost_system::process::Stat| {
        stat.name == "ptyhost" && ptyhost_system::os::arguments(stat.pid).ends_with(b"bridge\0")
    };
    signal(&machine.world.processes().into_iter().find(is_bridge).unwrap().identity(), SIGSTOP);
    machine.world.sh("touch go").ok();
    assert!(run.finish().ok() == machine.world.sh("echo up; seq 500000").ok());
}

#[test]
fn what_is_typed_at_a_silent_link_arrives_whole_after_a_key_that_was_lost() {
    let machine = Machine::new();
    machine.there("new s -- sh -c 'stty raw -echo; echo READY; exec cat >got'");
    let mut terminal = machine.world.terminal(80, 24, &["--on", "box", "attach", "s"]);
    terminal.await_text("READY");
    let status: Value = serde_json::from_str(&machine.there("status s --json")).unwrap();
    let bridge = identity(&status["clients"][0]["pid"]);
    signal(&bridge, SIGSTOP);
    terminal.type_in("?");
    terminal.await_text("the link dropped");
    terminal.type_in("rm x");
    eventually("it is read", || ptyhost_system::os::unread_bytes(&terminal.slave) == 0);
    signal(&bridge, SIGKILL);
    eventually("it arrives", || machine.world.read("got") == "rm x");
}

#[test]
fn an_attach_calls_a_cut_link_unknown_and_resumes() {
    let machine = Machine::new();
    machine.there(
        "new s --size 80x24 -- sh -c 'stty -echo; echo READY; while read n; do seq $n; done'",
    );
    let mut terminal = machine.world.terminal(80, 24, &["--on", "box", "attach", "s"]);
    let (mut frontend, mut watch) =
        (machine.spawn(&["attach", "s", "--json"]), machine.spawn(&["ls", "--watch", "--json"]));
    terminal.await_text("READY");
    frontend.message("repaint");
    watch.lines_until("the snapshot", |status| status["liveness"] == "responsive");

    machine.cut();
    terminal.await_text("the link dropped");
    frontend.lines_until("it is unknown", |line| line["state"] == "unknown");
    watch.lines_until("it is unknown", |status| status["liveness"] == "unknown");
    terminal.type_in("3\r");
    machine.there("send s 100 --enter");
    machine.there("wait s --for '^100$'");
    machine.mend();

    terminal.await_text("100\n1\n2\n3");
    let lines = frontend.lines_until("a repaint", |line| line["type"] == "repaint");
    assert!(lines.iter().any(|line| line["type"] == "gap"));
    assert!(lines.iter().all(|line| line["state"] != "unresponsive"));
    watch.lines_until("it is back", |status| status["liveness"] == "responsive");
    // What scrolled by meanwhile is in the scrollback.
    let numbers = (1..=100).chain(1..=3).map(|number| number.to_string());
    let wanted: Vec<String> = ["READY".to_owned()].into_iter().chain(numbers).collect();
    assert_eq!(lines_of(&xterm(80, 24, [&terminal.raw()])[0]), wanted);
}

#[test]
fn an_attach_gets_the_last_lines_of_a_job_that_ended_while_the_link_was_down() {
    let machine = Machine::new();
    machine.there("new s -- sh -c 'stty -echo; echo 0; read n; seq $n; exit 4'");
    let mut terminal = machine.world.terminal(80, 24, &["--on", "box", "attach", "s"]);
    terminal.await_text("0");
    machine.cut();
    machine.there("send s 100 --enter");
    eventually("its host has gone", || machine.there("status s --json").contains(r#""gone""#));
    machine.mend();

    assert_eq!(terminal.exit_code(), 4);
    terminal.await_text("exited with code 4");
    let lines = lines_of(&xterm(80, 24, [&terminal.raw()])[0]);
    assert_eq!(lines[..lines.len() - 1], Vec::from_iter((0..=100).map(|line| line.to_string())));
}

#[test]
fn ctrl_c_reaches_a_remote_job_though_it_ends_ssh_too() {
    let machine = Machine::new();
    let script = "trap 'echo caught $((++n)); [ $n = 1 ] || exit 6' INT; echo READY; while :; do sleep 0.05; done";
    let mut terminal =
        machine.world.terminal(80, 24, &["--on", "box", "run", "--", "bash", "-c", script]);
    terminal.await_text("READY");
    terminal.type_in("\x03");
    terminal.await_text("caught 1");
    terminal.type_in("\x03");
    assert_eq!(terminal.exit_code(), 6);
    assert!(!terminal.screen().contains("ptyhost:"), "{}", terminal.screen());
}

#[test]
fn a_silent_link_is_unknown_and_a_silent_host_behind_a_live_one_is_unresponsive() {
    let machine = Machine::new();
    machine.there("new s -- sleep 9999");
    let mut frontend = machine.spawn(&["attach", "s", "--json"]);
    frontend.message("repaint");
    let status: Value = serde_json::from_str(&machine.there("status s --json")).unwrap();
    let bridge = identity(&status["clients"][0]["pid"]);
    signal(&bridge, SIGSTOP);
    assert_eq!(frontend.message("liveness")["state"], "unknown");
    assert_eq!(frontend.message("liveness")["state"], "responsive");
    signal(&bridge, SIGKILL);

    ["keeper_pid", "server_pid"]
        .iter()
        .for_each(|field| signal(&identity(&status[field]), SIGSTOP));
    assert_eq!(frontend.message("liveness")["state"], "unresponsive");
}

#[test]
fn ls_and_top_take_several_machines_and_name_one_that_fails() {
    let machine = Machine::new();
    let world = &machine.world;
    machine.there("new far -- sleep 9999");
    world.start("near", FOREVER);
    let routes = ["--on", "box", "--on", "locked", "--via", "env"];
    let listed = world.run(&[&routes[..], &["ls", "--json"]].concat());
    let all: Vec<Value> = serde_json::from_slice(&listed.stdout).unwrap();
    let places: Vec<_> = all.iter().map(|status| json!([status["host"], status["name"]])).collect();
    assert_eq!(json!(places), json!([["box", "far"], ["env", "near"]]));
    listed.fails(1, "locked: ");
    world.run(&[&routes[..], &["kill", "far"]].concat()).fails(2, "only ls and top");

    let mut top = world.terminal(80, 24, &[&routes[..], &["top"]].concat());
    ["box:far   working", "env:near  working", "NOT SHOWN: locked"]
        .iter()
        .for_each(|text| top.await_text(text));
    top.type_in("j");
    top.await_text("> env:near");
    machine.cut();
    top.await_text("box:far   UNKNOWN");
    top.await_text("NOT SHOWN: locked");
}
