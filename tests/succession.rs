//! A persistent shell's session outlives that shell, with its state and its options.

use crate::exec::{GATE, assert_counts_through_repairs, exec, gives, in_both_shells, shell};
use crate::support::*;

const ENDINGS: [(&str, i32, &str); 9] = [
    ("exit 3", 3, ""),
    ("set -eu; false; echo no", 1, ""),
    ("exec seq 1", 0, "1\n"),
    ("true && Z=1 exec seq 1 2>&1", 0, "1\n"),
    ("trap 'echo tidied $?' EXIT; exit 2", 2, "tidied 2\n"),
    ("trap 'echo tidied $?' EXIT; set -e; false", 1, "tidied 1\n"),
    ("trap 'echo no' EXIT; trap - EXIT; set -e; false", 1, ""),
    ("run() { exec 3>&1; exec >&3 seq 1; }; run", 0, "1\n"),
    ("die() { exit 4; }; die", 4, ""),
];

#[test]
fn the_next_script_has_the_state_that_the_failed_one_left() {
    in_both_shells(|world| {
        let id = world.status("s")["id"].clone();
        for (round, (ending, code, output)) in ENDINGS.into_iter().enumerate() {
            let changes = format!(
                "mkdir {round}; cd {round}; y={round}; export E={round}; alias a='echo {round}'"
            );
            let result = exec(world, &[], &format!("{changes}; {ending}"));
            assert_eq!(
                pick(&result, "state code output new_shell session"),
                json!(["done", code, output, false, id]),
                "{ending}"
            );
            assert!(result["cwd"].as_str().unwrap().ends_with(&format!("/{round}")), "{result}");
            let wanted = format!("kept {round} {round}\n{round}\n{round}\n");
            gives(world, "echo $x $y ${PWD##*/}; /bin/sh -c 'echo $E'; a", 0, &wanted);
        }
    });
}

#[test]
fn bash_keeps_every_kind_of_state_exactly() {
    let world = shell("bash");
    let set_up = r#"
        text=$'a "b" \'c\' $d \\ \n\t\e\377 é'; list=(one 'two words' $'3\n'); declare -A map=([k 1]=v)
        declare -i sum=2+3; readonly fixed=1; declare -n ref=sum; export unset_but_exported; IFS=:
        shopt -s extglob nullglob; set -C; umask 027; unset HOME; alias ls='ls -d' 'odd=echo "it'\''s"'
    "#;
    gives(&world, set_up, 0, "");
    gives(
        &world,
        "f() { case $1 in @(a|b)) ls /;; esac; exec 3>&1; cat <<E\n $1\nE\n}; export -f f",
        0,
        "",
    );
    let names = "text list map sum fixed ref unset_but_exported IFS";
    let report = format!(
        "declare -p {names}; declare -f f; alias; shopt; set -o; umask; env -u _ | while read -r line; do echo \"$line\"; done; f a"
    );
    let sorted = || {
        let mut lines: Vec<_> = exec(&world, &[], &report)["output"]
            .as_str()
            .unwrap()
            .lines()
            .map(str::to_owned)
            .collect();
        lines.sort();
        lines
    };
    let before = sorted();
    for _ in 0..2 {
        gives(
            &world,
            "g() { local text=local only=local; exit 1; }; h() { local IFS=, list; g; }; h",
            1,
            "",
        );
        assert_eq!(sorted(), before);
        gives(&world, "echo ${only-none}", 0, "none\n");
    }
}

#[test]
fn after_a_sigkill_the_state_is_as_the_script_before_left_it() {
    in_both_shells(|world| {
        gives(world, "f() { y=$1; }; f before", 0, "");
        gives(world, "f called", 0, "");
        let result = exec(world, &[], "y=lost; cd /; kill -KILL $$");
        assert_eq!(pick(&result, "state code lost"), json!(["done", 137, "changes"]));
        gives(world, "echo $y; [ $PWD = $T ]", 0, "called\n");
        for _ in 0..3 {
            signal(&world.process("s", "pid"), SIGKILL);
            gives(world, "echo $x $y", 0, "kept called\n");
        }
    });
    shell("dash").run(&["exec", "s", "--", "exit 3"]).fails(3, "lost its functions");
}

#[test]
fn a_crash_or_a_time_limit_of_the_shell_costs_nothing() {
    let world = shell("bash");
    assert_eq!(exec(&world, &[], "ulimit -c 0; y=set; kill -SEGV $$")["code"], 139);
    gives(&world, "readonly TMOUT=1", 0, "");
    let first = world.process("s", "pid");
    eventually("it has logged out", || !is_alive(&first));
    gives(&world, "echo $x $y; PROMPT_COMMAND=exit", 0, "kept set\n");
    assert_eq!(world.status("s")["state"], "running");
}

#[test]
fn a_script_that_a_dying_shell_had_not_begun_runs_once_in_the_next() {
    in_both_shells(|world| {
        let first = world.process("s", "pid");
        signal(&first, SIGSTOP);
        exec(world, &["--id", "job", "--timeout", "0"], "echo $x >>ran");
        signal(&first, SIGKILL);
        world.ok(&["exec", "s", "--id", "job"]);
        assert_eq!(world.read("ran"), "kept\n");
    });
}

#[test]
fn jobs_ids_and_options_stay_with_the_session() {
    for options in [&["--no-record"][..], &["--no-record", "--tty"]] {
        let world = World::new();
        exec(&world, options, "secret=s3cr3t; sleep 9999 >/dev/null & echo $! >job");
        let job = world.pid_in("job");
        let once = ["exec", "s", "--id", "k", "--", "set -e; echo x >>ran; false"];
        for caller in [(); 5].map(|()| world.spawn(&once)) {
            assert_eq!(caller.finish().code, 1);
        }
        gives(&world, "kill -0 $(cat job)", 0, "");
        assert_eq!(world.run(&once).code, 1);
        assert_eq!(world.read("ran"), "x\n");
        assert_eq!(pick(&world.status("s"), "recording activity"), json!(["memory", "working"]));
        world.ok(&["kill", "s"]);
        assert!(!is_alive(&job));
        assert_eq!(world.sh("grep -r s3cr3t $PTYHOST_DIR").code, 1);

        world.run(&["exec", "s", "--", "false"]).fails(1, "this is a new shell");
    }
}

#[test]
fn a_shell_is_replaced_whichever_of_the_hosts_processes_has_died() {
    let world = shell("bash");
    gives(&world, "sleep 9999 >/dev/null 2>&1 & echo $! >job; exit 1", 1, "");
    for victim in ["server_pid", "keeper_pid"] {
        world.sh("rm -f go begun").ok();
        let caller = world.spawn(&["exec", "s", "--", &format!("y={victim}; {GATE}; exit 5")]);
        world.await_file("begun");
        signal(&world.process("s", victim), SIGKILL);
        world.sh(">go").ok();
        assert_eq!(caller.finish().code, 5);
        gives(&world, "echo $x $y; exit 6", 6, &format!("kept {victim}\n"));
    }
    let job = world.pid_in("job");
    world.ok(&["kill", "s"]);
    assert!(!is_alive(&job));
}

#[test]
fn each_script_runs_once_while_shells_and_servers_are_replaced() {
    assert_counts_through_repairs(&shell("bash"), "echo $((++n)); exit 3", 3, 30);
}

#[test]
fn a_shell_whose_directory_has_gone_is_in_no_other() {
    in_both_shells(|world| {
        gives(world, "mkdir gone; cd gone; rmdir ../gone; exit 1", 1, "");
        gives(world, "ls -A; { true >file; } 2>/dev/null || echo $x", 0, "kept\n");
    });
}

#[test]
fn a_directory_and_variables_apply_and_another_option_that_differs_is_refused() {
    in_both_shells(|world| {
        world.sh("mkdir \"it's here\"").ok();
        let options = ["--cwd", "it's here", "--env", "K=$2 'a'\n", "--unset", "x"];
        for _ in 0..2 {
            let result =
                exec(world, &options, "/bin/sh -c 'echo \"$K\"'; echo ${PWD##*/} ${x-gone}");
            assert_eq!(result["output"], "$2 'a'\n\nit's here gone\n");
        }
        let touch =
            |options: &[&str]| world.run(&[&["exec", "s"], options, &["--", ">$T/ran"]].concat());
        touch(&["--cwd", "nowhere"]).fails(125, "nowhere");
        touch(&["--env", "a-b=1"]).fails(2, "a-b");
        gives(world, "readonly fixed=1", 0, "");
        assert_ne!(touch(&["--env", "fixed=2"]).code, 0);
        for option in [
            "--no-record",
            "--tty",
            "--label a=b",
            "--park-after 1h",
            "--size 9x9",
            "--log-limit 1m",
        ] {
            let words: Vec<_> = option.split(' ').collect();
            touch(&words).fails(4, words[0]);
        }
        assert!(!world.path("ran").exists());
        touch(&["--no-tty", "--log-limit", "64m"]).ok();
    });
}

#[test]
fn an_option_that_names_the_default_is_refused_where_the_shell_has_another() {
    let world = World::new();
    let run = |options: &[&str]| world.run(&[&["exec", "s"], options, &["--", "true"]].concat());
    let owner = std::process::id().to_string();
    run(&["--lifetime", "environment"]).ok();
    run(&["--lifetime", "session"]).fails(4, "--lifetime");
    run(&["--owner-grace", "0"]).ok();
    world.ok(&["kill", "s"]);
    run(&["--owner", &owner, "--owner-grace", "1m"]).ok();
    run(&["--owner-grace", "0"]).fails(4, "--owner-grace");
    run(&["--lifetime", "session"]).ok();
}

#[test]
fn a_terminal_starts_like_a_shell() {
    in_both_shells(|world| {
        let odd = "a \"b\" $c\n\\d";
        exec(
            world,
            &["--env", &format!("ODD={odd}")],
            "mkdir app; cd app; export V=venv; unset HOME; exit 1",
        );
        exec(world, &["--timeout", "0"], "sleep 9999");
        let report = r#"echo "${PWD##*/} $V $W ${HOME-none} ${x-none} $TERM $PTYHOST_SESSION $ODD" >$T/seen"#;
        let id = world.ok(&[
            "new",
            "t",
            "--like",
            "s",
            "--env",
            "W=own",
            "--",
            "/bin/dash",
            "-c",
            report,
        ]);
        world.ok(&["wait", "t"]);
        assert_eq!(
            world.read("seen"),
            format!("app venv own none none xterm-256color {id} {odd}\n")
        );
        world.run(&["new", "--like", "t"]).fails(4, "session t was not made by `exec`");
    });
}
