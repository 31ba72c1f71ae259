//! An agent's calls, through the command line, its JSON, the library and MCP.

use std::time::{Duration, Instant};

use anyhow::Result;
use ptyhost_client::{Exec, LogOptions, Pattern, ScreenOptions, Typed, ViewOptions, Wait};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::host::{Bench, Host, sleep};
use crate::interactive::fill_history;
use crate::mcp::Mcp;
use crate::program::Program;
use crate::report::{Samples, heading, millis_since, row, time};
use crate::streams;

const ROUNDS: usize = 60;
const NONE: f64 = f64::NAN;

pub fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

/// ptyhost's four interfaces, and tmux.
struct Ways {
    own: Bench,
    tmux: Bench,
    mcp: Mcp,
    runtime: Runtime,
}

impl Ways {
    fn compare<T>(
        &mut self,
        label: &str,
        words: &[&str],
        library: impl AsyncFn() -> ptyhost_client::Result<T>,
        arguments: Value,
        tmux: &[&[&str]],
    ) -> Result<()> {
        let tmux_once = || tmux.iter().try_for_each(|words| self.tmux.run(words).map(drop));
        let figures = [
            time(ROUNDS, || self.own.run(words))?,
            time(ROUNDS, || self.own.run(&[&["--json"], words].concat()))?,
            time(ROUNDS, || Ok(self.runtime.block_on(library())?))?,
            time(ROUNDS, || self.mcp.call(words[0], arguments.clone()))?,
            if tmux.is_empty() { NONE } else { time(ROUNDS, tmux_once)? },
        ];
        row(label, figures.into_iter().chain([figures[0] / figures[4]]));
        Ok(())
    }
}

pub fn commands() -> Result<()> {
    let own = Bench::new(Host::Ptyhost)?;
    let tmux = Bench::new(Host::Tmux)?;
    let mut small = own.start("small")?;
    let mut full = own.start("full")?;
    let mut pane = tmux.start("small")?;
    fill_history(&mut small)?;
    fill_history(&mut pane)?;
    let (path, _) = streams::file("log", 80_000_000)?;
    full.play(&path)?;
    own.run(&["exec", "shell", "--", "true"])?;
    own.run(&["new", "cat", "--", "cat"])?;
    tmux.run(&["new-session", "-d", "-s", "shell", "bash", "--norc"])?;
    own.settled_cpu_millis(sleep)?;
    let client = own.client()?;
    let mut ways = Ways { mcp: Mcp::start(&own)?, own, tmux, runtime: runtime()? };
    let find = async |name: &str| client.find(name).await;

    heading("One call, ms", ["CLI", "CLI --json", "library", "MCP", "tmux", "CLI x tmux"]);
    let script = || Exec { script: Some("true".to_owned()), ..Exec::default() };
    let exec = async || client.exec("shell", script()).await?.collect(1 << 20).await;
    let typed_and_read: [&[&str]; 2] =
        [&["send-keys", "-t", "shell", "true", "Enter"], &["capture-pane", "-p", "-t", "shell"]];
    ways.compare(
        "`exec true`",
        &["exec", "shell", "--", "true"],
        exec,
        json!({"session": "shell", "script": "true"}),
        &typed_and_read,
    )?;
    for history in [0, 10_000] {
        let lines = history.to_string();
        let start = format!("-{history}");
        let screen =
            async || find("small").await?.screen(ScreenOptions { history, ansi: false }).await;
        let words = ["screen", "small", "--history", &lines];
        let capture = ["capture-pane", "-p", "-t", "small", "-S", &start];
        ways.compare(
            &format!("`screen`, {history} lines of history"),
            &words,
            screen,
            json!({"session": "small", "history": history}),
            &[&capture],
        )?;
    }
    let send = async || find("cat").await?.send(Typed::line("x")).await;
    let keys = ["send-keys", "-t", "shell", "#", "Enter"];
    ways.compare(
        "`send`",
        &["send", "cat", "x", "--enter"],
        send,
        json!({"session": "cat", "text": "x", "enter": true}),
        &[&keys],
    )?;
    for name in ["small", "full"] {
        let tail = async || {
            find(name)
                .await?
                .logs(LogOptions { tail: Some(10), ..LogOptions::default() })
                .await?
                .page()
                .await
        };
        ways.compare(
            &format!("`logs --tail 10`, {name} journal"),
            &["logs", name, "--tail", "10"],
            tail,
            json!({"session": name, "tail": 10}),
            &[],
        )?;
    }
    for viewers in [0, 100] {
        let _attached = ways.runtime.block_on(async {
            let mut views = Vec::new();
            for _ in 0..viewers {
                let options = ViewOptions { history: 0, ..ViewOptions::default() };
                let mut view = find("small").await?.view(options);
                view.next().await?;
                views.push(view);
            }
            anyhow::Ok(views)
        })?;
        let status = async || find("small").await?.status().await;
        let display = ["display-message", "-p", "-t", "small", "#{pane_pid}"];
        ways.compare(
            &format!("`status`, {viewers} viewers"),
            &["status", "small"],
            status,
            json!({"session": "small"}),
            &[&display],
        )?;
    }

    let pattern =
        |marker: &str| Pattern::new(marker).map(|pattern| Wait::default().pattern(pattern));
    let figures = [
        match_delay(&mut small, "a", |marker| {
            ways.own.run(&["wait", "small", "--for", marker]).map(drop)
        })?,
        match_delay(&mut small, "b", |marker| {
            ways.own.run(&["--json", "wait", "small", "--for", marker]).map(drop)
        })?,
        match_delay(&mut small, "c", |marker| {
            Ok(ways
                .runtime
                .block_on(async { find("small").await?.wait(pattern(marker)?).await })
                .map(drop)?)
        })?,
        match_delay(&mut small, "d", |marker| {
            ways.mcp.call("wait", json!({"session": "small", "for": marker}))
        })?,
    ];
    row("`wait --for`, from the match", figures.into_iter().chain([NONE; 2]));
    whole_logs(&ways.own)
}

/// The time from a line's being printed to the return of a wait for it.
fn match_delay(
    program: &mut Program,
    prefix: &str,
    mut wait: impl FnMut(&str) -> Result<()>,
) -> Result<f64> {
    let once = |round| {
        let marker = format!("match-{prefix}{round}-end");
        std::thread::scope(|scope| {
            let printer = scope.spawn(|| {
                sleep(Duration::from_millis(60))?;
                let start = Instant::now();
                program.order("say", &marker).map(|()| start)
            });
            wait(&marker)?;
            let returned = Instant::now();
            Ok(millis_since(printer.join().expect("it does not panic")?) - millis_since(returned))
        })
    };
    Ok(Samples((0..15).map(once).collect::<Result<_>>()?).median())
}

fn whole_logs(bench: &Bench) -> Result<()> {
    heading(
        "A full journal to /dev/null, MB/s",
        ["`logs`", "`logs` after the end", "`logs --raw`", "`logs --json`", "`cat`"],
    );
    for kind in ["log", "colour", "ls"] {
        let (path, megabytes) = streams::file(kind, 60_000_000)?;
        let mut program = bench.start(kind)?;
        program.play(&path)?;
        bench.settled_cpu_millis(sleep)?;
        let rate = |command: &mut std::process::Command| {
            time(3, || Ok(command.status()?)).map(|millis| megabytes / millis * 1e3)
        };
        let [plain, raw, json] = [&[][..], &["--raw"], &["--json"]]
            .map(|flag| rate(bench.command(["logs", kind]).args(flag)));
        bench.run(&["kill", kind])?;
        sleep(Duration::from_millis(200))?;
        row(
            kind,
            [
                plain?,
                rate(&mut bench.command(["logs", kind]))?,
                raw?,
                json?,
                rate(bench.program("cat").arg(&path))?,
            ],
        );
    }
    Ok(())
}
