//! Runs the real binaries in turn, on a real PTY at 120x40 with 10,000 lines of history, and
//! prints medians and ratios. `scripts/bench` installs the peers and runs it; `docs/performance.md`
//! gives the method.
//!
//! Arguments name the sections to run. `HOSTS` and `KINDS` (lists with commas) narrow them, and
//! `ROUNDS` and `MEGABYTES` size the floods.

mod commands;
mod fleet;
mod flood;
mod host;
mod interactive;
mod lifecycle;
mod mcp;
mod memory;
mod program;
mod report;
mod steps;
mod streams;
mod terminal;

use anyhow::{Result, bail};

type Section = (&'static str, fn() -> Result<()>);

const SECTIONS: &[Section] = &[
    ("flood", flood::floods),
    ("echo", interactive::echo),
    ("start", interactive::start),
    ("reattach", interactive::reattach),
    ("interrupt", interactive::interrupt),
    ("memory", interactive::memory),
    ("lifecycle", lifecycle::lifecycle),
    ("commands", commands::commands),
    ("steps", steps::steps),
    ("frontend", flood::frontend),
    ("fleet", fleet::fleet),
];

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if let [verb, rest @ ..] = &words[..]
        && verb == program::VERB
    {
        return program::run(rest);
    }
    let names: Vec<&str> = SECTIONS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = words.iter().find(|word| !names.contains(&word.as_str())) {
        bail!("{unknown:?} is not one of the sections: {}", names.join(", "));
    }
    // Whatever a peer leaves behind then comes here to be reaped.
    ptyhost_system::os::adopt_orphans();
    let wanted = |name: &str| words.is_empty() || words.iter().any(|word| word == name);
    SECTIONS.iter().filter(|(name, _)| wanted(name)).try_for_each(|(_, run)| run())
}

/// Whether the list in this variable, if there is one, has `name`.
fn is_chosen(variable: &str, name: &str) -> bool {
    std::env::var(variable).map_or(true, |list| list.split(',').any(|item| item == name))
}

fn setting(variable: &str, usual: usize) -> usize {
    std::env::var(variable).ok().and_then(|text| text.parse().ok()).unwrap_or(usual)
}
