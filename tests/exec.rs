//! Scripts in a persistent shell, under bash and under dash.

use ptyhost_client::{ErrorCode, Exec, LogPiece, ScriptState};

use crate::support::*;

/// Holds a script until the file `go` exists.
pub const GATE: &str = "echo once >>begun; until [ -e go ]; do sleep 0.02; done";

/// A world whose shell `s` is this one, with `$x` set.
pub fn shell(name: &str) -> World {
    let world = World::new();
    let tools = "for tool in sleep cat seq setsid ls mkfifo mkdir rmdir env; do ln -s $(type -P $tool) bin; done";
    let link = if name == "bash" { "bash" } else { "sh" };
    world.sh(&format!("mkdir bin; {tools}; ln -s $(type -P {name}) bin/{link}")).ok();
    let path = format!("PATH={}", world.path("bin").display());
    world.ok(&["exec", "s", "--env", &path, "--", "x=kept"]);
    assert_eq!(world.status("s")["command"][0], link);
    world
}

pub fn in_both_shells(test: impl Fn(&World)) {
    for name in ["bash", "dash"] {
        println!("under {name}");
        test(&shell(name));
    }
}

#[track_caller]
pub fn exec(world: &World, options: &[&str], script: &str) -> Value {
    let ran = world.run(&[&["--json", "exec", "s"], options, &["--", script]].concat());
    serde_json::from_slice(&ran.stdout).unwrap()
}

#[track_caller]
pub fn gives(world: &World, script: &str, code: i32, output: &str) {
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

/// Runs a script that prints a count and gives this code, over and over, through so many repairs.
pub fn assert_counts_through_repairs(world: &World, script: &str, code: i32, repairs: u32) {
    let step =
        format!("ptyhost exec s -- '{script}'; [ $? = {code} ] || {{ echo failed; exit 1; }}");
    let steps = format!("until [ -e go ]; do {step}; done");
    let mut caller = Running::start(world.program("bash").args(["-c", &steps]));
    for _ in 0..repairs {
        let seen = caller.stdout().len();
        eventually("a script ends", || {
            caller.stdout().len() > seen || caller.child.try_wait().unwrap().is_some()
        });
        world.ok(&["repair", "s"]);
    }
    world.sh(">go").ok();
    let counts = caller.finish().ok();
    assert!(counts.lines().zip(1..).all(|(line, count)| line == count.to_string()), "{counts}");
}

#[test]
fn each_script_runs_once_while_servers_are_replaced() {
    in_both_shells(|world| assert_counts_through_repairs(world, "n=$((n + 1)); echo $n", 0, 10));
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
fn a_script_that_has_execd_a_program_is_cancelled_and_its_state_kept() {
    in_both_shells(|world| {
        exec(world, &["--timeout", "0"], "y=set; echo $$ >began; exec sleep 9999");
        let program = world.pid_in("began");
        world.await_program("s", "sleep");
        assert_eq!(world.json(&["exec", "s", "--cancel"])["cancelled"]["state"], "cancelled");
        assert!(!is_alive(&program));
        gives(world, "echo $x $y", 0, "kept set\n");
    });
}

#[test]
fn a_shell_that_ignores_a_cancel_is_replaced() {
    let world = shell("bash");
    exec(&world, &["--timeout", "0"], "trap '' URG; echo >began; while :; do sleep 0.1; done");
    world.await_file("began");
    assert_eq!(world.json(&["exec", "s", "--cancel"])["cancelled"]["state"], "cancelled");
    gives(&world, "echo $x", 0, "kept\n");
}

#[test]
fn a_cancel_spares_the_orphan_that_an_earlier_job_has_made_since() {
    in_both_shells(|world| {
        let job = "until [ -e go ]; do sleep 0.02; done; env -i T=$T sleep 9999 & echo $! >orphan";
        gives(world, &format!("({job}) >/dev/null 2>&1 &"), 0, "");
        exec(world, &["--timeout", "0"], "(sleep 9999 & echo $! >own); >go; sleep 9999");
        let [own, orphan] = ["own", "orphan"].map(|file| world.pid_in(file));
        let keeper = world.process("s", "keeper_pid").pid;
        eventually("it is an orphan", || {
            ptyhost_system::os::stat(orphan.pid).unwrap().parent == keeper
        });
        world.ok(&["exec", "s", "--cancel"]);
        assert_eq!([is_alive(&own), is_alive(&orphan)], [false, true]);
    });
}

#[test]
fn an_interrupt_never_cancels_another_callers_script() {
    let world = shell("bash");
    let caller = world.spawn(&["exec", "s", "--", GATE]);
    world.await_file("begun");
    // It must have its script's id, and so its handler, before it is frozen.
    eventually("it catches the signal", || catches_interrupt(&caller));
    signal(&caller.identity(), SIGSTOP);
    world.sh(">go").ok();
    world.ok(&["wait", "s", "--idle"]);
    exec(&world, &["--id", "other", "--timeout", "0"], "until [ -e on ]; do sleep 0.02; done");
    signal(&caller.identity(), SIGINT);
    signal(&caller.identity(), SIGCONT);
    caller.finish();
    world.sh(">on").ok();
    assert_eq!(world.json(&["exec", "s", "--id", "other"])["state"], "done");
}

fn catches_interrupt(caller: &Running) -> bool {
    let stat = ptyhost_system::os::stat(caller.identity().pid);
    stat.and_then(|stat| stat.actions).is_some_and(|actions| actions.catches(SIGINT))
}

#[test]
fn an_interrupt_outlasts_a_frozen_host_and_a_second_one_leaves() {
    let world = shell("bash");
    let host = ["keeper_pid", "server_pid"].map(|field| world.process("s", field));
    let interrupted = || {
        let caller = world.spawn(&["exec", "s", "--", "sleep 9999"]);
        eventually("it catches the signal", || catches_interrupt(&caller));
        host.iter().for_each(|process| signal(process, SIGSTOP));
        signal(&caller.identity(), SIGINT);
        caller
    };
    let caller = interrupted();
    // Each of these waits a second for the host, which together is past any client's patience.
    for _ in 0..7 {
        assert_eq!(world.status("s")["liveness"], "unresponsive");
    }
    host.iter().rev().for_each(|process| signal(process, SIGCONT));
    caller.finish().fails(130, "cancelled");

    let caller = interrupted();
    let process = caller.identity();
    eventually("it has left", || !ptyhost_system::os::send_signal(&process, &[SIGINT]).unwrap());
    caller.finish().fails(130, "may still be running");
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

#[test]
fn no_alias_or_function_keeps_a_later_script_from_running() {
    for (name, spoiler) in [
        ("bash", "eval() { :; }; command() { :; }; printf() { :; }; .() { :; }; set() { :; }"),
        ("bash", "builtin() { :; }"),
        ("bash", "alias eval=true command=true builtin=true .=true printf=true '{=true' case=true"),
        ("bash", "enable -n eval . printf; unalias -a; unset -f $(compgen -A function) 2>&-; :"),
        ("dash", "command() { :; }; printf() { :; }"),
        ("dash", "alias eval=true command=true .=true exec=true printf=true"),
    ] {
        let world = shell(name);
        gives(&world, spoiler, 0, "");
        gives(&world, "y=set; echo $x; exit 3", 3, "kept\n");
        gives(&world, "echo $x $y; false", 1, "kept set\n");
    }
}

#[test]
fn a_script_sees_the_last_code_a_crash_and_a_debug_trap_as_at_a_prompt() {
    in_both_shells(|world| {
        gives(world, "(exit 7)", 7, "");
        gives(world, "echo $?; exit 3", 3, "7\n");
        gives(world, "echo $?; false", 1, "3\n");
        gives(world, "# nothing", 0, "");
        gives(
            world,
            "/bin/sh -c 'ulimit -c 0; kill -SEGV $$'; echo done",
            0,
            "Segmentation fault\ndone\n",
        );
        gives(world, "(exit 139)", 139, "");
    });
    let world = shell("bash");
    gives(&world, "trap 'echo D' DEBUG", 0, "");
    gives(&world, "echo a; false", 1, "D\na\nD\n");
    gives(&world, "trap - DEBUG", 0, "D\n");
    gives(&world, "echo b", 0, "b\n");
}

#[test]
fn a_script_may_be_saved_by_any_editor() {
    let world = shell("bash");
    for script in [
        "\u{feff}if true; then\necho a\nfi\n",
        "if true; then\r\necho a\r\nfi\r",
        "if true; then # it's\r\necho a\nfi\r\n",
        "cat <<E\r\na\r\nE\r\n",
    ] {
        gives(&world, script, 0, "a\n");
    }
    gives(&world, "true\necho 'a\r\nb'\ncat <<E\nc\r\nE", 0, "a\r\nb\nc\r\n");
    world.run(&["exec", "s", "--", "true\r\ncat <<E\na\r\nE"]).fails(2, "CRLF");
    for _ in 0..2 {
        assert_eq!(world.sh("echo 'echo $((++n))' | ptyhost exec s --id once").ok(), "1");
    }
}

#[test]
fn several_words_stay_words() {
    let world = shell("bash");
    assert_eq!(
        world.ok(&["exec", "s", "--", "printf", "[%s]", "two words", "$x", "", "it's"]),
        "[two words][$x][][it's]"
    );
    world.run(&["new", "--", "true && true"]).fails(127, "sh -c");
}

#[test]
fn with_no_terminal_git_fails_where_it_would_start_an_editor() {
    let world = World::new();
    let script = "git init -q r; cd r; git -c user.name=n -c user.email=e commit --allow-empty";
    let ran = Running::start(
        world.command(&["exec", "s", "--", script]).env("TERM", "xterm").env("EDITOR", "vim"),
    )
    .finish();
    assert!(ran.code == 1 && ran.text().contains("Terminal is dumb"), "{}", ran.text());
}

#[test]
fn plain_output_is_what_a_person_saw_and_collecting_goes_on_from_an_offset() {
    let world = World::new();
    let bar = r"for n in $(seq 3000); do printf '\r\e[32m%s\e[m of 3000' $n; done; echo";
    assert_eq!(world.ok(&["exec", "s", "--plain", "--", bar]), "3000 of 3000");
    let cut = exec(&world, &["--plain", "--max-output", "100"], bar);
    assert_eq!(pick(&cut, "output omitted_bytes"), json!(["3000 of 3000\n", 0]));

    let script = format!("echo early; {GATE}; echo late");
    let first = until("it has printed", || {
        Some(exec(&world, &["--id", "job", "--timeout", "0"], &script))
            .filter(|so_far| so_far["output"] != "")
    });
    world.sh(">go").ok();
    assert_eq!(world.ok(&["exec", "s", "--id", "job", "--from", &first["to"].to_string()]), "late");
}

#[test]
fn an_error_uses_the_name_that_was_typed_and_gives_the_remedy() {
    let world = World::new();
    exec(&world, &["--id", "job", "--timeout", "0"], "sleep 9999");
    world.run(&["exec", "s", "--", "true"]).fails(4, "session s is running script job; collect");
    world.ok(&["kill", "s"]);
    world.run(&["send", "s", "text"]).fails(1, "session s has ended; `logs`");
}
