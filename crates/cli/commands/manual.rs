//! `completions` and `man`, both made from the command line's own definition.

use std::path::PathBuf;

use clap::{Args, Command};
use ptyhost_client::{Error, Result};

use crate::exit_code::ExitCode;
use crate::output::print;

#[derive(Args)]
pub struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut definition: Command) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut definition, "ptyhost", &mut script);
        print::bytes(&script).map(|()| 0)
    }
}

#[derive(Args)]
pub struct Man {
    /// Where to write them
    directory: PathBuf,
}

impl Man {
    pub fn run(self, definition: Command) -> Result<ExitCode> {
        let written = std::fs::create_dir_all(&self.directory)
            .and_then(|()| clap_mangen::generate_to(definition, &self.directory));
        written.map(|()| 0).map_err(|error| {
            Error::failed(format_args!("write to {}", self.directory.display()), error)
        })
    }
}
