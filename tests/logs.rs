//! Output as plain text, and the cursor that gives each byte once.

use ptyhost_client::{LogOptions, Offset};

use crate::support::*;

/// A world in which `s` has printed this, without a terminal, and ended.
fn printed(script: &str) -> World {
    let world = World::new();
    world.start_with("s", &["--no-tty"], script);
    world.ok(&["wait", "s"]);
    world
}

#[test]
fn text_is_plain_and_raw_is_exact() {
    let world =
        printed(r"printf '\e]0;title\a\e[31mred\e[m\r\n 1%%\r50%%\rdone\e[K\nbad \377\n$ '");
    assert_eq!(world.run(&["logs", "s"]).text(), "red\ndone\nbad \u{fffd}\n$ ");
    assert!(world.run(&["logs", "s", "--raw"]).stdout.ends_with(b"\rdone\x1b[K\nbad \xff\n$ "));
    let page = world.json(&["logs", "s", "--raw", "--from", "43", "--max-bytes", "1"]);
    assert_eq!(pick(&page, "text data next state"), json!(["\u{fffd}", "/w==", 44, "exited"]));
}

#[test]
fn pages_of_any_size_give_each_byte_once() {
    let world =
        printed(r"printf '\e[1;32mé界🙂\e[m\r\n\e]8;;x:y\e\\link\e]8;;\e\\ \377 end%.0s' 1 2");
    let wanted = "é界🙂\nlink \u{fffd} end".repeat(2);
    block_on(async {
        let session = world.client().find("s").await.unwrap();
        for size in 0..40 {
            let (mut from, mut text) = (Offset(0), String::new());
            loop {
                let options =
                    LogOptions { from: Some(from), max_bytes: Some(size), ..LogOptions::default() };
                let page = session.logs(options).await.unwrap().page().await.unwrap();
                assert!(page.from == from && page.next > from);
                (from, text) = (page.next, text + &page.text);
                if page.next == page.end {
                    break;
                }
            }
            assert_eq!(text, wanted, "in pages of {size}");
        }
    });
}

#[test]
fn the_cursor_waits_before_half_a_character_or_sequence() {
    let world = World::new();
    world.start_with(
        "s",
        &["--no-tty", "--stdin"],
        r"printf 'a\347\225'; read; printf '\214\e[3'; read; printf '1mb'; read",
    );
    let mut from = "0".to_owned();
    for (bytes, text, next) in [(3, "a", 1), (7, "界", 4), (10, "b", 10)] {
        world.status_when("s", "it has printed", |status| status["output_bytes"] == bytes);
        assert_eq!(
            pick(&world.json(&["logs", "s", "--from", &from]), "text next state"),
            json!([text, next, "running"])
        );
        from = next.to_string();
        world.ok(&["send", "s", "--enter"]);
    }
}

#[test]
fn a_tail_has_the_last_lines_however_long() {
    let world = printed("seq 100000; printf '%0100000d\\nprompt' 7");
    let tail = |lines: &str| world.run(&["logs", "s", "--tail", lines]).text();
    assert_eq!([tail("0"), tail("1")], ["", "prompt"]);
    assert!(tail("3") == format!("100000\n{}7\nprompt", "0".repeat(99_999)));
    assert!(tail("999999") == world.run(&["logs", "s"]).text());
    assert_eq!(printed("seq 5").run(&["logs", "s", "--tail", "2"]).text(), "4\n5\n");
}

#[test]
fn a_tail_of_a_flood_has_no_more_lines_than_were_asked_for() {
    let world = World::new();
    world.start_with("s", &["--no-tty"], "while :; do echo line; done");
    world.status_when("s", "it floods", |status| status["output_bytes"].as_u64() > Some(100));
    for _ in 0..10 {
        assert_eq!(world.ok(&["logs", "s", "--tail", "3"]), "line\nline\nline");
    }
}

#[test]
fn what_is_no_longer_kept_is_reported_as_a_gap() {
    let world = World::new();
    let whole =
        world.ok(&["run", "--name", "s", "--log-limit", "4k", "--", "seq", "500000"]) + "\n";
    let ran = world.run(&["logs", "s", "--json"]);
    let page: Value = serde_json::from_slice(&ran.stdout).unwrap();
    let kept = page["from"].as_u64().unwrap() as usize;
    assert_eq!(pick(&page, "gap next"), json!([{"from": 0, "to": kept}, whole.len()]));
    assert!(page["text"] == whole[kept..]);
    ran.fails(0, "no longer kept");
    assert_eq!(world.ok(&["logs", "s", "--tail", "1"]), "500000");
}

#[test]
fn following_shows_a_prompt_once_and_outlasts_the_server() {
    let world = World::new();
    world.start("s", "read -p 'Name? ' name; echo Hello, $name");
    let (text, pages) =
        (world.spawn(&["logs", "s", "-f"]), world.spawn(&["logs", "s", "-f", "--json"]));
    eventually("the prompt shows", || text.stdout() == b"Name? ");
    signal(&world.process("s", "server_pid"), SIGKILL);
    world.ok(&["send", "s", "you", "--enter"]);
    assert_eq!(text.finish().ok(), "Name? you\nHello, you");
    let pages: Vec<Value> = pages.finish().ok().lines().map(|line| line.parse().unwrap()).collect();
    let joined: String = pages.iter().map(|page| page["text"].as_str().unwrap()).collect();
    assert_eq!(
        (&joined[..], &pages.last().unwrap()["state"]),
        ("Name? you\nHello, you\n", &json!("exited"))
    );
    assert!(pages.windows(2).all(|pair| pair[0]["next"] == pair[1]["from"]));
}

#[test]
fn text_has_what_was_drawn_with_the_cursor_at_each_size_that_the_session_had() {
    let world = World::new();
    let script = r"printf 'abcdefghij\rX\na\nb\n\e[2Aa ok\r\e[1Bb ok\r\n'; read; seq 9000; printf 'abcdefghij\rX\n'";
    world.start_with("s", &["--size", "8x9"], script);
    world.await_output("s", "^a ok$");
    let follower = world.spawn(&["logs", "s", "-f"]);
    eventually("it follows", || follower.stdout().ends_with(b"b ok\n"));
    world.ok(&["resize", "s", "20x9"]);
    world.ok(&["send", "s", "--enter"]);
    world.await_gone("s");
    for text in [world.ok(&["logs", "s"]), follower.finish().ok()] {
        assert!(text.starts_with("abcdefghXj\na ok\nb ok\n") && text.ends_with("\nXbcdefghij"));
    }
}
