//! Filters that refuse a system call cost nothing. `scripts/machines` runs the chaos, recovery and
//! stop tests under them too.

use libc::{ENOSYS, EPERM};

use crate::support::*;

#[test]
fn the_main_job_works_whichever_call_is_refused() {
    for calls in ["pidfd", "pidfd_send_signal", "splice", "memfd"] {
        for errno in [ENOSYS, EPERM] {
            let world = World::new();
            refusing(calls, errno, || {
                world.start("s", "echo hello; exec cat");
                world.attach("s").await_text("hello");
                world.ok(&["repair", "s"]);
                assert_eq!(world.ok(&["screen", "s"]), "hello");
                assert_eq!(
                    pick(&world.json(&["kill", "s"])["exit"], "cause signal"),
                    json!(["killed", 1])
                );
                assert_eq!(
                    world.ok(&["exec", "shell", "--no-record", "--", "echo $((6 * 7))"]),
                    "42"
                );
                assert_eq!(world.json(&["doctor"])["ok"], true);
            });
        }
    }
}

#[test]
fn without_pidfds_a_result_outlasts_the_keeper_or_the_programs_parent() {
    for victim in ["ptyhost-keeper", "ptyhost-parent"] {
        let world = World::new();
        refusing("pidfd", ENOSYS, || world.start("s", "read; exit 7"));
        let process = world.processes().into_iter().find(|stat| stat.name == victim).unwrap();
        signal(&process.identity(), SIGKILL);
        world.ok(&["send", "s", "--enter"]);
        assert_eq!(world.run(&["wait", "s"]).code, 7);
        eventually("no process is left", || world.processes().is_empty());
    }
}

#[test]
fn doctor_fails_where_no_process_can_be_stopped() {
    let world = World::new();
    let ran = refusing("pidfd,kill", EPERM, || world.run(&["doctor"]));
    assert!(ran.code == 1 && ran.text().contains("survived the stop"), "{}", ran.text());
    eventually("no process is left", || world.processes().is_empty());
}

mod as_root {
    use super::*;

    /// Runs a script as an ordinary user who is shown only the processes that it may inspect.
    /// `./hidden` is a shell that it may not.
    fn under_hidepid(script: &str) -> String {
        let world = World::of_nobody();
        world.sh("install -m 111 /bin/dash hidden").ok();
        let enter = format!(
            r#"mount -t proc -o hidepid=2 proc /proc && exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups bash -ec "$0""#
        );
        let mut command = world.program("unshare");
        std::os::unix::process::CommandExt::uid(&mut command, 0);
        Running::start(command.args(["--mount", "sh", "-c", &enter, script])).finish().ok()
    }

    #[test]
    fn a_program_that_is_hidden_has_not_ended() {
        let said = under_hidepid(
            "ptyhost new s -- ./hidden -c 'read x; exit 7' >/dev/null
            ptyhost wait s --input; ptyhost wait s --quiet 3s; ptyhost repair s >/dev/null
            ptyhost send s --enter >/dev/null; ptyhost wait s || echo $?",
        );
        assert_eq!(said, "input\nquiet\n7");
    }

    #[test]
    fn a_hidden_job_is_work_and_is_stopped() {
        let said = under_hidepid(
            r#"mkfifo never; ptyhost new s -- bash --norc >/dev/null
            ptyhost send s "setsid -f ./hidden -c 'echo \$\$ >job; echo up; read x <never'" --enter >/dev/null
            ptyhost wait s --for 'up$' >/dev/null; ptyhost kill s --if-idle 2>/dev/null || echo $?
            ptyhost kill s >/dev/null; kill -0 $(cat job) 2>/dev/null || echo gone"#,
        );
        assert_eq!(said, "4\ngone");
    }
}
