//! What bytes do to an emulator that is not ours: xterm.js, through `tests/node/judge.mjs`.

use base64::prelude::*;

use super::*;

/// A file of the Node package.
pub fn node_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/node").join(name)
}

/// The state in which each stream leaves a terminal of this size.
pub fn xterm<const N: usize>(cols: u16, rows: u16, streams: [&[u8]; N]) -> [Value; N] {
    let case = |bytes| json!({"cols": cols, "rows": rows, "steps": [{"write": BASE64_STANDARD.encode(bytes)}]});
    let mut node =
        Running::start(Command::new("node").arg(node_file("judge.mjs")).stdin(Stdio::piped()));
    node.tell(Value::from_iter(streams.map(case)));
    serde_json::from_str::<Vec<Value>>(&node.finish().ok()).unwrap().try_into().unwrap()
}

/// The lines of the primary screen and its scrollback that are not blank, with wraps undone.
pub fn lines_of(state: &Value) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in ["scrollback", "rows"] {
        for row in state["normal"][part].as_array().unwrap() {
            let text = row["text"].as_str().unwrap();
            match lines.last_mut().filter(|_| row["wrapped"] == true) {
                Some(line) => line.push_str(text),
                None => lines.push(text.to_owned()),
            }
        }
    }
    lines.retain(|line| !line.is_empty());
    lines
}

/// The first place where two states differ.
fn difference(got: &Value, wanted: &Value) -> Option<String> {
    match (got, wanted) {
        _ if got == wanted => None,
        (Value::Object(got), Value::Object(wanted)) => wanted
            .iter()
            .find_map(|(key, value)| Some(format!(".{key}{}", difference(&got[key], value)?))),
        (Value::Array(got), Value::Array(wanted)) if got.len() == wanted.len() => (0..got.len())
            .find_map(|at| Some(format!("[{at}]{}", difference(&got[at], &wanted[at])?))),
        _ => Some(format!(" is {got}, not {wanted}")),
    }
}

impl World {
    /// Waits until an 80x24 terminal is as all of the session's output would have left it.
    #[track_caller]
    pub fn await_exact(&self, session: &str, terminal: &Terminal) {
        let began = Instant::now();
        loop {
            let whole = self.run(&["logs", session, "--raw"]).stdout;
            let [got, wanted] = xterm(80, 24, [&terminal.raw(), &whole]).map(|mut state| {
                // An attach scrolls away the empty screen that it finds, and repeats no event.
                let scrollback = state["normal"]["scrollback"].as_array_mut().unwrap();
                scrollback.drain(..scrollback.iter().take_while(|row| row["text"] == "").count());
                state["events"].take();
                state
            });
            let Some(difference) = difference(&got, &wanted) else { return };
            assert!(began.elapsed() < DEADLINE, "in {session}, {difference}");
        }
    }
}
