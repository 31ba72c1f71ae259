//! The seam, judged by an emulator that is not ours: xterm.js, through `tests/node/judge.mjs`.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::generate::{Dialect, script};
use crate::support::{Script, Step, seeds, size};

/// The state in which each script leaves xterm.js.
pub fn judge(scripts: &[Script]) -> Vec<Value> {
    let step = |step: &Step| match step {
        Step::Write(bytes) => json!({ "write": BASE64_STANDARD.encode(bytes) }),
        Step::Resize(size) => json!({ "resize": [size.cols, size.rows] }),
    };
    let case = |Script { size, steps }: &Script| json!({ "cols": size.cols, "rows": size.rows, "steps": Value::from_iter(steps.iter().map(step)) });
    let mut node = Command::new("node")
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/node/judge.mjs"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("these tests need Node.js");
    let input = Value::from_iter(scripts.iter().map(case)).to_string();
    let sent = node.stdin.take().expect("a pipe").write_all(input.as_bytes());
    let output = node.wait_with_output().expect("the judge's output");
    assert!(
        sent.is_ok() && output.status.success(),
        "the judge failed: run `npm ci` in tests/node"
    );
    serde_json::from_slice(&output.stdout).expect("JSON")
}

/// The first place where two states differ, apart from their events.
pub fn difference(got: &Value, wanted: &Value) -> Option<String> {
    match (got, wanted) {
        _ if got == wanted => None,
        (Value::Object(got), Value::Object(wanted)) => {
            let mut fields = wanted.iter().filter(|(key, _)| *key != "events");
            fields.find_map(|(key, value)| Some(format!(".{key}{}", difference(&got[key], value)?)))
        }
        (Value::Array(got), Value::Array(wanted)) if got.len() == wanted.len() => {
            let mut pairs = got.iter().zip(wanted).enumerate();
            pairs
                .find_map(|(at, (got, wanted))| Some(format!("[{at}]{}", difference(got, wanted)?)))
        }
        _ => Some(format!(" is {got}, not {wanted}")),
    }
}

/// Checks each script at each of its cuts.
fn assert_exact(cases: &[(Script, Vec<usize>)]) {
    for batch in cases.chunks(400) {
        let scripts: Vec<_> = batch
            .iter()
            .flat_map(|(script, cuts)| {
                [script.clone()].into_iter().chain(cuts.iter().map(|cut| script.attached_at(*cut)))
            })
            .collect();
        let mut states = judge(&scripts).into_iter();
        for (script, cuts) in batch {
            let whole = states.next().expect("a state for each script");
            for (cut, attached) in cuts.iter().zip(&mut states) {
                assert_eq!(attached["events"]["replies"], "", "a viewer was sent a query");
                assert_eq!(difference(&attached, &whole), None, "cut at {cut}: {script:?}");
            }
        }
    }
}

fn with_random_cuts(script: Script, seed: u64, count: usize) -> (Script, Vec<usize>) {
    let mut rng = Rng::with_seed(seed);
    let cuts = (1..count).map(|_| rng.usize(..=script.len())).chain([script.len()]).collect();
    (script, cuts)
}

#[test]
fn generated_streams_are_exact() {
    let case = |seed| with_random_cuts(script(seed, Dialect::Portable, 60, false), seed, 4);
    assert_exact(&seeds(400).map(case).collect::<Vec<_>>());
}

#[test]
fn recordings_of_real_programs_are_exact() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded");
    let paths =
        folder.read_dir().expect("the recordings").map(|entry| entry.expect("an entry").path());
    let paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|e| e == "ansi")).collect();
    assert!(paths.len() >= 9);
    for seed in seeds(1) {
        let mut cases = Vec::new();
        for path in &paths {
            let bytes = std::fs::read(path).expect("a recording");
            // Most programs clean up as they exit, which would hide a fault, so stop early too.
            for quarters in 1..=4 {
                let script = Script::of(size(80, 24), &bytes[..bytes.len() * quarters / 4]);
                cases.push(with_random_cuts(script, seed, 8));
            }
        }
        assert_exact(&cases);
    }
}

#[test]
fn hidden_state_is_exact_at_every_byte() {
    let streams: [&[u8]; 22] = [
        b"\x1b[?2004h\x1b[?1002;1006h\x1b[?1004h\x1b[?1h\x1b=\x1b[>1u\x1b[>5u\x1b[>4;2m\x1b[5 q\x1b[?25l\x1b[<u",
        b"shell line\r\n$ \x1b[>1u\x1b[?1049h\x1b[>8u\x1b[Heditor\x1b[?1049lback",
        b"one\x1b[?47htwo\x1b[?47lthree",
        b"\x1b[?1049h\x1b[3;4H\x1b7\x1b[?1049l\x1b[?1049h\x1b8again",
        b"1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7\r\n8\r\n\r\nnext",
        b"01234567890123456789X",
        b"01234567890123456789\x1b[1;20HXY",
        b"01234567890123456789\x1b[31m\x1b[2KX",
        b"\x1b[2;4r\x1b[?6h\x1b[3;1Ha\nb\nc",
        b"\x1b[3;7H\x1b[31m\x1b7\x1b[m\x1b[H\x1b8red",
        b"\x1b(0\x1b7\x1b(Bq\x1b8q",
        b"\x1b)0\x0elqk\x0flqk",
        b"\x1b[3g\x1b[5G\x1bH\rabcdefg\r\x1b[4h\tZ\x1b[3b",
        b"\x1b[38;2;10;20;30mX\x1b]2;title\x07X\x1b[?2026hhalf whole\x1b[?2026l",
        b"\x1b]2;one\x07\x1b[22;2t\x1b]2;two\x07x\x1b[23;2t",
        b"\x1b]8;id=1;file:///x\x1b\\link\x1b]8;;\x1b\\ text",
        b"\x1b[1\"qkeep\x1b[0\"qlose\x1b[?2K",
        b"\x1b[44m\x1b[2J\x1b[5;1Hblue that wraps round the edge\x1b[m\r\nplain",
        b"caf\xe9 \xff\xfe \xe7\x95 \xf0\x9f\x99ok \xef\xbb\xbf\xc0\xaf",
        b"\x1b[1\x1b[6ntext\x1b[3\x18m\x1b]2;lost\x18\x1b[1;2\xc3\xa9x\x1b]2;kept\x1b[1mb",
        "a€b❤\u{fe0f}|e\u{301}|\u{200b}|👩\u{200d}💻|\x1b[1;18Hcol18!".as_bytes(),
        "0123456789012345678界界\x1b[1;20H\x1b[2;2Hx கா ☰".as_bytes(),
    ];
    let case = |bytes: &[u8]| (Script::of(size(20, 5), bytes), (0..=bytes.len()).collect());
    assert_exact(&streams.map(case));
}

#[test]
fn a_viewer_who_attaches_inside_a_long_string_sees_none_of_it() {
    let case = |(opener, closer): (&str, &str)| {
        let bytes = format!("before{opener}{}{closer}after", "1".repeat(9000));
        (Script::of(size(20, 5), bytes), vec![100, 4100, 4102, 4103, 8000, 9008, 9009, 9010])
    };
    let kinds =
        [("\x1b]52;c;", "\x07"), ("\x1bPq", "\x1b\\"), ("\x1b_G", "\x1b\\"), ("\x1b[", "y")];
    assert_exact(&kinds.map(case));
}

#[test]
fn lines_are_reflowed_as_xterm_js_reflows_them() {
    let case = |seed| {
        let mut rng = Rng::with_seed(seed);
        let any_size = |rng: &mut Rng| size(rng.u16(6..30), rng.u16(2..9));
        let mut script = Script { size: any_size(&mut rng), steps: Vec::new() };
        for _ in 0..4 {
            for line in 0..rng.usize(..5) {
                let word = ["word", "\x1b[32m界面\x1b[m", "x-"][rng.usize(..3)];
                let text = format!("{line}{}\r\n", word.repeat(rng.usize(..12)));
                script.steps.push(Step::Write(text.into()));
            }
            script.steps.push(Step::Resize(any_size(&mut rng)));
        }
        script.steps.push(Step::Write(b"$ ".to_vec()));
        with_random_cuts(script, seed, 3)
    };
    assert_exact(&seeds(100).map(case).collect::<Vec<_>>());
}

#[test]
fn malformed_sequences_end_where_xterm_js_ends_them() {
    const BYTES: &[u8] =
        b"\x1b\x1b\x1b[[[]]P_X^;;:?>0123 $mHCK\\\x07\x18\r\n\xc2\xc2\x9b\x9c\x9d\xf5\x95\x7fyz";
    let case = |seed| {
        let mut rng = Rng::with_seed(seed);
        let bytes: Vec<u8> = (0..60).map(|_| BYTES[rng.usize(..BYTES.len())]).collect();
        with_random_cuts(Script::of(size(9, 4), [&bytes[..], b"\x18."].concat()), seed, 2)
    };
    assert_exact(&seeds(300).map(case).collect::<Vec<_>>());
}
