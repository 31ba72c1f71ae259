//! Whom a declared status speaks for. It holds only while they run the program that said it.

use ptyhost_protocol::{Identity, Pid};
use ptyhost_system::os;
use ptyhost_system::process::{self, Stat};
use serde::{Deserialize, Serialize};

/// One process, as long as it does not exec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voice {
    identity: Identity,
    image: u64,
    /// Stands in for an image that cannot be seen.
    name: String,
}

impl Voice {
    pub fn of(stat: &Stat) -> Voice {
        Voice { identity: stat.identity(), image: os::image(stat.pid), name: stat.name.clone() }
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
    subjects: Vec<Voice>,
    /// The sender's ancestors, nearest first. They are the program and its hook, not its work.
    ancestors: Vec<Voice>,
    /// All of those are shells, so it is not yet known which are the hook.
    unsettled: bool,
}

impl Speakers {
    /// A report usually comes from a hook, which ends at once, under an agent, which may be under a
    /// wrapper. So it speaks for the foreground job's leader, and for the first process under that
    /// which is not a shell. `ancestors` are the sender's within the session, nearest first.
    pub fn new(sender: Pid, ancestors: &[Stat], leader: Option<&Stat>) -> Speakers {
        let leads = |stat: &Stat| leader.is_some_and(|leader| leader.pid == stat.pid);
        let job = ancestors.iter().position(leads).map(|leader| &ancestors[..=leader]);
        let agent = job.unwrap_or(ancestors).iter().rfind(|stat| !stat.is_shell());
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
            subjects: subjects.into_iter().map(Voice::of).collect(),
            ancestors: ancestors.iter().map(Voice::of).collect(),
            unsettled: job.is_some() && agent.is_none(),
        }
    }

    /// Called once a hook would have ended: the nearest shell that is left is the one that spoke.
    /// It says whether that was news.
    pub fn settle(&mut self) -> bool {
        let unsettled = std::mem::take(&mut self.unsettled);
        if unsettled {
            self.subjects.extend(self.ancestors.iter().find(|one| one.is_unchanged()).cloned());
        }
        unsettled
    }

    pub fn have_changed(&self) -> bool {
        !self.subjects.iter().all(Voice::is_unchanged)
    }

    /// The ancestors that still run what they ran then.
    pub fn pids(&self) -> Vec<Pid> {
        self.ancestors.iter().filter(|voice| voice.is_unchanged()).map(Voice::pid).collect()
    }
}
