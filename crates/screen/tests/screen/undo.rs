//! Detaching leaves the user's terminal as it was.

use ptyhost_screen::Undo;
use serde_json::Value;

use crate::generate::{Dialect, script};
use crate::judge::{difference, judge};
use crate::support::{Script, Step, seeds, show, size};

const MESS: &str = "\x1b[>1u\x1b[?1049h\x1b[?1003;1006;1004;2004;1h\x1b=\x1b[>1u\x1b[>1u\x1b[>4;2m\
                    \x1b[3;9r\x1b[?25;7l\x1b(0\x1b[?2026h\x1b[4h\x1b[5 q\x1b[1;41m\x1b]8;;u\x07\x1b]2;unfini";

fn undone(output: &str) -> String {
    let mut undo = Undo::default();
    output.bytes().for_each(|byte| undo.feed(&[byte]));
    let bytes = undo.take();
    assert_eq!(undo.take(), b"");
    String::from_utf8(bytes).unwrap()
}

/// All of a state that is not text, or the cursor's place.
fn settings(state: &Value) -> Value {
    let (cursor, normal) = (&state["cursor"], &state["normal"]);
    serde_json::json!({
        "active": state["active"], "pen": state["pen"], "modes": state["modes"],
        "cursor": [cursor["visible"], cursor["shape"], cursor["blinks"]],
        "margins": normal["margins"], "tabs": normal["tabs"],
    })
}

#[test]
fn only_what_is_still_set_is_undone() {
    assert_eq!(
        undone("text\r\n\x1b[1mbold\x1b[0m\x1b[?2004h\x1b[?2004l\x1b[>1u\x1b[<u\x1b[2;5r\x1b[r"),
        ""
    );
    assert_eq!(undone("\x1b[?2004h\x1b[31m"), "\x1b[m\x1b[?2004l");
    assert_eq!(undone("\x1b[>1u\x1b[?1049h\x1b[>1u\x1b[>3u"), "\x1b[<2u\x1b[?1049l\x1b[<1u");
    assert_eq!(
        undone("\x1b]4;1;red\x07\x1b]11;#000\x07\x1b[22t"),
        "\x1b]104;1\x1b\\\x1b]111\x1b\\\x1b[23;0t"
    );
}

#[test]
fn the_cursor_stays_where_the_shell_expects_it() {
    let cases = [
        (format!("\x1b[4;6H{MESS}"), (3, 5)),
        ("\x1b[3;9r\x1b[3g\x1b[5;7H".into(), (4, 6)),
        ("\x1b[3;9r\x1b[?6h\x1b[2;2H".into(), (3, 1)),
        ("\x1b[?1049h\x1b[>1u\x1b[?1049l\x1b[2;2H".into(), (1, 1)),
    ];
    let mut scripts = vec![Script::of(size(40, 12), "")];
    for (output, _) in &cases {
        scripts.push(Script::of(size(40, 12), output.clone() + &undone(output)));
        scripts.push(Script::of(size(40, 12), [output.as_bytes(), &Undo::everything()].concat()));
    }
    let states = judge(&scripts);
    for (index, state) in states[1..].iter().enumerate() {
        let (output, (row, col)) = &cases[index / 2];
        assert_eq!(
            difference(&settings(state), &settings(&states[0])),
            None,
            "{index}: {output:?}"
        );
        assert_eq!(
            (&state["cursor"]["row"], &state["cursor"]["col"]),
            (&(*row).into(), &(*col).into()),
            "{index}"
        );
    }
}

#[test]
fn any_output_cut_anywhere_is_undone() {
    let mut scripts = Vec::new();
    for seed in seeds(300) {
        let script = script(seed, Dialect::Portable, 80, false);
        let (mut steps, _) = script.split(fastrand::Rng::with_seed(seed).usize(..=script.len()));
        let mut undo = Undo::default();
        for step in &steps {
            if let Step::Write(bytes) = step {
                undo.feed(bytes);
            }
        }
        steps.push(Step::Write(undo.take()));
        scripts.extend([Script::of(script.size, ""), Script { size: script.size, steps }]);
    }
    for (states, scripts) in judge(&scripts).chunks(2).zip(scripts.chunks(2)) {
        let difference = difference(&settings(&states[1]), &settings(&states[0]));
        assert_eq!(difference, None, "{:?}", scripts[1]);
    }
}

#[test]
fn nothing_is_erased_or_fully_reset() {
    for bytes in [undone(MESS).into_bytes(), Undo::everything()] {
        let text = show(&bytes);
        assert!(!text.contains("{1b}c") && !text.contains('J'), "{text}");
    }
}
