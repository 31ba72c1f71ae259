//! An agent's steps: scripts in a shell that has grown, typing with a wait, and what the shell
//! integration costs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ptyhost_client::{Typed, Wait};
use serde_json::json;

use crate::commands::runtime;
use crate::host::{Bench, Host, sleep};
use crate::mcp::Mcp;
use crate::report::{Samples, heading, millis_since, row, time};
use crate::terminal::Terminal;

const ROUNDS: usize = 200;
/// How often a caller of tmux looks for the answer.
const POLL: Duration = Duration::from_millis(50);
/// Half a megabyte of functions and as much of variables.
const LARGE_STATE: &str = r#"for n in {1..2500}; do
    printf -v pad '%200s' $n; eval "f$n() { echo '$pad'; }; v$n='$pad'"
done"#;

pub fn steps() -> Result<()> {
    let own = Bench::new(Host::Ptyhost)?;
    let mut mcp = Mcp::start(&own)?;
    scripts(&mut mcp)?;
    repls(&own, &mut mcp)?;
    integration(&own)
}

fn scripts(mcp: &mut Mcp) -> Result<()> {
    heading("A script through MCP, ms", ["`true`", "`x=1`", "`exit 1`"]);
    let mut count = 0;
    let mut run = |shell: &str, script: &str| {
        count += 1;
        let id = (shell == "keyed").then(|| count.to_string());
        mcp.call("exec", json!({"session": shell, "script": script, "id": id}))
    };
    for (label, shell, set_up, earlier) in [
        ("a new shell", "new", "true", 1),
        ("after 10,000 scripts", "old", "true", 10_000),
        ("after 10,000, each with an id", "keyed", "true", 10_000),
        ("with 1 MB of state", "large", LARGE_STATE, 1),
    ] {
        for _ in 0..earlier {
            run(shell, set_up)?;
        }
        let figures = [(ROUNDS, "true"), (ROUNDS, "x=1"), (20, "exit 1")]
            .map(|(rounds, script)| time(rounds, || run(shell, script)));
        row(label, figures.into_iter().collect::<Result<Vec<_>>>()?);
    }
    Ok(())
}

fn repls(own: &Bench, mcp: &mut Mcp) -> Result<()> {
    heading("A line and its answer, ms", ["CLI", "library", "MCP", "tmux", "tmux / CLI"]);
    let tmux = Bench::new(Host::Tmux)?;
    let runtime = runtime()?;
    let client = own.client()?;
    for (program, line) in [("python3", "6 * 7"), ("node", "6 * 7"), ("bash", "echo $((6 * 7))")] {
        own.run(&["new", program, "--", program])?;
        tmux.run(&["new-session", "-d", "-s", program, program])?;
        sleep(Duration::from_secs(1))?;
        let cli = time(ROUNDS, || {
            let text = own.run(&["send", program, line, "--enter", "--wait"])?;
            ensure!(String::from_utf8_lossy(&text).contains("42"), "{program} did not answer");
            Ok(())
        })?;
        let step = async || {
            client.find(program).await?.send_and_wait(Typed::line(line), Wait::default()).await
        };
        let library = time(ROUNDS, || Ok(runtime.block_on(step())?))?;
        let arguments = json!({"session": program, "text": line, "enter": true, "wait": true});
        let through_mcp = time(ROUNDS, || mcp.call("send", arguments.clone()))?;
        let polled = time(20, || {
            tmux.run(&["send-keys", "-t", program, line, "Enter"])?;
            sleep(POLL)?;
            tmux.run(&["capture-pane", "-p", "-t", program])
        })?;
        row(program, [cli, library, through_mcp, polled, polled / cli]);
    }
    Ok(())
}

/// The times of an attached shell: until its first prompt, and from Enter to the next for an empty
/// line and for a command.
fn prompt_times(own: &Bench, shell: &str, options: &[&str]) -> Result<[f64; 3]> {
    const PROMPT: &str = "ready>";
    let mut command = own.command(["attach", "-c", "timed"]);
    command.args(options).args(["--", shell]);
    let start = Instant::now();
    let mut terminal = Terminal::open(command)?;
    terminal.await_marker(PROMPT)?;
    let mut times = [millis_since(start), 0.0, 0.0];
    for (figure, line) in times[1..].iter_mut().zip(["\r", "true\r"]) {
        let mut samples = Samples::default();
        for _ in 0..10 {
            terminal.drain(Duration::from_millis(10))?;
            let start = Instant::now();
            terminal.type_in(line.as_bytes())?;
            terminal.await_marker(PROMPT)?;
            samples.0.push(millis_since(start));
        }
        *figure = samples.median();
    }
    own.run(&["kill", "timed"])?;
    Ok(times)
}

fn integration(own: &Bench) -> Result<()> {
    heading("What integration adds, ms", ["to the start", "to a prompt", "to a command"]);
    std::fs::create_dir_all(own.path(".config/fish"))?;
    for cache in [".cache/fish/generated_completions", ".local/share/fish/generated_completions"] {
        std::fs::create_dir_all(own.path(cache))?;
    }
    std::fs::write(own.path(".bashrc"), "PS1='ready>'")?;
    std::fs::write(own.path(".zshrc"), "PS1='ready>'")?;
    std::fs::write(
        own.path(".config/fish/config.fish"),
        "function fish_prompt; echo 'ready>'; end",
    )?;
    for shell in ["bash", "zsh", "fish"] {
        let mut added = [(); 3].map(|()| Samples::default());
        for _ in 0..25 {
            let with = prompt_times(own, shell, &[])?;
            let without = prompt_times(own, shell, &["--no-integration"])?;
            for (index, samples) in added.iter_mut().enumerate() {
                samples.0.push(with[index] - without[index]);
            }
        }
        row(shell, added.iter().map(Samples::median));
    }
    Ok(())
}
