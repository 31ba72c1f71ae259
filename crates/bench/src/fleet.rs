//! Many sessions at once.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ptyhost_client::{Client, ViewEvent, ViewOptions};
use tokio::task::JoinSet;

use crate::commands::runtime;
use crate::host::{Bench, Host, sleep};
use crate::report::{heading, row, time};
use crate::terminal::Terminal;

fn add_sessions(bench: &Bench, numbers: std::ops::Range<usize>) -> Result<()> {
    let program = ["sh", "-c", "seq 100; exec sleep 9999"].map(str::to_owned);
    for number in numbers {
        ensure!(
            bench.starter(&format!("s{number}"), &program).status()?.success(),
            "session {number} did not start"
        );
    }
    sleep(Duration::from_secs(2))
}

async fn reattach(client: &Client, count: usize) -> Result<()> {
    let mut views = JoinSet::new();
    for number in 0..count {
        let mut view = client.find(&format!("s{number}")).await?.view(ViewOptions::default());
        views.spawn(async move {
            while !matches!(view.next().await?, Some(ViewEvent::Repaint(repaint)) if repaint.last) {
            }
            anyhow::Ok(view)
        });
    }
    views.join_all().await.into_iter().try_for_each(|view| view.map(drop))
}

pub fn fleet() -> Result<()> {
    let own = Bench::new(Host::Ptyhost)?;
    let tmux = Bench::new(Host::Tmux)?;
    let runtime = runtime()?;
    let client = own.client()?;
    heading("A fleet", ["ptyhost", "tmux", "x tmux"]);
    let alone = |label: &str, figure: f64| row(label, [figure, f64::NAN, f64::NAN]);
    add_sessions(&own, 0..50)?;
    add_sessions(&tmux, 0..50)?;
    let ours = time(40, || own.run(&["ls"]))?;
    let theirs = time(40, || tmux.run(&["ls"]))?;
    row("`ls` of 50, ms", [ours, theirs, ours / theirs]);
    drop(tmux);

    add_sessions(&own, 50..100)?;
    alone(
        "re-attach to 100 through the library, ms",
        time(7, || runtime.block_on(reattach(&client, 100)))?,
    );
    let frontends = "for i in $(seq 0 99); do \"$0\" attach s$i --json & done; wait";
    alone(
        "the same with 100 `attach --json`, ms",
        time(5, || Ok(own.program("sh").args(["-c", frontends]).arg(Bench::binary()).status()?))?,
    );

    add_sessions(&own, 100..1000)?;
    alone("`ls` of 1,000, ms", time(7, || own.run(&["ls"]))?);
    alone(
        "`ls --json --preview 5` of 1,000, ms",
        time(7, || own.run(&["ls", "--json", "--preview", "5"]))?,
    );
    let limited = "ulimit -n 256 && exec \"$0\" ls";
    alone(
        "`ls` of 1,000 with 256 descriptors, ms",
        time(7, || Ok(own.program("sh").args(["-c", limited]).arg(Bench::binary()).status()?))?,
    );
    alone("the library's `list` of 1,000, ms", time(7, || Ok(runtime.block_on(client.list())?))?);
    sleep(Duration::from_secs(2))?;
    let memory = own.memory()?;
    alone("private memory of each of 1,000, MiB", memory.private / 1000.0);
    alone("code that the 1,000 share, once, MiB", memory.code);

    let mut top = Terminal::open(own.command(["top"]))?;
    top.drain(Duration::from_secs(15))?;
    let own_millis = || -> Result<f64> {
        let text = std::fs::read_to_string(format!("/proc/{}/schedstat", top.child.id()))?;
        Ok(text.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e6)
    };
    let top_before = own_millis()?;
    let all_before = own.cpu_millis();
    let start = Instant::now();
    sleep(Duration::from_secs(16))?;
    let percent = |after: f64, before: f64| (after - before) / start.elapsed().as_secs_f64() / 10.0;
    alone("`top` on 1,000 quiet sessions, % of a core", percent(own_millis()?, top_before));
    alone("the same with their 1,000 hosts, % of a core", percent(own.cpu_millis(), all_before));
    Ok(())
}
