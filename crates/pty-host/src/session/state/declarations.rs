//! What a program has said of itself, and when that lapses.

use ptyhost_protocol::{Declared, MAX_TEXT, Offset, Pid, Work, WorkKind};
use ptyhost_screen::{ProgramState, PromptMark, StatusRecord, StatusTree};
use ptyhost_system::Moment;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::speakers::{ProcessImage, Speakers};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Declarations {
    /// The output up to here has been taken into account.
    pub noted: Offset,
    /// The latest `ptyhost report`.
    pub report: Option<(Declared, Option<String>)>,
    /// The records of OSC 7501.
    pub tree: StatusTree,
    /// The foreground group when the program last spoke.
    pub group: Option<Pid>,
    /// Whom the report speaks for.
    pub reporters: Speakers,
    /// The same as release 0.1.0 saved it, until [`Declarations::migrate`].
    #[serde(rename = "speakers", skip_serializing)]
    reporter_pids: Vec<Pid>,
    /// Whom the records speak for.
    pub printers: Vec<ProcessImage>,
    /// Since when the printers have had the records, which an earlier program may have printed just
    /// before it ended or exec'd; `None` once there is no such doubt.
    pub doubted: Option<Moment>,
    /// A bash, and its stack pointer while it waits at its prompt.
    pub prompt_stack: Option<(ProcessImage, u64)>,
    /// The latest OSC 133 mark, and the group of the shell that makes them.
    #[serde(deserialize_with = "known_or_default")]
    pub prompt: Option<(PromptMark, Pid)>,
}

/// Drops a mark that only a later build knows. That is safe, since idle needs evidence.
fn known_or_default<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    Ok(serde_json::from_value(serde_json::Value::deserialize(input)?).unwrap_or_default())
}

/// What the declarations mean for a session's activity.
#[derive(Debug, Default)]
pub struct Evidence {
    pub work: Vec<Work>,
    /// The program as a whole, not just a part of it, says that it is idle.
    pub says_idle: bool,
}

fn meaning(record: &StatusRecord) -> Declared {
    match record.state {
        ProgramState::Working | ProgramState::Unknown => Declared::Working,
        ProgramState::Blocked => Declared::Blocked,
        ProgramState::Idle | ProgramState::Done | ProgramState::Error => Declared::Idle,
    }
}

fn as_work(declared: Declared, id: Option<&str>, text: Option<&str>) -> Work {
    let kind = match declared {
        Declared::Idle => WorkKind::DeclaredIdle,
        Declared::Blocked => WorkKind::DeclaredBlocked,
        _ => WorkKind::DeclaredWorking,
    };
    Work::new(kind).with_id(id.map(str::to_owned)).with_reason(text.map(clip))
}

/// A program's own text, cut to the limit that a client's is refused at.
pub fn clip(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT)].to_owned()
}

/// That a program is working stays while it runs: to forget that could lose the work.
fn lapses(declared: Declared) -> bool {
    matches!(declared, Declared::Idle | Declared::Blocked)
}

impl Declarations {
    /// Takes over what a server of release 0.1.0 knew of the latest report's sender.
    pub fn migrate(&mut self) {
        if !self.reporter_pids.is_empty() {
            self.reporters = Speakers::of_ancestors(&std::mem::take(&mut self.reporter_pids));
        }
    }

    pub fn evidence(&self) -> Evidence {
        let mut work = Vec::new();
        if let Some((declared, text)) = &self.report {
            work.push(as_work(*declared, None, text.as_deref()));
        }
        for record in self.tree.records() {
            let id = Some(record.id.as_str()).filter(|id| !id.is_empty());
            // An idle part says nothing of the whole.
            if meaning(record) != Declared::Idle || (id.is_none() && self.doubted.is_none()) {
                work.push(as_work(meaning(record), id, record.message.as_deref()));
            }
        }
        let says_idle = work.iter().any(|item| item.kind == WorkKind::DeclaredIdle);
        Evidence { work, says_idle }
    }

    /// What is declared, by the report and by each record.
    fn all(&self) -> impl Iterator<Item = Declared> {
        self.tree.records().map(meaning).chain(self.report.as_ref().map(|(declared, _)| *declared))
    }

    pub fn is_blocked(&self) -> bool {
        self.all().any(|declared| declared == Declared::Blocked)
    }

    /// Whether a record says that something is working or asking.
    pub fn has_unfinished_records(&self) -> bool {
        self.tree.records().any(|record| meaning(record) != Declared::Idle)
    }

    /// Whether [`Declarations::lapse`] has anything to forget.
    pub fn would_lapse(&self) -> bool {
        self.all().any(lapses)
    }

    /// Forgets that the program was idle or blocked.
    pub fn lapse(&mut self) {
        self.report.take_if(|(declared, _)| lapses(*declared));
        self.tree.retain(|record| !lapses(meaning(record)));
    }

    pub fn forget_records(&mut self) {
        self.printers.clear();
        self.tree.retain(|_| false);
    }
}
