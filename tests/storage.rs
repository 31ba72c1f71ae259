//! Deleted, damaged, full and far-away state directories cost a request or a recording, never a job.

use std::fs;

use crate::recovery::kill_server;
use crate::support::*;

#[test]
fn a_deleted_socket_is_bound_again_and_outlasts_the_next_server() {
    let world = World::new();
    let socket = world.folder(&world.start("s", "echo here; read")).join("socket");
    world.await_output("s", "here");
    for _ in 0..3 {
        fs::remove_file(&socket).unwrap();
        assert_eq!(world.ok(&["screen", "s"]), "here");
    }
    kill_server(&world);
    world.attach("s").await_text("here");
}

#[test]
fn a_deleted_state_directory_is_put_back_with_the_output_and_displaces_nobody() {
    let world = World::new();
    let ids = ["s", "taken"].map(|name| world.start(name, "seq 20000; exec cat"));
    ids.iter().for_each(|id| world.await_output(id, "^20000"));
    let (mut terminal, frozen) = (world.attach("s"), world.process("taken", "server_pid"));
    signal(&frozen, SIGSTOP);
    eventually("it is deleted", || fs::remove_dir_all(&world.state).is_ok());
    let newcomer = world.start("taken", FOREVER);
    signal(&frozen, SIGCONT);
    terminal.type_in("still here\r");
    terminal.await_text("still here\nstill here");

    eventually("they are put back", || {
        ids.iter().all(|id| world.run(&["events", id]).text().contains("put back"))
    });
    assert_eq!(
        (world.json(&["ls"]).as_array().unwrap().len(), &world.status("taken")["id"]),
        (3, &json!(newcomer))
    );
    kill_server(&world);
    assert_eq!(world.ok(&["logs", "s"]).lines().count(), 20002);
    world.run(&["rm", "s"]).fails(4, "still running");
    assert_eq!(world.json(&["kill", "s"])["exit"]["cause"], "killed");
}

#[test]
fn a_renamed_state_directory_is_put_back() {
    for moved in ["state", ".local/state/ptyhost", ".local/state/ptyhost/*"] {
        let world = World::new();
        let setting = if moved == "state" { "" } else { "unset PTYHOST_DIR;" };
        let run = |words: &str| world.sh(&format!("{setting} ptyhost {words}"));
        run("new s -- sh -c 'echo here; read x'").ok();
        run("wait s --quiet 1s").ok();
        world.sh(&format!("for path in {moved}; do mv $path $path.old; done")).ok();
        eventually("it is put back", || run("logs s").text() == "here\n");
        run("kill s").ok();
    }
}

#[test]
fn removing_a_session_takes_its_words_out_of_the_shared_log_and_moves_no_cursor() {
    let world = World::new();
    let script = r"printf '\e]9;%s\a' $W; ptyhost report blocked $W; echo ready; read";
    world.start_with("s", &["--env", "W=canary"], script);
    world.start("other", FOREVER);
    world.await_output("s", "ready");
    world.ok(&["label", "s", "canary=canary"]);
    world.ok(&["hold", "s", "--reason", "canary"]);
    world.ok(&["label", "other", "kept=yes"]);
    world.ok(&["kill", "s", "--reason", "canary"]);
    let outline = || -> Vec<Value> {
        let entry = |line| pick(&serde_json::from_str(line).unwrap(), "cursor kind session at");
        world.ok(&["events", "--all", "--json"]).lines().map(entry).collect()
    };
    let before = outline();
    world.ok(&["rm", "s"]);
    assert_eq!(world.sh("grep -rls canary state").text(), "");
    assert_eq!(outline()[..before.len()], before);
    assert!(world.ok(&["events", "--all"]).contains("removed: asked by ptyhost"));
    let rest = world.ok(&["events", "--all", "--json", "--from", &before[2][0].to_string()]);
    assert!(rest.lines().count() == before.len() - 2 && rest.contains("kept"), "{rest}");
}

#[test]
fn a_session_counts_for_the_blocks_that_it_takes() {
    let world = World::new();
    let id = world.start("s", "echo hi");
    world.await_gone("s");
    let on_disk = world.sh(&format!("du -sB1 state/sessions/{id} | cut -f1")).ok();
    let folder = ptyhost_store::Folder::at(world.folder(&id)).unwrap();
    assert!(folder.stored_bytes() >= on_disk.parse().unwrap());
}

#[test]
fn offsets_never_go_back_when_the_journal_is_lost_with_its_server() {
    let world = World::new();
    let id = world.start("s", "echo first; read -s; echo second; read");
    world.await_output("s", "first");
    let server = world.process("s", "server_pid");
    signal(&server, SIGSTOP);
    world.sh(&format!("rm $PTYHOST_DIR/sessions/{id}/output.*")).ok();
    signal(&server, SIGKILL);
    world.ok(&["send", "s", "--enter"]);
    world.await_output("s", "second");
    let logs = world.json(&["logs", "s"]);
    assert_eq!(
        (&logs["text"], &logs["next"]),
        (&json!("second\n"), &json!("first\r\nsecond\r\n".len()))
    );
}

#[test]
fn every_login_finds_the_same_directory() {
    let world = World::new();
    let script = "unset PTYHOST_DIR; mkdir run tmp
        XDG_RUNTIME_DIR=$T/run XDG_STATE_HOME=$T/run TMPDIR=$T/tmp ptyhost new s -- sh -c 'echo here; read x' >/dev/null
        rm -r run tmp; ptyhost wait s --for here >/dev/null; ptyhost screen s";
    assert_eq!(world.sh(script).ok(), "here");
}

#[test]
fn a_state_path_of_200_bytes_works() {
    let mut world = World::new();
    world.state = world.path(&"d".repeat(200));
    let id = world.start("s", "echo here; read");
    world.await_output("s", "here");
    fs::remove_file(world.folder(&id).join("socket")).unwrap();
    world.ok(&["repair", "s"]);
    world.attach("s").await_text("here");
    world.ok(&["kill", "s"]);
    world.ok(&["rm", "s"]);
}

#[test]
fn a_torn_record_spoils_neither_the_listing_nor_the_output_nor_the_result() {
    for keep in [0, 40] {
        let world = World::new();
        let [ended, running] = [("ended", "echo output; exit 3"), ("s", FOREVER)]
            .map(|(name, script)| world.start(name, script));
        world.await_gone("ended");
        world.process("s", "server_pid");
        for id in [&ended, &running] {
            world.sh(&format!("truncate -s {keep} $PTYHOST_DIR/sessions/{id}/record")).ok();
        }
        assert_eq!(world.json(&["ls"]).as_array().unwrap().len(), 2);
        assert!(world.status("ended")["problem"].as_str().unwrap().contains("record"));
        assert_eq!(
            (world.run(&["wait", "ended"]).code, world.ok(&["logs", "ended"])),
            (3, "output".into())
        );
        assert!(world.ok(&["doctor"]).contains(&format!("ptyhost rm {ended}")));
        world.ok(&["rm", "ended"]);
        world.ok(&["repair", "s"]);
        world.ok(&["kill", "s"]);
        assert_eq!(world.await_gone("s")["problem"], Value::Null);
    }
}

#[test]
fn a_torn_checkpoint_or_event_log_costs_only_itself() {
    let world = World::new();
    let id = world.start("s", "seq 30000");
    world.await_gone("s");
    let screen = world.ok(&["screen", "s"]);
    world.sh(&format!("cd $PTYHOST_DIR/sessions/{id}; truncate -s -9 checkpoint events")).ok();
    assert_eq!((world.ok(&["screen", "s"]), world.events("s", "started").len()), (screen, 1));
}

#[test]
fn another_machines_session_is_never_judged_or_removed() {
    let world = World::new();
    world.start("s", "true");
    world.edit_record("s", |record| {
        (record["machine"], record["end"]) = ("elsewhere".into(), Value::Null)
    });
    let status = world.status("s");
    assert_eq!((&status["state"], &status["liveness"]), (&json!("running"), &json!("unknown")));
    world.run(&["kill", "s"]).fails(4, "elsewhere");
    world.run(&["rm", "s"]).fails(4, "elsewhere");
    assert_eq!(world.ok(&["prune"]), "");
}

#[test]
fn the_log_limit_bounds_the_journal_and_readers_are_told_the_gap() {
    let world = World::new();
    let id = world.start_with("s", &["--no-tty", "--log-limit", "100KiB"], "seq 1000000");
    let total = world.await_gone("s")["output_bytes"].as_u64().unwrap();
    let on_disk = world.sh(&format!("cat $PTYHOST_DIR/sessions/{id}/output.*")).stdout;
    assert!((100 << 10..110 << 10).contains(&on_disk.len()), "{}", on_disk.len());
    let logs = world.run(&["logs", "s", "--raw"]);
    assert!(logs.stdout == on_disk && on_disk.ends_with(b"\n1000000\n"));
    assert!(logs.stderr.contains(&(total - on_disk.len() as u64).to_string()), "{}", logs.stderr);
}

#[test]
fn an_exiting_host_removes_old_and_surplus_sessions_but_none_with_a_process() {
    let world = World::new();
    let ids = ["old", "large", "larger", "small"].map(|name| {
        let id = world.start(name, "true");
        world.await_gone(name);
        id
    });
    world.start_with("alive", &["--no-tty"], "sleep 9999 &");
    world.ok(&["wait", "alive"]);
    let host = ["keeper_pid", "server_pid"].map(|field| world.process("alive", field));
    host.iter().for_each(|process| signal(process, SIGKILL));
    for name in ["old", "alive"] {
        world.edit_record(name, |record| record["end"]["at"] = "2020-01-01T00:00:00.000Z".into());
    }
    for id in &ids[1..3] {
        fs::File::create(world.folder(id).join("sparse")).unwrap().set_len(600 << 20).unwrap();
    }
    world.start("last", "true");
    eventually("every host has gone", || world.processes().len() == 1);
    let listing = world.json(&["ls"]);
    let names: Vec<&Value> =
        listing.as_array().unwrap().iter().map(|status| &status["name"]).collect();
    assert_eq!(names, ["larger", "small", "alive", "last"]);
}

#[test]
fn no_record_leaves_no_output_title_or_report_on_disk() {
    let world = World::new();
    let script = r#"printf "\e]2;$WORD\a\e]9;$WORD\a"; yes $WORD | head -n 300000
        ptyhost report blocked $WORD; echo ready; read"#;
    world.start_with("s", &["--no-record", "--env", "WORD=canary"], script);
    world.await_output("s", "ready");
    let assert_clean = || assert_eq!(world.sh("grep -rls canary $PTYHOST_DIR").text(), "");
    assert_clean();
    kill_server(&world);
    assert!(world.ok(&["screen", "s"]).ends_with("canary\nready"));
    assert_eq!(world.ok(&["logs", "s"]).lines().count(), 300_001);
    assert_eq!(world.status("s")["title"], "canary");
    world.ok(&["kill", "s"]);
    world.await_gone("s");
    assert_clean();
}

#[test]
fn a_server_out_of_descriptors_refuses_viewers_and_still_serves_kill() {
    let world = World::new();
    world.sh("ulimit -n 64; ptyhost new s --log-limit 1MiB -- sh -c 'seq 400000; exec cat'").ok();
    // A whole journal takes descriptors too.
    world.await_output("s", "^400000");
    let mut terminal = world.attach("s");
    let crowd: Vec<Running> =
        (0..60).map(|_| world.spawn(&["attach", "s", "--json", "--read-only"])).collect();
    eventually("each is served or refused", || {
        crowd.iter().all(|viewer| !viewer.stdout().is_empty())
    });
    let refused = |viewer: &Running| {
        String::from_utf8_lossy(&viewer.stdout()).contains("no descriptors left")
    };
    assert!(crowd.iter().any(refused));
    terminal.type_in("alive\r");
    terminal.await_text("alive\nalive");
    let exit = &world.json(&["kill", "s"])["exit"];
    assert_eq!((&exit["signal"], &exit["survivors"]), (&json!(1), &json!([])));
}

#[test]
fn a_start_with_too_few_descriptors_is_refused_and_leaves_nothing() {
    let world = World::new();
    for limit in [12, 30, 63] {
        world.sh(&format!("ulimit -n {limit}; ptyhost new s -- sleep 9999")).fails(1, "open files");
    }
    eventually("nothing is left", || world.processes().is_empty());
    assert_eq!(world.json(&["ls"]), json!([]));
}

#[test]
fn doctor_passes_a_sound_set_up_and_says_how_to_mend_a_broken_one() {
    let mut world = World::new();
    assert_eq!((&world.json(&["doctor"])["ok"], world.json(&["ls"])), (&json!(true), json!([])));
    let id = world.start("s", FOREVER);
    let host = ["keeper_pid", "server_pid"].map(|field| world.process("s", field));
    host.iter().for_each(|process| signal(process, SIGSTOP));
    let ran = world.run(&["doctor"]);
    assert!(
        ran.code == 1 && ran.text().contains(&format!("ptyhost repair {id}")),
        "{}",
        ran.text()
    );

    world.state = world.path("file");
    fs::write(&world.state, "").unwrap();
    let ran = world.run(&["doctor"]);
    assert!(ran.code == 1 && ran.text().contains("set PTYHOST_DIR"), "{}", ran.text());
}

#[test]
fn a_session_outlives_a_hang_up_and_a_kill_of_its_launchers_group() {
    let world = World::new();
    let launcher = Running::start(
        world
            .program("bash")
            .args(["-c", "ptyhost run --name s -- sh -c 'echo up; exec sleep 9999'; :"]),
    );
    eventually("it prints", || !launcher.stdout().is_empty());
    // The launcher is this test's unreaped child, and leads a group of its own.
    let group = nix::unistd::Pid::from_raw(launcher.child.id() as i32);
    [SIGHUP, SIGKILL].into_iter().for_each(|which| nix::sys::signal::killpg(group, which).unwrap());
    launcher.finish();
    assert_eq!(world.status("s")["activity"], "working");
}

mod as_root {
    use super::*;

    /// A world whose state is on a disk of 1 MiB, and the process whose namespace has it mounted.
    fn small_disk() -> (World, Running) {
        let mut world = World::new();
        let mount =
            "mkdir disk; mount -t tmpfs -o size=1m none disk && echo mounted; exec sleep 9999";
        let holder = Running::start(world.program("unshare").args(["--mount", "sh", "-c", mount]));
        eventually("it is mounted", || holder.stdout() == b"mounted\n");
        world.state =
            format!("/proc/{}/root{}", holder.child.id(), world.path("disk/state").display())
                .into();
        (world, holder)
    }

    #[test]
    fn a_full_disk_degrades_recording_and_stops_no_job_viewer_or_kill() {
        let (world, _holder) = small_disk();
        world.start("s", "seq 1000000; echo alive; exec cat");
        let mut terminal = world.attach("s");
        terminal.await_text("alive");
        let status = world.status("s");
        assert_eq!(status["recording"], "degraded");
        assert!(status["problem"].as_str().unwrap().contains("No space"), "{status}");
        world.run(&["new", "--", "true"]).fails(1, "No space");
        assert!(world.run(&["doctor"]).text().contains("free some"));

        world.ok(&["repair", "s"]);
        assert_eq!(world.ok(&["logs", "s"]).lines().count(), 1_000_001);
        assert_eq!(world.status("s")["recording"], "degraded");
        world.status_when("s", "the viewer is back", |status| status["clients"] != json!([]));
        terminal.type_in("typed\r");
        terminal.await_text("typed\ntyped");
        world.ok(&["kill", "s", "--reason", "no room"]);
        assert_eq!(world.await_gone("s")["exit"]["reason"], "no room");
        world.ok(&["rm", "s"]);
        world.ok(&["run", "--", "true"]);
    }

    #[test]
    fn run_is_exact_on_a_full_disk_and_the_result_is_kept() {
        let (world, _holder) = small_disk();
        let ran = world.run(&["run", "--name", "s", "--", "sh", "-c", "seq 1000000; exit 7"]);
        assert!(ran.code == 7 && ran.stdout == world.sh("seq 1000000").stdout, "{}", ran.stderr);
        let status = world.await_gone("s");
        assert_eq!(
            (&status["exit"]["code"], &status["output_bytes"]),
            (&json!(7), &json!(ran.stdout.len()))
        );
        assert!(world.run(&["logs", "s"]).stderr.contains(&ran.stdout.len().to_string()));
    }

    #[test]
    fn ended_sessions_give_up_their_output_for_room_and_keep_their_results() {
        let (world, _holder) = small_disk();
        let filling =
            world.run(&["run", "--name", "first", "--", "sh", "-c", "seq 1000000; exit 7"]);
        assert_eq!(filling.code, 7);
        world.await_gone("first");
        assert_eq!(world.ok(&["run", "--", "echo", "hi"]), "hi");
        assert_eq!(world.status("first")["exit"]["code"], 7);

        world.ok(&["run", "--name", "second", "--", "seq", "100000"]);
        world.await_gone("second");
        world.ok(&["run", "--name", "third", "--", "seq", "100000"]);
        assert_eq!(world.await_gone("third")["recording"], "disk");
        assert!(world.run(&["logs", "third", "--raw"]).stdout == world.sh("seq 100000").stdout);
    }

    #[test]
    fn a_result_that_outgrows_its_record_on_a_full_disk_is_kept() {
        let (world, _holder) = small_disk();
        world.start("s", "for job in $(seq 100); do sleep 9999 & done; echo ready; wait");
        world.await_output("s", "ready");
        world.sh("cat /dev/zero >$PTYHOST_DIR/filler").fails(1, "No space");
        world.ok(&["kill", "s", "--reason", "no room"]);
        assert_eq!(world.await_gone("s")["exit"]["reason"], "no room");
    }

    #[test]
    fn recording_resumes_when_there_is_room_again() {
        let (world, _holder) = small_disk();
        world.start_with(
            "s",
            &["--no-tty", "--stdin"],
            "read; seq 50000; read; seq 50001 110000; read",
        );
        world.sh("cat /dev/zero >$PTYHOST_DIR/filler").fails(1, "No space");
        world.ok(&["send", "s", "--enter"]);
        world.await_output("s", "^50000$");
        assert_eq!(world.status("s")["recording"], "degraded");
        fs::remove_file(world.state.join("filler")).unwrap();
        world.ok(&["send", "s", "--enter"]);
        world.await_output("s", "^110000$");
        assert_eq!(world.status("s")["recording"], "disk");
        kill_server(&world);
        assert!(world.run(&["logs", "s", "--raw"]).stdout == world.sh("seq 110000").stdout);
        world.ok(&["kill", "s"]);
        world.await_gone("s");
        assert!(world.run(&["logs", "s", "--raw"]).stdout == world.sh("seq 110000").stdout);
    }

    #[test]
    fn a_read_only_directory_refuses_new_sessions_and_stops_no_running_one() {
        let world = World::of_nobody();
        world.start("s", "read; seq 100000; read");
        world.process("s", "server_pid");
        world.sh("chmod -R a-w $PTYHOST_DIR/{names,events} && find $PTYHOST_DIR -type d -exec chmod 500 {} +").ok();
        world.run(&["new", "--", "true"]).fails(1, "Permission denied");
        assert!(world.run(&["doctor"]).text().contains("writable"));
        world.ok(&["send", "s", "--enter"]);
        world.attach("s").await_text("100000");
        assert_eq!(world.status("s")["recording"], "degraded");
        world.ok(&["kill", "s"]);
        assert_eq!(world.await_gone("s")["exit"]["cause"], "killed");
    }

    #[test]
    fn with_no_pty_left_one_start_fails_and_a_kill_makes_room() {
        let world = World::new();
        let script = "mount -t devpts -o newinstance,max=1 none /dev/pts && mount --bind /dev/pts/ptmx /dev/ptmx || exit
            ptyhost new first -- sleep 9999 && ! ptyhost new second -- sleep 9999 && ! ptyhost doctor || exit
            ptyhost run -- true && ptyhost kill first && ptyhost rm first || exit
            until ptyhost new second -- sleep 9999; do :; done";
        let ran = Running::start(world.program("unshare").args(["--mount", "bash", "-c", script]))
            .finish();
        assert!(
            ran.stderr.contains("cannot open a PTY") && ran.text().contains("kernel.pty.max"),
            "{}",
            ran.stderr
        );
        ran.ok();
    }
}
