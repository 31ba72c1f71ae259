//! What a session is doing, judged from what was observed. Idle needs positive evidence.

use std::collections::HashSet;

use ptyhost_protocol::{Activity, MAX_LISTED, Pid, Process, Work, WorkKind};
use ptyhost_screen::PromptMark;
use ptyhost_system::process::{Run, Stat, TerminalWait};

/// Shells with no line editor, which read their commands in cooked mode.
const PLAIN_SHELLS: &[&str] = &["dash", "sh"];

/// All that a judgement rests on.
#[derive(Debug, Default)]
pub struct Observation {
    /// Holds, declared statuses and a running script.
    pub declared: Vec<Work>,
    /// The program as a whole, not just a part of it, says that it is idle.
    pub says_idle: bool,
    /// The processes that said so, as far as they are known.
    pub speakers: Vec<Pid>,
    pub unread_input: bool,
    /// The session's processes without its helpers, parents first.
    pub members: Vec<Stat>,
    /// The terminal's foreground group, or a background shell's program.
    pub foreground: Option<Pid>,
    pub input_source: InputSource,
}

/// How the foreground gets its input.
#[derive(Debug, Default)]
pub enum InputSource {
    /// From nothing that can be seen.
    #[default]
    Unseen,
    /// It is a persistent shell between scripts.
    Scripts,
    Terminal {
        cooked: bool,
        bracketed_paste: bool,
        /// The latest OSC 133 mark of the foreground shell.
        mark: Option<PromptMark>,
        /// The foreground is a shell that marks each of its prompts, so it is at no other.
        is_integrated: bool,
        /// Input would wake the foreground job, or the system does not show that.
        may_listen: bool,
        /// `None` on a system that does not show this.
        wait: Option<TerminalWait>,
        /// The foreground shell has its line editor on for `read -e`, not for a command.
        asks: bool,
    },
}

#[derive(Debug)]
pub struct Judgement {
    pub activity: Activity,
    pub work: Vec<Work>,
    pub foreground: Option<Process>,
    /// It has read all of its input and wants more, whatever goes on in the background.
    pub wants_input: bool,
    /// It does so by a call that waits for its terminal alone, or in a shell's line editor.
    pub is_blocked: bool,
    pub at_prompt: bool,
    /// The CPU time of the session's processes, to compare with a later one.
    pub cpu: u64,
}

fn evidence(kind: WorkKind, stat: &Stat) -> Work {
    let reason = (stat.run == Run::Stopped).then(|| Work::STOPPED.to_owned());
    Work::of(kind, stat.process()).with_reason(reason)
}

impl Observation {
    /// The foreground job's leader or, if that has gone, its first process.
    fn leader(&self) -> Option<&Stat> {
        let foreground = self.foreground?;
        let leader = self.members.iter().find(|stat| stat.pid == foreground);
        leader.or_else(|| self.members.iter().find(|stat| stat.group == foreground))
    }

    fn is_at_prompt(&self, shell: &Stat) -> bool {
        let InputSource::Terminal {
            cooked, bracketed_paste, mark, is_integrated, wait, asks, ..
        } = self.input_source
        else {
            return matches!(self.input_source, InputSource::Scripts);
        };
        let name = shell.name.as_str();
        // A script's `read -e` looks like a prompt otherwise.
        let interactive = || shell.is_interactive_shell();
        shell.is_shell()
            && shell.run == Run::Asleep
            && match mark {
                Some(mark) => matches!(mark, PromptMark::PromptStart | PromptMark::InputStart),
                None if is_integrated => false,
                None if cooked => {
                    PLAIN_SHELLS.contains(&name)
                        && wait == Some(TerminalWait::ReadMany)
                        && interactive()
                }
                None => bracketed_paste && !asks && interactive(),
            }
    }

    /// Whether the foreground is a shell in its line editor, for something other than a command.
    fn is_editing_answer(&self, shell: &Stat) -> bool {
        let is_editing = matches!(
            self.input_source,
            InputSource::Terminal { is_integrated: true, cooked: false, may_listen: true, .. }
        );
        is_editing && shell.run == Run::Asleep && !self.is_at_prompt(shell)
    }

    /// The leader and its ancestors: they wait for the foreground, and are no job of their own.
    fn lineage(&self, leader: Option<&Stat>) -> HashSet<Pid> {
        let parent = |child: &&Stat| self.members.iter().find(|stat| stat.pid == child.parent);
        std::iter::successors(leader, parent)
            .take(self.members.len())
            .map(|stat| stat.pid)
            .collect()
    }

    pub fn judge(mut self) -> Judgement {
        let mut work = std::mem::take(&mut self.declared);
        let declares = |kind| work.iter().any(|item| item.kind == kind);
        let says_blocked = declares(WorkKind::DeclaredBlocked);
        let is_declared_busy = declares(WorkKind::Hold) || declares(WorkKind::DeclaredWorking);
        let runs_script = declares(WorkKind::Script);
        let leader = self.leader();
        let at_prompt = leader.is_some_and(|leader| self.is_at_prompt(leader));
        let wait = match self.input_source {
            InputSource::Terminal { wait, .. } => wait,
            InputSource::Unseen | InputSource::Scripts => Some(TerminalWait::No),
        };
        let blocked = wait.is_some_and(|wait| wait != TerminalWait::No)
            || leader.is_some_and(|leader| self.is_editing_answer(leader));
        let busy = is_declared_busy || (runs_script && !blocked);
        let job = || self.members.iter().filter(|stat| Some(stat.group) == self.foreground);
        let computes = job().any(|stat| stat.run == Run::Busy);
        let frozen = !computes && job().any(|stat| stat.run == Run::Stopped);
        let resting = at_prompt || (self.says_idle && !frozen);

        let lineage = self.lineage(leader);
        let mut jobs = false;
        for stat in self.members.iter().filter(|stat| !lineage.contains(&stat.pid)) {
            let speaks = self.says_idle && self.speakers.contains(&stat.pid);
            if Some(stat.group) != self.foreground || (resting && !speaks) {
                work.push(evidence(WorkKind::BackgroundJob, stat));
                jobs = true;
            }
        }
        if self.unread_input {
            work.push(Work::new(WorkKind::UnreadInput));
        }
        match leader {
            Some(shell) if at_prompt => work.push(Work::of(WorkKind::Prompt, shell.process())),
            Some(_) if resting => {}
            _ => {
                let kind = if blocked { WorkKind::TerminalRead } else { WorkKind::ForegroundJob };
                work.extend(job().map(|stat| evidence(kind, stat)));
            }
        }
        if work.len() > MAX_LISTED {
            let reason = Some(format!("{} more", work.len() - MAX_LISTED));
            work.truncate(MAX_LISTED);
            work.push(Work::new(WorkKind::More).with_reason(reason));
        }
        let activity = match leader {
            _ if busy || jobs || self.unread_input => Activity::Working,
            _ if says_blocked => Activity::Waiting,
            _ if resting => Activity::Idle,
            _ if blocked || frozen => Activity::Waiting,
            Some(_) if computes || wait.is_some() => Activity::Working,
            _ => Activity::Unknown,
        };
        Judgement {
            activity,
            work,
            foreground: leader.map(Stat::process),
            wants_input: !self.unread_input && (resting || blocked || says_blocked),
            is_blocked: !self.unread_input && blocked,
            at_prompt,
            cpu: self.members.iter().map(|stat| stat.cpu).sum(),
        }
    }
}
