//! Scripts in a persistent shell, under bash and under dash.

use ptyhost_client::{ErrorCode, Exec, LogPiece, ScriptState};

use crate::support::*;

/// Holds a script until the file `go` exists.
const GATE: &str = "echo once >>begun; until [ -e go ]; do sleep 0.02; done";

/// A world whose shell `s` is this one, with `$x` set.
fn shell(name: &str) -> World {
    let world = World::new();
    let tools = "for tool in sleep cat seq setsid ls mkfifo; do ln -s $(type -P $tool) bin; done";
    let link = if name == "bash" { "bash" } else { "sh" };
    world.sh(&format!("mkdir bin; {tools}; ln -s $(type -P {name}) bin/{link}")).ok();
    let path = format!("PATH={}", world.path("bin").display());
    world.ok(&["exec", "s", "--env", &path, "--", "x=kept"]);
    assert_eq!(world.status("s")["command"][0], link);
    world
}

fn in_both_shells(test: impl Fn(&World)) {
    for name in ["bash", "dash"] {
        println!("under {name}");
        test(&shell(name));
    }
}

#[track_caller]
fn exec(world: &World, options: &[&str], script: &str) -> Value {
    let ran = world.run(&[&["--json", "exec", "s"], options, &["--", script]].concat());
    serde_json::from_slice(&ran.stdout).unwrap()
}

#[track_caller]
fn gives(world: &World, script: &str, code: i32, output: &str) {
    let result = exec(world, &[], script);
    assert_eq!(pick(&result, "state code output"), json!(["done", code, output]), "{script}");
}

#[test]
fn output_and_code_are_exact_and_state_carries_over() {
    in_both_shells(|world| {
        let ran =
            world.run(&["exec", "s", "--", "printf 'a\t!b\\r\\n\\0\\377'; printf é >&2; (exit 9)"]);
        assert_eq!(
            (ran.code, &ran.stdout[..], &ran.stderr[..]),
            (9, &b"a\t!b\r\n\0\xff\xc3\xa9"[..], "")
        );
        assert_eq!(exec(world, &[], "cd /usr; f() { echo \"$1 it's $x\"; }")["cwd"], "/usr");
        gives(world, "f $PWD # a comment", 0, "/usr it's kept\n");
        gives(world, "cat <<'E'\n\\n \\' $x \\\\\nE", 0, "\\n \\' $x \\\\\n");
        gives(world, "", 0, "");
        assert_eq!(
            world.sh("printf 'echo a\\r\\necho b\\r\\n' | ptyhost exec s").stdout,
            b"a\nb\n"
        );
    });
}

#[test]
fn an_awkward_script_gets_a_true_answer_and_keeps_the_shell() {
    in_both_shells(|world| {
        gives(world, "cat; read line; echo $?", 0, "1\n");
        gives(world, "return 4; echo no", 4, "");
        gives(world, "exec >/dev/null 2>&1; echo hidden", 0, "");
        gives(world, "exec 7>a 8>b 9>c; echo mine >&9; cat c", 0, "mine\n");
        gives(world, "ls /dev/fd/", 0, "0\n1\n2\n3\n");
        gives(world, "kill -INT $$; echo no", 130, "");
        gives(world, "PROMPT_COMMAND='echo prompt'; PS1=prompt", 0, "");
        for bad in ["echo no; if", "echo no \"", "echo no\n)", "echo ${unset?}\necho no", "no-such"]
        {
            let result = exec(world, &[], bad);
            assert!(result["state"] == "done" && result["code"] != 0, "{result}");
            assert!(result["output"].as_str().unwrap().contains("sh: "), "{result}");
            assert!(!result["output"].as_str().unwrap().starts_with("no"), "{result}");
        }
        gives(world, "echo $x", 0, "kept\n");
    });
}

#[test]
fn bash_numbers_lines_as_the_script_does() {
    let world = shell("bash");
    gives(&world, "true\necho $LINENO\ntrue", 0, "2\n");
    let output = exec(&world, &[], "true\ntrue\n)\ntrue")["output"].to_string();
    assert!(output.contains("line 3: syntax error"), "{output}");
}

#[test]
fn the_options_that_head_a_script_end_with_it() {
    in_both_shells(|world| {
        assert_eq!(exec(world, &[], "set -euvx; true")["code"], 0);
        gives(
            world,
            "set -x; true",
            0,
            if world.path("bin/sh").exists() { "+ true\n" } else { "+++ true\n" },
        );
        gives(world, "set -e; [ -e nothing ] && echo no", 1, "");
        gives(world, "false; echo $unset$x", 0, "kept\n");
    });
    let world = shell("bash");
    gives(&world, "set -o pipefail; false | true", 1, "");
    gives(&world, "false | true", 0, "");
    gives(&world, "trap 'echo trapped' ERR; false", 1, "trapped\n");
}

#[test]
fn a_script_that_ends_the_shell_says_so_and_the_next_gets_a_new_one() {
    for (script, code, output) in [
        ("echo last; exit 3", 3, "last\n"),
        ("set -e; echo last; false; echo no", 1, "last\n"),
        ("trap 'echo tidied' EXIT; exit 2", 2, "tidied\n"),
        ("exec seq 1", 0, "1\n"),
        ("kill -KILL $$", 137, ""),
    ] {
        in_both_shells(|world| {
            for _ in 0..2 {
                let result = exec(world, &["--id", "last"], script);
                assert_eq!(
                    pick(&result, "state code output new_shell"),
                    json!(["shell-exited", code, output, false])
                );
            }
            assert_eq!(pick(&exec(world, &[], "echo $x"), "output new_shell"), json!(["\n", true]));
        });
    }
}

#[test]
fn a_background_job_holds_up_no_answer_and_is_work() {
    in_both_shells(|world| {
        let job =
            identity(&world.ok(&["exec", "s", "--", "sleep 9999 & echo $!"]).parse().unwrap());
        assert_eq!(world.status("s")["activity"], "working");
        exec(world, &["--timeout", "0"], "sleep 9999");
        world.ok(&["exec", "s", "--cancel"]);
        assert!(is_alive(&job));
        world.ok(&["kill", "s"]);
        assert!(!is_alive(&job));
    });
}

#[test]
fn a_timeout_leaves_it_running_and_its_id_collects_it_once() {
    in_both_shells(|world| {
        let script = format!("echo early; {GATE}; echo late; (exit 5)");
        world
            .run(&["exec", "s", "--id", "job", "--timeout", "10ms", "--", &script])
            .fails(124, "--id job");
        world.await_file("begun");
        let so_far = exec(world, &["--id", "job", "--timeout", "0"], &script);
        assert_eq!(pick(&so_far, "state code output"), json!(["running", null, "early\n"]));
        world.run(&["exec", "s", "--", "true"]).fails(4, "running script job");
        world.sh(">go").ok();
        for again in [&["--", &script][..], &[]] {
            let ran = world.run(&[&["exec", "s", "--id", "job"], again].concat());
            assert_eq!((ran.code, ran.text()), (5, "early\nlate\n".into()));
            gives(world, "echo between", 0, "between\n");
        }
        assert_eq!(world.read("begun"), "once\n");
        world.run(&["exec", "s", "--id", "other"]).fails(125, "other");
    });
}

#[test]
fn a_script_is_unharmed_when_its_caller_or_the_server_is_killed() {
    in_both_shells(|world| {
        let script = format!("seq 3; {GATE}; seq 4 6; (exit 7)");
        let args = ["exec", "s", "--id", "job", "--", &script];
        let doomed = world.spawn(&args);
        world.await_file("begun");
        signal(&doomed.identity(), SIGKILL);
        doomed.finish();
        let callers =
            [world.spawn(&args), world.spawn(&["exec", "s", "--id", "job", "--max-output", "1k"])];
        eventually("it streams", || !callers[0].stdout().is_empty());
        signal(&world.process("s", "server_pid"), SIGKILL);

        // The second server dies with the script's report unread.
        let server = world.process("s", "server_pid");
        signal(&server, SIGSTOP);
        world.sh(">go").ok();
        signal(&server, SIGKILL);
        for ran in callers.map(Running::finish) {
            assert_eq!((ran.code, ran.text()), (7, "1\n2\n3\n4\n5\n6\n".into()), "{}", ran.stderr);
        }
        gives(world, "cat begun; echo $x", 0, "once\nkept\n");
    });
}

#[test]
fn each_script_runs_once_while_servers_are_replaced() {
    in_both_shells(|world| {
        let mut caller = Running::start(world.program("bash").args([
            "-c",
            "n=0; until [ -e go ]; do n=$((n + 1)); ptyhost exec s -- 'n=$((n + 1)); echo $n' || exit; done",
        ]));
        for _ in 0..10 {
            let seen = caller.stdout().len();
            eventually("a script ends", || {
                caller.stdout().len() > seen || caller.child.try_wait().unwrap().is_some()
            });
            world.ok(&["repair", "s"]);
        }
        world.sh(">go").ok();
        let counts = caller.finish().ok();
        assert!(counts.lines().zip(1..).all(|(line, count)| line == count.to_string()), "{counts}");
    });
}

#[test]
fn every_sort_of_script_is_cancelled_and_the_shell_kept() {
    in_both_shells(|world| {
        let before = world.processes().len();
        for script in [
            "sleep 9999",
            "while :; do :; done",
            "while :; do sleep 9999 || true; done",
            "(while :; do :; done)",
            "f() { sleep 9999 | cat; echo no; }; f",
            "y=$(sleep 9999)",
            "sleep 9999 & wait",
            "setsid sleep 9999 & sleep 9999",
            "mkfifo pipe; read line <pipe",
            "kill -STOP $$; sleep 9999",
            "set -e; sleep 9999",
            "trap 'echo caught' INT; while :; do sleep 1; done",
            "(trap '' INT TERM HUP; sleep 9999)",
        ] {
            world.sh("rm -f begun").ok();
            let caller =
                world.spawn(&["exec", "s", "--", &format!("echo >begun; {script}; echo no")]);
            world.await_file("begun");
            assert_eq!(
                world.json(&["exec", "s", "--cancel"])["cancelled"]["state"],
                "cancelled",
                "{script}"
            );
            let ran = caller.finish();
            // dash says what it saw, but neither shell prompts or goes on.
            let is_leak = |line: &str| line == "no" || line.contains(['#', '$', '_']);
            assert!(!ran.text().lines().any(is_leak), "{script}: {}", ran.text());
            ran.fails(130, "cancelled");
            gives(world, "sleep 0.01 & wait $! && echo $x", 0, "kept\n");
            assert_eq!(world.processes().len(), before, "{script}");
        }
        assert_eq!(world.ok(&["exec", "s", "--cancel"]), "no script is running");
    });
}

#[test]
fn a_cancel_at_once_touches_no_earlier_job_and_no_later_script() {
    in_both_shells(|world| {
        gives(world, "sleep 9999 & job=$!", 0, "");
        let run = async |script: &str| {
            let exec = Exec { script: Some(script.into()), ..Exec::default() };
            world.client().exec("s", exec).await.unwrap()
        };
        let scripts = ["sleep 9999", "sleep 9999 & wait", "y=$(sleep 9999; :)"];
        for script in scripts.iter().cycle().take(60) {
            block_on(async {
                let ended = run(script).await.session().cancel_script().await.unwrap().unwrap();
                assert_eq!((ended.state, ended.code), (ScriptState::Cancelled, Some(130)));
                let next =
                    run("sleep 0.01; kill -0 $job && echo $x").await.collect(100).await.unwrap();
                assert_eq!((next.code, &next.output[..]), (Some(0), &b"kept\n"[..]));
            });
        }
    });
}

#[test]
fn a_cancel_that_no_shell_can_answer_ends_the_session() {
    let world = World::new();
    exec(&world, &["--timeout", "0"], "echo >began; exec sleep 9999");
    world.await_file("began");
    assert_eq!(world.json(&["exec", "s", "--cancel"])["cancelled"]["state"], "shell-exited");
    assert!(world.await_gone("s")["exit"]["reason"].as_str().unwrap().contains("cancelled script"));
}

#[test]
fn an_interrupt_of_the_caller_cancels_its_script() {
    let world = shell("bash");
    let caller = world.spawn(&["exec", "s", "--", "echo begun; sleep 9999"]);
    eventually("it has begun", || !caller.stdout().is_empty());
    signal(&caller.identity(), SIGINT);
    caller.finish().fails(130, "cancelled");
    gives(&world, "echo $x", 0, "kept\n");
}

#[test]
fn long_output_is_cut_in_the_middle_between_characters() {
    let world = World::new();
    let cut = exec(&world, &["--max-output", "10"], "printf 界%.0s {1..100}");
    assert_eq!(
        pick(&cut, "output omitted_bytes omitted"),
        json!(["界界", 294, {"from": 3, "to": 297}])
    );
    assert_eq!(
        pick(&exec(&world, &["--max-output", "0"], "echo a"), "output omitted_bytes"),
        json!(["", 2])
    );
    assert_eq!(
        pick(&exec(&world, &["--max-output", "2"], "echo a"), "output omitted_bytes"),
        json!(["a\n", 0])
    );
}

#[test]
fn output_larger_than_the_journal_streams_whole_or_is_counted() {
    let world = World::new();
    let whole = world.sh("seq 500000").stdout;
    assert!(world.run(&["exec", "s", "--log-limit", "64k", "--", "seq 500000"]).stdout == whole);
    let result = exec(&world, &[], "seq 500000");
    let (kept, omitted) =
        (result["output"].as_str().unwrap(), result["omitted_bytes"].as_u64().unwrap());
    assert!(omitted > 0 && whole[omitted as usize..] == *kept.as_bytes());
}

#[test]
fn a_shell_is_an_ordinary_session_that_parks_only_between_scripts() {
    let world = World::new();
    let caller = world.spawn(&["exec", "s", "--label", "a=b", "--park-after", "2s", "--", GATE]);
    world.await_file("begun");
    assert_eq!(world.json(&["wait", "s", "--quiet", "3s"])["reason"], "quiet");
    assert_eq!(
        pick(&world.json(&["ls", "--label", "a=b"])[0], "name activity"),
        json!(["s", "working"])
    );
    world.run(&["send", "s", "text"]).fails(4, "ptyhost exec");
    world.sh(">go").ok();
    caller.finish().ok();
    assert_eq!(world.await_gone("s")["exit"]["cause"], "parked");

    let owner = Running::start(world.program("cat").stdin(std::process::Stdio::piped()));
    world.ok(&["exec", "s", "--owner", &owner.child.id().to_string(), "--", "true"]);
    owner.finish();
    assert_eq!(world.await_gone("s")["exit"]["cause"], "owner-gone");
}

#[test]
fn what_cannot_be_run_is_refused() {
    let world = World::new();
    world.start("terminal", FOREVER);
    world.run(&["exec", "terminal", "--", "true"]).fails(125, "exec");
    world.sh("printf 'a\\0b' | ptyhost exec s").fails(2, "NUL");
    world.sh("head -c 600000 /dev/zero | tr '\\0' : | ptyhost exec s").fails(2, "over the limit");
    world.run(&["exec", "s", "--cancel"]).fails(125, "no session");
}

#[test]
fn the_library_streams_and_the_newest_ids_are_remembered() {
    let world = World::new();
    let exec = |id: Option<usize>, script: Option<&str>| {
        let id = id.map(|id| format!("k{id}").parse().unwrap());
        let (client, exec) =
            (world.client(), Exec { id, script: script.map(Into::into), ..Exec::default() });
        async move { client.exec("s", exec).await }
    };
    let output = |id, script| block_on(async { exec(id, script).await?.collect(100).await });
    block_on(async {
        let mut first = exec(Some(0), Some("printf a; n=0")).await.unwrap();
        assert_eq!(first.next().await.unwrap(), Some(LogPiece::Data("a".into())));
        assert_eq!((first.next().await.unwrap(), first.script().code), (None, Some(0)));
    });
    for id in (1..1000).map(Some).chain([None; 20]) {
        output(id, Some("printf $((++n))")).unwrap();
    }
    assert_eq!(output(Some(0), None).unwrap().output, "a");
    output(Some(1000), Some("true")).unwrap();
    assert_eq!(output(Some(0), None).unwrap_err().code(), ErrorCode::Failed);
    assert_eq!(output(Some(1), Some("echo no")).unwrap().output, "1");
}
