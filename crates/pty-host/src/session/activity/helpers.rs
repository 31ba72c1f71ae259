//! Processes that a session's creator has declared not to be work.

use std::collections::HashSet;

use ptyhost_protocol::{Error, Pid};
use ptyhost_system::process::{self, Stat};

/// Globs of commands that are not work.
pub struct Helpers(Vec<glob::Pattern>);

impl Helpers {
    pub fn new(globs: &[String]) -> Result<Helpers, Error> {
        let parse = |glob: &String| {
            let refuse = |error| Error::usage(format!("the helper glob {glob:?} is bad: {error}"));
            glob::Pattern::new(glob).map_err(refuse)
        };
        globs.iter().map(parse).collect::<Result<_, _>>().map(Helpers)
    }

    /// Removes helpers, with their descendants, from processes that come parents first. The
    /// program itself is never one: a wrapper's command line often quotes the helper's.
    pub fn remove_from(&self, members: &mut Vec<Stat>, keep: &[Option<Pid>]) {
        let mut helpers = HashSet::new();
        for stat in members.iter().filter(|stat| !keep.contains(&Some(stat.pid))) {
            if helpers.contains(&stat.parent) || self.matches(stat) {
                helpers.insert(stat.pid);
            }
        }
        members.retain(|stat| !helpers.contains(&stat.pid));
    }

    fn matches(&self, stat: &Stat) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let mut names = stat.names();
        names.push(String::from_utf8_lossy(&process::arguments(stat.pid).join(&b' ')).into_owned());
        names.iter().any(|name| self.0.iter().any(|glob| glob.matches(name)))
    }
}
