//! Which processes belong to a session.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, OsString};
use std::os::unix::ffi::OsStringExt;

use ptyhost_protocol::{Coverage, Identity, Pid, Record, SESSION_VARIABLE};

use crate::os;
use crate::process::{self, Run, Stat};
use crate::store::{DIR_VARIABLE, Folder, StateDir};

/// The hidden verb that a host is started with; the session's folder follows it.
pub const HOST_VERB: &str = "host";
/// A keeper's name in process listings.
pub const KEEPER_NAME: &CStr = c"ptyhost-keeper";
/// A server's name in process listings.
pub const SERVER_NAME: &CStr = c"ptyhost-server";

/// How often a walk looks again for orphans that moved while it went on.
const WALK_ROUNDS: usize = 8;

/// A session's living processes, parents before their children. Nested sessions are left out.
#[derive(Debug)]
pub struct Tree {
    /// The processes.
    pub members: Vec<Stat>,
    /// Whether the way that they were found can miss one.
    pub coverage: Coverage,
    /// `false` if processes were still appearing when the walk gave up.
    pub settled: bool,
}

/// The folder of the session that this process is the keeper or server of.
pub fn host_folder(stat: &Stat) -> Option<Folder> {
    if !stat.name.starts_with("ptyhost") {
        return None;
    }
    let [_, verb, path] = process::arguments(stat.pid).try_into().ok()?;
    (verb == HOST_VERB.as_bytes()).then(|| Folder::at(OsString::from_vec(path).into()))?
}

/// Whether this is a host; if so, adds what it has recorded as its own to `nested`.
fn is_host(stat: &Stat, nested: &mut Vec<Identity>) -> bool {
    let Some(folder) = host_folder(stat) else { return false };
    if let Ok(record) = folder.read_record() {
        nested.extend(record.program);
        nested.extend(record.leftovers.into_iter().map(|known| known.identity));
    }
    true
}

/// A variable as a process was started with it.
fn variable(environment: &[u8], name: &str) -> Option<OsString> {
    let mut variables = environment.split(|&byte| byte == 0);
    let value =
        variables.find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(OsString::from_vec(value.to_vec()))
}

/// Whether an orphan has come from a session that was started after `own` and has lost its keeper.
/// Its variable alone would not do: a script may set that to address another session.
fn is_from_nested(orphan: &Stat, own: &Record) -> bool {
    let other = || {
        let environment = os::environment(orphan.pid);
        let id = variable(&environment, SESSION_VARIABLE)?.to_str()?.parse().ok();
        let id = id.filter(|id| *id != own.id)?;
        StateDir::at(variable(&environment, DIR_VARIABLE)?).ok()?.folder(&id).read_record().ok()
    };
    let started = |record: &Record| record.program.as_ref().map(|program| program.start);
    own.program.as_ref().is_none_or(|program| !orphan.is(program))
        && other().is_some_and(|other| {
            (started(own)..=Some(orphan.start)).contains(&started(&other))
                && !other.keeper.iter().any(process::is_alive)
        })
}

impl Tree {
    /// The descendants of a living keeper that adopts orphans. The cost depends on the session
    /// alone.
    pub fn under(keeper: Pid, server: Pid, record: &Record) -> Tree {
        let mut seen = HashSet::from([server]);
        let (mut members, mut nested) = (Vec::new(), Vec::new());
        let mut settled = false;
        for round in 0..WALK_ROUNDS {
            let mut waiting = os::children(keeper, 1);
            waiting.retain(|pid| !seen.contains(pid));
            // Even an empty list is read twice: a child that exits meanwhile can hide another.
            if waiting.is_empty() && round > 0 {
                settled = true;
                break;
            }
            while let Some(pid) = waiting.pop() {
                let Some(stat) = seen.insert(pid).then(|| process::living(pid)).flatten() else {
                    continue;
                };
                let is_other = is_host(&stat, &mut nested)
                    || (stat.parent == keeper && is_from_nested(&stat, record));
                if !is_other {
                    waiting.extend(os::children(pid, stat.threads));
                    members.push(stat);
                }
            }
        }
        // A nested session whose keeper died has left its program among our orphans.
        let mut spared = HashSet::new();
        members.retain(|stat| {
            let spare = spared.contains(&stat.parent) || nested.iter().any(|own| stat.is(own));
            !(spare && spared.insert(stat.pid))
        });
        Tree { members, coverage: Coverage::Full, settled }
    }

    /// Looks through all of the machine's processes for those of a session that has no keeper:
    /// by identity, by the session's variable, by session id and by descent. `seen` are
    /// processes that an earlier search found. The caller and its ancestors are left out.
    pub fn search(record: &Record, seen: &[Stat]) -> Tree {
        let mut tree = Tree { members: Vec::new(), coverage: Coverage::Partial, settled: true };
        let Some(program) = record.program.as_ref().filter(|program| program.boot == os::boot())
        else {
            return tree;
        };
        let own = process::own_pid();
        let callers: HashSet<Pid> =
            process::ancestors(own).map(|stat| stat.pid).chain([own]).collect();
        let mut nested = Vec::new();
        let mut all: Vec<Stat> = os::all_pids().into_iter().filter_map(os::stat).collect();
        all.retain(|stat| stat.run != Run::Dead && stat.start >= program.start);
        all.retain(|stat| !callers.contains(&stat.pid) && !is_host(stat, &mut nested));
        nested.retain(|other| other != program);

        let recorded: HashSet<(Pid, u64)> = (record.leftovers.iter().map(|known| &known.identity))
            .chain([program])
            .map(|identity| (identity.pid, identity.start))
            .chain(seen.iter().map(|stat| (stat.pid, stat.start)))
            .collect();
        let is_proven = |stat: &Stat| {
            recorded.contains(&(stat.pid, stat.start))
                || variable(&os::environment(stat.pid), SESSION_VARIABLE)
                    .is_some_and(|id| id == record.id.as_str())
        };
        let (mut waiting, rest): (Vec<Stat>, Vec<Stat>) = all.into_iter().partition(is_proven);
        // The program's pid may lead a stranger's session by now, unless one of ours is in it.
        let session_is_ours = waiting.iter().any(|stat| stat.session == program.pid);
        let mut by_parent: HashMap<Pid, Vec<Stat>> = HashMap::new();
        for stat in rest {
            if session_is_ours && stat.session == program.pid {
                waiting.push(stat);
            } else if !nested.iter().any(|other| stat.is(other)) {
                by_parent.entry(stat.parent).or_default().push(stat);
            }
        }
        while let Some(stat) = waiting.pop() {
            waiting.extend(by_parent.remove(&stat.pid).unwrap_or_default());
            tree.members.push(stat);
        }
        tree.members.sort_by_key(|stat| (stat.start, stat.pid));
        tree
    }

    /// Whether it is certain that nothing is left.
    pub fn is_gone(&self) -> bool {
        self.members.is_empty() && self.settled
    }
}
