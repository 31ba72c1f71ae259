//! What the scanner reports besides queries.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use ptyhost_protocol::Offset;
use ptyhost_screen::ProgramState::{self, Blocked, Done, Idle, Working};
use ptyhost_screen::{Finding, Found, PromptMark, ShellMark, ShellStep, StatusTree};

use crate::support::{Session, size};

fn findings(output: &str) -> Vec<Finding> {
    Session::after(size(80, 24), output).found.into_iter().map(|found| found.what).collect()
}

fn tree(output: &str) -> StatusTree {
    let mut tree = StatusTree::default();
    for finding in findings(output) {
        match finding {
            Finding::Status(report) => tree.apply(report),
            Finding::Prompt(PromptMark::PromptStart, _) => tree.on_prompt(),
            other => panic!("unexpected {other:?}"),
        }
    }
    tree
}

fn reports(bodies: &[&str]) -> String {
    bodies.iter().map(|body| format!("\x1b]7501;{body}\x1b\\")).collect()
}

fn states(tree: &StatusTree) -> Vec<(&str, ProgramState)> {
    tree.records().map(|record| (&record.id[..], record.state)).collect()
}

#[test]
fn bells_are_coalesced_and_a_terminator_is_not_one() {
    let found = Session::after(size(80, 24), "a\x07\x07b\x07\x1b]2;t\x07").found;
    let at = |start, end, what| Found { start: Offset(start), end: Offset(end), what };
    assert_eq!(found, [at(1, 5, Finding::Bell), at(5, 11, Finding::Title)]);
}

#[test]
fn notifications_give_their_text_and_progress_is_not_one() {
    let output = "\x1b]9;ready\x07\x1b]9;4;1;50\x07\x1b]777;notify;Build;done\x07\
                  \x1b]99;i=1:e=1;aGk=\x1b\\\x1b]99;i=1:p=close;\x1b\\";
    assert_eq!(
        findings(output),
        ["ready", "Build: done", "hi"].map(|text| Finding::Notification(text.into()))
    );
}

#[test]
fn prompt_marks_are_found_whatever_their_options() {
    use PromptMark::*;
    let output = "\x1b]133;A;click_events=1\x07\x1b]133;B\x1b\\\x1b]133;C\x07\x1b]133;D;1\x07";
    assert_eq!(
        findings(output),
        [(PromptStart, None), (InputStart, None), (CommandStart, None), (CommandEnd, Some(1))]
            .map(|(mark, code)| Finding::Prompt(mark, code))
    );
}

#[test]
fn a_shells_own_mark_gives_its_command_unescaped() {
    let text = "a; b\n\\n".to_owned();
    let step = ShellStep::Started { number: 2, text, is_sure: true };
    assert_eq!(
        findings("\x1b]7770;key;C;2;1;a; b\\n\\\\n\x07\x1b]7770;key;C;x\x07\x1b]7770;\x07"),
        [Finding::Shell(ShellMark { key: "key".into(), step })]
    );
}

#[test]
fn a_status_report_replaces_its_own_record() {
    let tree = tree(&reports(&[
        "state=working:msg=b2xk",
        "id=a: state = blocked :junk:x=1:msg=T0s/",
        "state=idle",
    ]));
    let json =
        r#"[{"id":"a","state":"blocked","message":"OK?"},{"id":"","state":"idle","message":null}]"#;
    assert_eq!(serde_json::to_string(&tree).unwrap(), json);
    assert_eq!(serde_json::from_str::<StatusTree>(json).unwrap(), tree);
}

#[test]
fn clearing_takes_a_subtree_a_prompt_what_was_live_and_a_reset_everything() {
    let set =
        reports(&["state=idle", "id=a:state=working", "id=a/b:state=blocked", "id=ab:state=done"]);
    assert_eq!(states(&tree(&set)), [("", Idle), ("a", Working), ("a/b", Blocked), ("ab", Done)]);
    assert_eq!(
        states(&tree(&(set.clone() + &reports(&["state=clear:id=a"])))),
        [("", Idle), ("ab", Done)]
    );
    assert_eq!(states(&tree(&(set.clone() + "\x1b]133;A\x07"))), [("ab", Done)]);
    assert_eq!(states(&tree(&(set + "\x1bc"))), []);
}

#[test]
fn a_bad_status_report_is_ignored_whole() {
    let too_long = format!("state=idle:msg={}", BASE64_STANDARD_NO_PAD.encode("x".repeat(2049)));
    let bad = [
        "state=asleep",
        "id=a",
        "state=idle:id=a b",
        "state=idle:id=a//b",
        "state=idle:msg=Gw==",
        "state=idle:id=1/2/3/4/5/6/7/8/9",
        &too_long,
    ];
    assert_eq!(findings(&reports(&bad)), []);
}

#[test]
fn the_oldest_status_record_makes_room() {
    let output: String = (0..300).map(|id| reports(&[&format!("state=working:id={id}")])).collect();
    let tree = tree(&output);
    assert_eq!((states(&tree).len(), states(&tree)[0]), (256, ("44", Working)));
}
