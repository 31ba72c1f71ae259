//! Whom a declared status speaks for. It holds only while they run the program that said it.

use std::time::Duration;

use ptyhost_protocol::{Identity, Pid};
use ptyhost_system::process::{self, Stat};
use ptyhost_system::{Moment, os};
use serde::{Deserialize, Serialize};

/// How long after its report a hook is taken to have ended.
const HOOK_TIME: Duration = Duration::from_millis(500);

/// One process, as long as it does not exec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessImage {
    identity: Identity,
    image: u64,
    /// Stands in for an image that cannot be seen.
    name: String,
}

impl ProcessImage {
    pub fn of(stat: &Stat) -> ProcessImage {
        ProcessImage {
            identity: stat.identity(),
            image: os::image(stat.pid),
            name: stat.name.clone(),
        }
    }

    pub fn pid(&self) -> Pid {
        self.identity.pid
    }

    /// Whether it has neither exited nor exec'd.
    pub fn is_unchanged(&self) -> bool {
        let has_its_name = || os::stat(self.pid()).is_none_or(|stat| stat.name == self.name);
        process::is_alive(&self.identity)
            && os::image(self.pid()) == self.image
            && (self.image != 0 || has_its_name())
    }
}

/// The processes behind a `ptyhost report`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Speakers {
    /// The report lapses when any of these changes.
    subjects: Vec<ProcessImage>,
    /// The sender's ancestors, nearest first. They are the program and its hook, not its work.
    ancestors: Vec<ProcessImage>,
    /// Those that may be the agent or its hook, and when the hook will have ended.
    unsettled: Option<(Vec<ProcessImage>, Moment)>,
}

impl Speakers {
    /// A report usually comes from a hook, which ends at once, under an agent, which may be under a
    /// wrapper. So it speaks for the foreground job's leader, and for the first process under that
    /// which is not a shell. `ancestors` are the sender's within the session, nearest first.
    pub fn new(sender: Pid, ancestors: &[Stat], leader: Option<&Stat>, now: Moment) -> Speakers {
        let leads = |stat: &Stat| leader.is_some_and(|leader| leader.pid == stat.pid);
        let job = ancestors.iter().position(leads).map(|leader| &ancestors[..=leader]);
        let agent = job.unwrap_or(ancestors).iter().rfind(|stat| !stat.runs_shell());
        // A shell under a program that is not one is a hook, however long it stays.
        let may_be_agent = |stat: &&Stat| agent.is_none() || !stat.runs_shell();
        let candidates =
            job.map(|job| job.iter().filter(may_be_agent).map(ProcessImage::of).collect());
        let subjects: Vec<&Stat> = match (job, ancestors.first()) {
            (Some(job), _) => job.last().into_iter().chain(agent).collect(),
            // It was typed at a prompt, or comes from a job in the background.
            (None, Some(parent)) if leader.is_some_and(|leader| leader.pid == sender) => {
                vec![parent]
            }
            (None, Some(parent)) => vec![agent.unwrap_or(parent)],
            (None, None) => leader.into_iter().collect(),
        };
        Speakers {
            subjects: subjects.into_iter().map(ProcessImage::of).collect(),
            ancestors: ancestors.iter().map(ProcessImage::of).collect(),
            unsettled: candidates.map(|candidates| (candidates, now + HOOK_TIME)),
        }
    }

    /// For a report of which only the sender's ancestors are known.
    pub fn of_ancestors(pids: &[Pid]) -> Speakers {
        let living = pids.iter().filter_map(|&pid| process::living(pid));
        let ancestors = living.map(|stat| ProcessImage::of(&stat)).collect();
        Speakers { ancestors, ..Speakers::default() }
    }

    /// When a hook would have ended, and [`Speakers::settle`] is due.
    pub fn settles_at(&self) -> Option<Moment> {
        self.unsettled.as_ref().map(|(_, at)| *at)
    }

    /// The nearest process that is left is the one that spoke, though it be under a launcher.
    pub fn settle(&mut self) {
        let Some((candidates, _)) = self.unsettled.take() else { return };
        if let Some(speaker) = candidates.into_iter().find(ProcessImage::is_unchanged) {
            self.subjects.push(speaker);
        }
    }

    pub fn have_changed(&self) -> bool {
        !self.subjects.iter().all(ProcessImage::is_unchanged)
    }

    /// The ancestors that still run what they ran then.
    pub fn pids(&self) -> Vec<Pid> {
        self.ancestors.iter().filter(|image| image.is_unchanged()).map(ProcessImage::pid).collect()
    }
}
