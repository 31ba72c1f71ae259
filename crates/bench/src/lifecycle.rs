//! How soon a stop begins and ends, and how soon a killed server is back.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use ptyhost_client::Pid;
use ptyhost_system::{os, process};

use crate::commands::runtime;
use crate::host::{Bench, Host, sleep};
use crate::report::{Samples, heading, millis_since, row, time};
use crate::streams;

pub fn lifecycle() -> Result<()> {
    let bench = Bench::new(Host::Ptyhost)?;
    heading("Lifecycle, ms", ["median", "worst"]);
    let show = |label: &str, samples: Vec<f64>| {
        row(label, [Samples(samples.clone()).median(), samples.into_iter().fold(0.0, f64::max)])
    };
    show(
        "owner killed, until the job has ended",
        (0..20).map(|_| orphan(&bench)).collect::<Result<_>>()?,
    );
    show("`kill` of 1,000 processes", (0..3).map(|_| big_stop(&bench)).collect::<Result<_>>()?);
    for (kind, megabytes) in [("log", 0), ("log", 100), ("redraw", 100)] {
        show(
            &format!("server killed after {megabytes} MB of {kind}, until `screen` answers"),
            recovery(&bench, kind, megabytes)?,
        );
    }

    let _program = bench.start("alone")?;
    let status = || time(50, || bench.run(&["status", "alone"]));
    let alone = status()?;
    let mut crowd =
        bench.program("sh").args(["-c", "for i in $(seq 2000); do sleep 999 & done"]).spawn()?;
    crowd.wait()?;
    sleep(Duration::from_millis(500))?;
    row("`status`", [alone, f64::NAN]);
    row("`status`, with 2,000 more processes on the machine", [status()?, f64::NAN]);
    Ok(())
}

fn orphan(bench: &Bench) -> Result<f64> {
    let mut owner = bench.program("sleep").arg("999").spawn()?;
    bench
        .command(["new", "--no-tty", "--owner", &owner.id().to_string(), "--"])
        .args(bench.program_line()?)
        .status()?;
    let mut job = bench.accept()?;
    sleep(Duration::from_millis(30))?;
    let start = Instant::now();
    owner.kill()?;
    // Its socket closes when it dies.
    let _ = job.done();
    let taken = millis_since(start);
    owner.wait()?;
    Ok(taken)
}

fn big_stop(bench: &Bench) -> Result<f64> {
    bench.run(&[
        "new",
        "tree",
        "--",
        "sh",
        "-c",
        "for i in $(seq 1000); do sleep 999 & done; echo all; wait",
    ])?;
    bench.run(&["wait", "tree", "--for", "all"])?;
    sleep(Duration::from_millis(300))?;
    time(1, || bench.run(&["kill", "tree", "--grace", "30s"]))
}

/// The server is killed as a flood ends, so there is output since its checkpoint to replay.
fn recovery(bench: &Bench, kind: &str, megabytes: usize) -> Result<Vec<f64>> {
    let name = format!("{kind}{megabytes}");
    let (path, _) = streams::file(kind, megabytes * 100_000)?;
    let mut program = bench.start(&name)?;
    let runtime = runtime()?;
    program.order("load", path.display())?;
    for _ in 0..10 {
        program.order("play", "")?;
    }
    let session = runtime.block_on(bench.client()?.find(&name))?;
    let once = |_| {
        program.order("play", "")?;
        let server: Pid = runtime.block_on(session.status())?.server_pid.context("no server")?;
        let server = process::require(server)?.identity;
        let start = Instant::now();
        os::send_signal(&server, &[Signal::SIGKILL])?;
        runtime.block_on(session.screen(Default::default()))?;
        Ok(millis_since(start))
    };
    (0..9).map(once).collect()
}
