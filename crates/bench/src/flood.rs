//! Throughput and CPU in a flood.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::host::{Bench, Host, sleep};
use crate::report::{Samples, heading, row};
use crate::{is_chosen, setting, streams};

const END: &str = "END-OF-FLOOD";

/// Megabytes a second, CPU milliseconds a megabyte, and the percentage that reached the terminal.
fn flood(host: Host, attached: bool, path: &Path, megabytes: f64) -> Result<[f64; 3]> {
    let bench = Bench::new(host)?;
    let (mut program, mut terminal) = if attached {
        let (program, terminal) = bench.start_attached("flood")?;
        (program, Some(terminal))
    } else {
        (bench.start("flood")?, None)
    };
    program.order("load", path.display())?;
    let cpu = bench.cpu_millis();
    let start = Instant::now();
    program.begin("play", "")?;
    match &mut terminal {
        Some(terminal) => {
            program.begin("say", END)?;
            terminal.await_marker(END)?;
        }
        None => program.done()?,
    }
    let rate = megabytes / start.elapsed().as_secs_f64();
    let after = bench.settled_cpu_millis(|time| match &mut terminal {
        Some(terminal) => terminal.drain(time),
        None => sleep(time),
    })?;
    Ok([
        rate,
        (after - cpu) / megabytes,
        terminal.map_or(f64::NAN, |terminal| terminal.total as f64 / megabytes / 1e4),
    ])
}

pub fn floods() -> Result<()> {
    let mut results = Vec::new();
    for kind in streams::KINDS.into_iter().filter(|kind| is_chosen("KINDS", kind)) {
        let (path, megabytes) = streams::file(kind, setting("MEGABYTES", 32) * 1_000_000)?;
        for attached in [false, true] {
            let mut samples: [[Samples; 6]; 3] = Default::default();
            for _ in 0..setting("ROUNDS", 3) {
                for host in Host::ALL
                    .into_iter()
                    .filter(|&host| host.is_chosen() && (attached || host != Host::Bare))
                {
                    let figures = flood(host, attached, &path, megabytes)
                        .with_context(|| format!("{} on {kind}", host.name()))?;
                    for (samples, figure) in samples.iter_mut().zip(figures) {
                        samples[host as usize].0.push(figure);
                    }
                }
            }
            let label = format!("{kind}, {}", if attached { "attached" } else { "detached" });
            results.push((label, samples.map(|hosts| hosts.map(|samples| samples.median()))));
        }
    }
    let names = Host::ALL.map(Host::name);
    heading("Flood, MB/s", names.into_iter().chain(["x best peer", "x dtach"]));
    for (label, [rates @ [own, tmux, shpool, screen, dtach, _], ..]) in &results {
        row(
            label,
            rates.iter().copied().chain([own / tmux.max(*shpool).max(*screen), own / dtach]),
        );
    }
    heading("CPU of host and client, ms/MB", names[..5].iter().copied().chain(["x best peer"]));
    for (label, [_, cpu @ [own, tmux, shpool, screen, ..], _]) in &results {
        row(label, cpu[..5].iter().copied().chain([own / tmux.min(*shpool).min(*screen)]));
    }
    heading("Bytes that reached the terminal, % of those written", names);
    for (label, [.., shown]) in &results {
        if label.ends_with("attached") {
            row(label, *shown);
        }
    }
    Ok(())
}

/// A flood through `attach --json`, and through tmux's control mode.
pub fn frontend() -> Result<()> {
    let (path, megabytes) = streams::file("log", setting("MEGABYTES", 32) * 1_000_000)?;
    let through =
        |host: Host, arguments: &[&str], is_last: &dyn Fn(&[u8]) -> bool| -> Result<f64> {
            let bench = Bench::new(host)?;
            let mut program = bench.start("flood")?;
            program.order("load", path.display())?;
            let mut frontend =
                bench.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            let mut lines =
                BufReader::with_capacity(1 << 20, frontend.stdout.take().context("no stdout")?)
                    .split(b'\n');
            sleep(Duration::from_millis(300))?;
            let start = Instant::now();
            program.begin("play", "")?;
            program.begin("exit", "")?;
            lines.find(|line| line.as_ref().map_or(true, |line| is_last(line)));
            let rate = megabytes / start.elapsed().as_secs_f64();
            let _ = frontend.kill();
            let _ = frontend.wait();
            Ok(rate)
        };
    let mut rates: [Samples; 2] = Default::default();
    for _ in 0..setting("ROUNDS", 3) {
        rates[0].0.push(through(Host::Ptyhost, &["attach", "flood", "--json"], &|line| {
            line.starts_with(br#"{"type":"exit""#)
        })?);
        rates[1].0.push(through(Host::Tmux, &["-C", "attach-session", "-t", "flood"], &|line| {
            line.starts_with(b"%exit")
        })?);
    }
    let [own, tmux] = rates.map(|samples| samples.median());
    heading("To a frontend, MB/s", ["attach --json", "tmux -C", "x tmux"]);
    row("log", [own, tmux, own / tmux]);
    Ok(())
}
