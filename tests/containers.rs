//! A container that is made again on the same volume has a new host name and no machine id.

mod as_root {
    use crate::support::*;

    /// A script in a container of its own, all of whose processes end with it.
    fn container(world: &World, host: &str, script: &str) -> std::process::Command {
        let enter = format!(
            "hostname {host}; ! test -e /etc/machine-id || mount --bind /dev/null /etc/machine-id\n{script}"
        );
        let mut command = world.program("unshare");
        command.args([
            "--uts",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-ec",
            &enter,
        ]);
        command
    }

    #[test]
    fn its_earlier_sessions_are_lost_and_can_be_read_and_removed() {
        for setting in ["unset PTYHOST_DIR", ":"] {
            let world = World::new();
            let run = |host, script: &str| {
                Running::start(&mut container(&world, host, &format!("{setting}; {script}")))
                    .finish()
                    .ok()
            };
            run(
                "0123456789ab",
                "ptyhost new s -- sh -c 'echo last words; read x'; ptyhost wait s --for words",
            );
            let listing: Value =
                serde_json::from_str(&run("ba9876543210", "ptyhost ls --json")).unwrap();
            assert_eq!(pick(&listing[0], "name state liveness"), json!(["s", "lost", "gone"]));
            assert_eq!(
                run("third", "ptyhost logs s; ptyhost rm s; ptyhost ls --json"),
                "last words\n[]"
            );
        }
    }

    #[test]
    fn one_that_runs_beside_it_keeps_its_sessions() {
        let world = World::new();
        let first = "unset PTYHOST_DIR; ptyhost new s -- cat; read x; ptyhost kill s";
        let mut first =
            Running::start(container(&world, "first", first).stdin(std::process::Stdio::piped()));
        eventually("it has started", || !first.stdout().is_empty());
        let second =
            "unset PTYHOST_DIR; ptyhost prune; ptyhost ls --json; ptyhost run --name s -- true";
        assert_eq!(Running::start(&mut container(&world, "second", second)).finish().ok(), "[]");
        first.tell("");
        assert!(first.finish().ok().contains("killed"));
    }
}
