//! Which processes belong to a session.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, OsString};
use std::os::unix::ffi::OsStringExt;

use ptyhost_protocol::{Coverage, Identity, Pid, Record, SESSION_VARIABLE};
use ptyhost_system::process::{self, Run, Stat};
use ptyhost_system::{Tree, os};

use crate::{DIR_VARIABLE, Folder, StateDir};

/// The hidden verb that a host is started with; the session's folder follows it.
pub const HOST_VERB: &str = "host";
/// A keeper's name in process listings.
pub const KEEPER_NAME: &CStr = c"ptyhost-keeper";
/// A server's name in process listings.
pub const SERVER_NAME: &CStr = c"ptyhost-server";

/// The name of the process that waits for the program, on systems that need one.
pub const PARENT_NAME: &CStr = c"ptyhost-parent";
/// The variable that holds a session's [`Record::mark`] in its processes.
pub const MARK_VARIABLE: &str = "PTYHOST_MARK";

/// How often a walk looks again for orphans that moved while it went on.
const WALK_ROUNDS: usize = 8;

/// The folder of the session that this process is part of the host of.
pub fn host_folder(stat: &Stat) -> Option<Folder> {
    if !stat.name.starts_with("ptyhost") {
        return None;
    }
    let [_, verb, path] = process::arguments(stat.pid).try_into().ok()?;
    (verb == HOST_VERB.as_bytes()).then(|| Folder::at(OsString::from_vec(path).into()))?
}

/// The processes of a session's host, its keeper first. It looks through all of the machine's.
pub fn host(folder: &Folder) -> Vec<Stat> {
    let all = os::all_pids().into_iter().filter_map(process::living);
    let mut host: Vec<Stat> =
        all.filter(|stat| host_folder(stat).as_ref() == Some(folder)).collect();
    host.sort_by_key(|stat| !is_keeper(stat));
    host
}

/// Whether a process of a host is its keeper.
pub fn is_keeper(stat: &Stat) -> bool {
    stat.name.as_bytes() == KEEPER_NAME.to_bytes()
}

/// Adds what another session's host has recorded as its own to `nested`.
fn add_recorded(folder: &Folder, nested: &mut Vec<Identity>) {
    if let Ok(record) = folder.read_record() {
        let leftovers = record.leftovers.into_iter().map(|known| known.identity);
        nested.extend(leftovers.chain(record.program));
    }
}

/// A variable as a process was started with it.
fn variable(environment: &[u8], name: &str) -> Option<OsString> {
    let mut variables = environment.split(|&byte| byte == 0);
    let value =
        variables.find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(OsString::from_vec(value.to_vec()))
}

/// Whether an environment has come down from this session's program. Anyone may copy an id, to
/// address the session, so it takes the mark too.
fn is_marked(environment: &[u8], record: &Record) -> bool {
    let has = |name, value: &str| variable(environment, name).is_some_and(|own| own == value);
    has(SESSION_VARIABLE, record.id.as_str())
        && record.mark.as_ref().is_some_and(|mark| has(MARK_VARIABLE, mark))
}

/// The record of the session that a process's environment has come down from.
pub fn session_of(pid: Pid) -> Option<Record> {
    let environment = os::environment(pid);
    let id = variable(&environment, SESSION_VARIABLE)?.to_str()?.parse().ok()?;
    let dir = StateDir::at(variable(&environment, DIR_VARIABLE)?).ok()?;
    let record = dir.folder(&id).read_record().ok()?;
    (record.mark.is_none() || is_marked(&environment, &record)).then_some(record)
}

/// Whether an orphan has come from a session that was started after `own` and has lost its keeper.
fn is_from_nested(orphan: &Stat, own: &Record) -> bool {
    own.program.as_ref().is_none_or(|program| !orphan.is(program))
        && session_of(orphan.pid).is_some_and(|other| {
            other.id != own.id
                && (own.first_start()..=Some(orphan.start)).contains(&other.first_start())
                && !other.keeper.iter().any(process::is_alive)
        })
}

/// The children of a process. Those of a hidden one are not listed, so they are searched for.
fn children(parent: &Stat) -> Vec<(Pid, Pid)> {
    let mut pids = os::children(parent.pid, parent.threads);
    if parent.run == Run::Hidden {
        let all = os::all_pids().into_iter().filter_map(os::stat);
        pids.extend(all.filter(|stat| stat.parent == parent.pid).map(|stat| stat.pid));
    }
    pids.into_iter().map(|pid| (pid, parent.pid)).collect()
}

/// Removes the chosen processes, and their descendants, from a list that has parents first.
pub fn remove_with_descendants(members: &mut Vec<Stat>, is_chosen: impl Fn(&Stat) -> bool) {
    let mut removed = HashSet::new();
    for stat in members.iter() {
        if removed.contains(&stat.parent) || is_chosen(stat) {
            removed.insert(stat.pid);
        }
    }
    members.retain(|stat| !removed.contains(&stat.pid));
}

/// The descendants of a living keeper that adopts orphans. The cost depends on the session
/// alone.
pub fn under(keeper: Pid, record: &Record) -> Tree {
    // A server has children only if it has started a shell in the place of another.
    let own = process::own_pid();
    let is_parent =
        record.first_start.is_some() && record.server.iter().any(|server| server.pid == own);
    let mut seen: HashSet<Pid> = (!is_parent).then_some(own).into_iter().collect();
    let mut members = Vec::new();
    let mut nested = Vec::new();
    let mut settled = false;
    for round in 0..WALK_ROUNDS {
        let unseen = os::children(keeper, 1).into_iter().filter(|pid| !seen.contains(pid));
        let mut waiting: Vec<(Pid, Pid)> = unseen.map(|pid| (pid, keeper)).collect();
        // Even an empty list is read twice: a child that exits meanwhile can hide another.
        if waiting.is_empty() && round > 0 {
            settled = true;
            break;
        }
        while let Some((pid, parent)) = waiting.pop() {
            let is_new = seen.insert(pid);
            if !is_new {
                continue;
            }
            let Some(stat) = process::child(pid, parent) else { continue };
            match host_folder(&stat) {
                Some(folder) if *folder.id() == record.id => waiting.extend(children(&stat)),
                Some(folder) => add_recorded(&folder, &mut nested),
                // A process that is exiting has no arguments left to be known by.
                None if stat.name.as_bytes() == PARENT_NAME.to_bytes()
                    && os::arguments(pid).is_empty() => {}
                None if stat.parent == keeper && is_from_nested(&stat, record) => {}
                None => {
                    waiting.extend(children(&stat));
                    members.push(stat);
                }
            }
        }
    }
    // A nested session whose keeper died has left its program among our orphans.
    remove_with_descendants(&mut members, |stat| nested.iter().any(|own| stat.is(own)));
    Tree { members, coverage: Coverage::Full, settled }
}

/// Looks through all of the machine's processes for those of a session that has no keeper:
/// by identity, by the session's mark, by session id and by descent. `seen` are
/// processes that an earlier search found. The caller and its ancestors are left out.
pub fn search(record: &Record, seen: &[Stat]) -> Tree {
    let mut tree = Tree { members: Vec::new(), coverage: Coverage::Partial, settled: true };
    let Some(program) = record.program.as_ref().filter(|program| program.boot == os::boot()) else {
        return tree;
    };
    let own = process::own_pid();
    let callers: HashSet<Pid> = process::ancestors(own).map(|stat| stat.pid).chain([own]).collect();
    let mut all = Vec::new();
    let mut nested = Vec::new();
    for stat in os::all_pids().into_iter().filter_map(process::living) {
        if Some(stat.start) < record.first_start() || callers.contains(&stat.pid) {
            continue;
        }
        match host_folder(&stat) {
            Some(folder) if *folder.id() == record.id => {}
            Some(folder) => add_recorded(&folder, &mut nested),
            None => all.push(stat),
        }
    }

    let recorded: HashSet<(Pid, u64)> = (record.leftovers.iter().map(|known| &known.identity))
        .chain([program])
        .map(|identity| (identity.pid, identity.start))
        .chain(seen.iter().map(Stat::key))
        .collect();
    let is_proven = |stat: &Stat| {
        recorded.contains(&stat.key()) || is_marked(&os::environment(stat.pid), record)
    };
    let (mut waiting, rest): (Vec<Stat>, Vec<Stat>) = all.into_iter().partition(is_proven);
    // A hidden program can only be told from a stranger with its pid while its host lives.
    let is_hosted = record.end.is_none() && record.server.iter().any(process::is_verified);
    if is_hosted
        && os::stat(program.pid).is_none()
        && let Some(hidden) = Stat::hidden(program.pid, Pid(0))
    {
        waiting.push(hidden);
    }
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
        let listed = if os::lists_children() { children(&stat) } else { Vec::new() };
        let unlisted = listed.into_iter().filter(|&(pid, _)| os::stat(pid).is_none());
        waiting.extend(unlisted.filter_map(|(pid, parent)| Stat::hidden(pid, parent)));
        tree.members.push(stat);
    }
    tree.members.sort_by_key(|stat| (stat.start, stat.pid));
    tree
}
