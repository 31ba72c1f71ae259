//! From a `Start` request to a keeper, a server and a program, in that order: the program may kill
//! or freeze either of the two with its first instruction.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use ptyhost_protocol::*;
use ptyhost_system::os::{self, Detachment};
use ptyhost_system::process::FileId;
use ptyhost_system::store::{Folder, is_named_by_host, machine};
use ptyhost_system::{Doing, KEEPER_NAME, Moment, SERVER_NAME, process, random_bits, wall_clock};

use crate::keeper::Keeper;
use crate::kit::{Kit, file};
use crate::program::{self, Program, Wiring};
use crate::saved::{Live, Saved};
use crate::server::{self, Origin};
use crate::shared::{Page, Word};
use crate::starting::{self, Creator, Order};

/// What a server needs for its own descriptors, a whole journal and a few clients. With fewer, the
/// program would start and no server could ever be asked to stop it.
const MIN_DESCRIPTORS: u64 = 64;

/// A session that lacks only its processes.
struct Prepared {
    kit: Kit,
    page: Page,
    /// The keeper's end of the socket to the server.
    notes: File,
    program: Program,
    creator: Creator,
}

enum Outcome {
    Prepared(Box<Prepared>),
    /// A running session has the name.
    Found(SessionId),
}

/// Starts the session that the launcher asks for, and keeps it until it is over.
pub fn run(folder: Folder) -> Result<(), Refusal> {
    let answer = match begin(&folder) {
        Ok(Outcome::Prepared(prepared)) => return start_processes(folder, *prepared),
        Ok(Outcome::Found(id)) => Ok(Started { id, created: false }),
        Err(refusal) => Err(refusal),
    };
    starting::answer(answer);
    Ok(())
}

/// Leaves the launcher's family, and prepares the session. It forks first and only the child
/// returns, so that the launcher is left no child to reap or to kill.
fn begin(folder: &Folder) -> Result<Outcome, Refusal> {
    let needs = format_args!("read {}, which a host needs", os::DESCRIPTOR_FOLDER);
    let mut inherited = os::take_inherited().doing(needs)?;
    os::reset_signals();
    if os::fork().doing("fork the keeper")?.is_some() {
        os::exit_at_once(0);
    }
    nix::unistd::setsid().doing("leave the launcher's session")?;
    // SIGUSR1 asks for a repair, and must not kill a keeper that does not catch it yet.
    os::ignore_signals(&[Signal::SIGPIPE, Signal::SIGXFSZ, Signal::SIGHUP, Signal::SIGUSR1]);
    os::set_process_name(KEEPER_NAME);

    let order = starting::read_order()?;
    order.spec.check()?;
    crate::activity::Helpers::new(&order.spec.rules.helpers)?;
    let named = process::named_descriptors(&order.spec.command);
    inherited.retain(|fd| named.contains(&fd.as_raw_fd()));
    let detachment = take_over_settings(inherited)?;
    let cwd = enter_directory(&order.spec)?;
    let mut outcome = prepare(folder, &order, &cwd);
    if outcome.as_ref().is_err_and(|error| error.code == ErrorCode::Failed)
        && folder.dir().make_room_for_session()
    {
        outcome = prepare(folder, &order, &cwd);
    }
    if let Ok(Outcome::Prepared(prepared)) = &mut outcome {
        prepared.program.inherit(detachment);
    }
    outcome
}

/// Gives the host its own umask and limits, and keeps the creator's for the program.
fn take_over_settings(passed_on: Vec<OwnedFd>) -> Result<Detachment, Refusal> {
    let under_own_number = |fd: OwnedFd| {
        let number = fd.as_raw_fd();
        (fd, number)
    };
    let detachment = Detachment {
        umask: umask(Mode::from_bits_retain(0o077)).bits(),
        limits: [Resource::RLIMIT_NOFILE, Resource::RLIMIT_FSIZE]
            .into_iter()
            .filter_map(os::raise_limit)
            .collect(),
        extra: passed_on.into_iter().map(under_own_number).collect(),
        terminal: false,
    };
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).doing("read the limit on open files")?;
    if limit < MIN_DESCRIPTORS {
        return Err(ErrorCode::Failed.because(format!(
            "the limit on open files is {limit}, and a session's host needs {MIN_DESCRIPTORS}"
        )));
    }
    Ok(detachment)
}

fn enter_directory(spec: &Spec) -> Result<PathBuf, Refusal> {
    if let Some(cwd) = &spec.cwd {
        std::env::set_current_dir(cwd).doing(format_args!("enter the directory {cwd:?}"))?;
    }
    std::env::current_dir().doing("find the current directory")
}

/// Takes the name and makes the folder. After an error nothing of either is left.
fn prepare(folder: &Folder, order: &Order, cwd: &Path) -> Result<Outcome, Refusal> {
    let name = match &order.spec.name {
        Some(name) => Some((name.clone(), folder.dir().lock_name(name)?)),
        None => None,
    };
    if let Some((name, lock)) = &name
        && let Some(holder) = lock.holder(name)
    {
        return match order.spec.if_absent {
            true => Ok(Outcome::Found(holder.id().clone())),
            false => Err(Refusal::name_taken(name, holder.id())),
        };
    }
    let creator = Creator { name };
    let made = folder.occupy().and_then(|lock| {
        creator.name.iter().try_for_each(|(name, lock)| lock.give(name, folder.id()))?;
        furnish(folder, order, cwd, lock)
    });
    let (kit, page, notes, program) = made.inspect_err(|_| creator.undo(folder))?;
    Ok(Outcome::Prepared(Box::new(Prepared { kit, page, notes, program, creator })))
}

/// Opens every descriptor, and writes the first record and the first saved state.
fn furnish(
    folder: &Folder,
    order: &Order,
    cwd: &Path,
    lock: File,
) -> Result<(Kit, Page, File, Program), Refusal> {
    let spec = &order.spec;
    let size = spec.size.and_then(Size::usable).unwrap_or(Size::DEFAULT);
    let wiring = Wiring::open(spec.kind, size)?;
    let command = program::command_line(spec);
    let record = Record {
        named_by_host: is_named_by_host(),
        mark: Some(format!("{:016x}", random_bits())),
        name: spec.name.clone(),
        labels: spec.labels.clone(),
        command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        cwd: cwd.to_string_lossy().into_owned(),
        kind: spec.kind,
        terminal: wiring.terminal.clone(),
        log_limit: spec.log_limit.unwrap_or(DEFAULT_LOG_LIMIT),
        recording: if spec.no_record { Recording::Memory } else { Recording::Disk },
        rules: spec.rules.clone(),
        owner: spec.owner.clone(),
        keeper: os::stat(process::own_pid()).map(|stat| stat.identity()),
        server_version: crate::VERSION.to_owned(),
        sizes: vec![SizeAt { offset: Offset(0), size }],
        ..Record::blank(folder.id().clone(), machine().to_owned(), wall_clock())
    };
    let memory = |purpose| os::anonymous_file(purpose).doing("make shared memory");
    let (notes, server_notes) = UnixDatagram::pair().doing("make a socket")?;
    let kit = Kit {
        lock,
        listener: file(folder.listen()?),
        output: wiring.output,
        far_side: wiring.far_side,
        input: wiring.input,
        relay: wiring.relay,
        scripts: wiring.scripts,
        page: memory(c"ptyhost-page")?,
        saved: memory(c"ptyhost-saved")?,
        checkpoint: memory(c"ptyhost-checkpoint")?,
        spill: memory(c"ptyhost-spill")?,
        notes: file(server_notes),
    };
    let page = Page::map(&kit.page).doing("map shared memory")?;
    page.set(Word::Starting, 1);
    page.set(Word::Subreaper, (os::adopt_orphans() && os::lists_children()).into());
    page.set(Word::Readers, u64::from(spec.await_reader) + u64::from(order.is_viewed));
    page.set(Word::OutputAt, record.created_at.millis());
    let written = folder.write_record(&record, false);
    written.doing(format_args!("write {}", folder.record_path().display()))?;
    let listeners = os::listeners().unwrap_or_default();
    let live = Live {
        started: Moment::now(),
        no_record: spec.no_record,
        agent: program::link_agent(folder, spec),
        stdin: kit.input.as_ref().map_or_else(|| FileId::of(std::io::stdin()), FileId::of),
        awaits_viewer: order.is_viewed,
        earlier_listeners: listeners.iter().map(|listener| listener.socket).collect(),
        ..Live::default()
    };
    let saved = Saved { record, live };
    saved.store(&kit, page).doing("write to shared memory")?;
    let variables = program::variables(folder, spec, &saved, cwd);
    Ok((kit, page, file(notes), Program::new(command, variables, wiring.program)))
}

/// The first server sees the start through, since the keeper is the one that the program knows.
fn start_processes(folder: Folder, prepared: Prepared) -> Result<(), Refusal> {
    let Prepared { kit, page, notes, program, creator } = prepared;
    let server = match os::fork().doing("fork the server") {
        Ok(Some(server)) => server,
        Ok(None) => crate::in_fork(|| {
            drop((program, notes));
            os::set_process_name(SERVER_NAME);
            let _ = nix::unistd::setsid();
            match creator.see_through(&folder, &kit, page) {
                Ok(watch) => server::run(folder, kit, Origin::First(watch)),
                Err(_) => Ok(()),
            }
        }),
        Err(refusal) => {
            creator.undo(&folder);
            starting::answer(Err(refusal));
            return Ok(());
        }
    };
    drop(creator);
    let kit = crate::parent::start(program, kit, page, &notes);
    starting::leave_launcher();
    Keeper::new(folder, kit, page, notes, server)?.run()
}
