//! `completions` and `man`, both made from the command line's own definition.

use std::path::PathBuf;

use clap::{Args, CommandFactory};
use ptyhost_client::{Error, Result};

use super::Code;
use crate::output::print;
use crate::verbs::Cli;

#[derive(Args)]
pub struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<Code> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "ptyhost", &mut script);
        print::bytes(&script).map(|()| 0)
    }
}

#[derive(Args)]
pub struct Man {
    /// Where to write them
    directory: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<Code> {
        let written = std::fs::create_dir_all(&self.directory)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.directory));
        written.map(|()| 0).map_err(|error| {
            Error::failed(format_args!("write to {}", self.directory.display()), error)
        })
    }
}
