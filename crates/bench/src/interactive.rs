//! What a person waits for, and what a quiet session costs.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::host::{Bench, Host, sleep};
use crate::program::Program;
use crate::report::{Samples, heading, millis_since, row};
use crate::streams;

const PEERS: [Host; 4] = [Host::Ptyhost, Host::Tmux, Host::Shpool, Host::Screen];

/// Prints each host's figures, and ptyhost's over tmux's. The hosts take turns, `rounds` times.
fn compare<const N: usize>(
    title: &str,
    hosts: &[Host],
    rounds: usize,
    rows: [(&str, usize); N],
    mut measure: impl FnMut(Host, &mut [Samples; N]) -> Result<()>,
) -> Result<()> {
    let mut samples = vec![[(); N].map(|()| Samples::default()); hosts.len()];
    for _ in 0..rounds {
        for (&host, samples) in hosts.iter().zip(&mut samples).filter(|(host, _)| host.is_chosen())
        {
            measure(host, samples)?;
        }
    }
    heading(title, hosts.iter().map(|host| host.name()).chain(["x tmux"]));
    for (index, (label, percent)) in rows.into_iter().enumerate() {
        let figures: Vec<f64> =
            samples.iter().map(|samples| samples[index].percentile(percent)).collect();
        row(label, figures.iter().copied().chain([figures[0] / figures[1]]));
    }
    Ok(())
}

/// Has the program print 10,000 full lines and a screenful more.
pub fn fill_history(program: &mut Program) -> Result<()> {
    let (path, _) = streams::file("full", 120 * 10_100)?;
    program.play(&path)
}

pub fn echo() -> Result<()> {
    compare(
        "Keystroke echo, µs",
        &Host::ALL,
        4,
        [("median", 50), ("99th percentile", 99)],
        |host, samples| {
            let bench = Bench::new(host)?;
            let (mut program, mut terminal) = bench.start_attached("echo")?;
            program.order("echo", "")?;
            // None of these is part of any escape sequence that a host sends.
            for key in ["#", "%", "&", "*"].into_iter().cycle().take(400) {
                sleep(Duration::from_millis(2))?;
                let start = Instant::now();
                terminal.type_in(key.as_bytes())?;
                terminal.await_marker(key)?;
                let micros = millis_since(start) * 1e3;
                for row in samples.iter_mut() {
                    row.0.push(micros);
                }
            }
            Ok(())
        },
    )
}

pub fn start() -> Result<()> {
    let rows = [("with others running", 50), ("the first", 50)];
    compare("New session, until its program runs, ms", &PEERS, 4, rows, |host, [later, first]| {
        let bench = Bench::new(host)?;
        let mut programs = Vec::new();
        for number in 0..15 {
            let mut starter = bench.starter(&format!("s{number}x"), &bench.program_line()?);
            let start = Instant::now();
            let mut starter = starter.stderr(Stdio::null()).spawn()?;
            programs.push(bench.accept()?);
            let samples = if number == 0 { &mut *first } else { &mut *later };
            samples.0.push(millis_since(start));
            starter.wait()?;
            sleep(Duration::from_millis(20))?;
        }
        Ok(())
    })
}

pub fn reattach() -> Result<()> {
    compare(
        "Re-attach, until the screen shows, ms",
        &PEERS,
        3,
        [("no history", 50)],
        |host, [samples]| {
            let bench = Bench::new(host)?;
            let mut program = bench.start("session")?;
            fill_history(&mut program)?;
            program.order("say", "LAST-LINE")?;
            bench.settled_cpu_millis(sleep)?;
            for _ in 0..10 {
                let start = Instant::now();
                let mut terminal = bench.attach("session")?;
                terminal.await_marker("LAST-LINE")?;
                samples.0.push(millis_since(start));
                drop(terminal);
                sleep(Duration::from_millis(60))?;
            }
            Ok(())
        },
    )
}

pub fn interrupt() -> Result<()> {
    let (path, _) = streams::file("log", 4_000_000)?;
    let title = "Ctrl-C in a flood, on a terminal that takes 1 MB/s, ms";
    compare(
        title,
        &Host::ALL,
        1,
        [("after 2 s of flood", 50), ("after 0.3 s", 50)],
        |host, samples| {
            let bench = Bench::new(host)?;
            let (mut program, mut terminal) = bench.start_attached("flood")?;
            program.order("load", path.display())?;
            terminal.limit = Some((1e6, Instant::now()));
            for round in 0..14 {
                program.begin("play-until-interrupted", "INTERRUPTED")?;
                // Not always at the same point of a host's own timer.
                terminal.drain(Duration::from_millis([2000, 300][round % 2] + 7 * round as u64))?;
                let start = Instant::now();
                terminal.type_in(b"\x03")?;
                terminal.await_marker("INTERRUPTED")?;
                samples[round % 2].0.push(millis_since(start));
                program.done()?;
                terminal.drain(Duration::from_millis(300))?;
            }
            Ok(())
        },
    )
}

pub fn memory() -> Result<()> {
    const WATCHED: Duration = Duration::from_secs(10);
    let rows = [
        ("private memory when new, MiB", 50),
        ("private memory with full history, MiB", 50),
        ("code that all sessions share, once, MiB", 50),
        ("wake-ups a second", 50),
    ];
    compare("One idle session, no client", &PEERS, 1, rows, |host, [new, full, code, wake_ups]| {
        let bench = Bench::new(host)?;
        let mut program = bench.start("session")?;
        sleep(Duration::from_secs(2))?;
        new.0.push(bench.memory()?.private);
        fill_history(&mut program)?;
        sleep(Duration::from_secs(3))?;
        let memory = bench.memory()?;
        full.0.push(memory.private);
        code.0.push(memory.code);
        let before = bench.wake_ups();
        sleep(WATCHED)?;
        wake_ups.0.push((bench.wake_ups() - before) / WATCHED.as_secs_f64());
        Ok(())
    })
}
