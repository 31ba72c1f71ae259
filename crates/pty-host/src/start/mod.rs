//! From a `Start` request to a keeper, a server and a program, in that order: the program may kill
//! or freeze either of the two with its first instruction.

mod command;
mod integration;
mod launcher;
mod parent;

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use command::Wiring;
use launcher::{Launcher, NameClaim};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use ptyhost_protocol::*;
use ptyhost_store::members::{KEEPER_NAME, SERVER_NAME};
use ptyhost_store::{Folder, is_named_by_host, machine};
use ptyhost_system::os::{self, Detachment, Limit};
use ptyhost_system::process::FileId;
use ptyhost_system::{Moment, process, random_bits, wall_clock};

use crate::fork;
use crate::keeper::Keeper;
use crate::server::{self, Origin};
use crate::session::{Helpers, Live, Saved, SavedShell};
use crate::shared::descriptors::{Descriptors, file};
use crate::shared::page::{Page, Word};
use crate::shared::program_command::ProgramCommand;

/// What a server needs for its own descriptors, a whole journal and a few clients. With fewer, the
/// program would start and no server could ever be asked to stop it.
const MIN_DESCRIPTORS: u64 = 64;

/// A session that lacks only its processes.
struct Prepared {
    descriptors: Descriptors,
    page: Page,
    /// The keeper's end of the socket to the server.
    notes: File,
    program: ProgramCommand,
    name: NameClaim,
}

enum Outcome {
    Prepared(Box<Prepared>),
    /// A running session has the name.
    Found(SessionId),
}

/// Starts the session that the launcher asks for, and keeps it until it is over.
///
/// # Safety
///
/// As for [`crate::main`].
pub unsafe fn run(folder: Folder) -> Result<(), Error> {
    let mut launcher = Launcher::default();
    // SAFETY: the caller's promise, here and below.
    let inherited = unsafe { leave_family() };
    match inherited.and_then(|inherited| begin(&folder, launcher.read_request()?, inherited)) {
        Ok(Outcome::Prepared(prepared)) => {
            return unsafe { start_processes(folder, *prepared, launcher) };
        }
        Ok(Outcome::Found(id)) => launcher.answer(Ok(Started { id, created: false })),
        Err(error) => launcher.answer(Err(error)),
    }
    Ok(())
}

/// Becomes the keeper, and gives the descriptors that the launcher left open. It forks and only the
/// child returns, so that the launcher is left no child to reap or to kill.
///
/// # Safety
///
/// As for [`crate::main`].
unsafe fn leave_family() -> Result<Vec<OwnedFd>, Error> {
    // SAFETY: the caller's promise, here and below.
    let inherited = unsafe { os::take_inherited() }.map_err(|error| Error::NoProcessFiles {
        path: os::DESCRIPTOR_FOLDER.to_owned(),
        source: error.into(),
    })?;
    os::reset_signals();
    let child = unsafe { os::fork() }.doing("fork the keeper")?;
    if child.is_some() {
        os::exit_at_once(0);
    }
    nix::unistd::setsid().doing("leave the launcher's session")?;
    // SIGUSR1 asks for a repair, and must not kill a keeper that does not catch it yet.
    os::ignore_signals(&[Signal::SIGPIPE, Signal::SIGXFSZ, Signal::SIGHUP, Signal::SIGUSR1]);
    os::set_process_name(KEEPER_NAME);
    Ok(inherited)
}

/// Checks the request, and prepares the session.
fn begin(
    folder: &Folder,
    request: StartRequest,
    mut inherited: Vec<OwnedFd>,
) -> Result<Outcome, Error> {
    request.spec.check()?;
    Helpers::new(&request.spec.rules.helpers)?;
    let named = process::named_descriptors(&request.spec.command);
    inherited.retain(|fd| named.contains(&fd.as_raw_fd()));
    let detachment = take_over_settings(inherited)?;
    let cwd = enter_directory(&request.spec)?;
    let mut outcome = prepare(folder, &request, &cwd, &detachment.limits);
    if let Err(Error::Failed { .. }) = outcome {
        let made_room = folder.dir().make_room_for_session();
        if made_room {
            outcome = prepare(folder, &request, &cwd, &detachment.limits);
        }
    }
    if let Ok(Outcome::Prepared(prepared)) = &mut outcome {
        prepared.program.inherit(detachment);
    }
    outcome
}

/// Gives the host its own umask and limits, and keeps the creator's for the program.
fn take_over_settings(passed_on: Vec<OwnedFd>) -> Result<Detachment, Error> {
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
        terminal: None,
    };
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).doing("read the limit on open files")?;
    if limit < MIN_DESCRIPTORS {
        return Err(Error::TooFewDescriptors { limit, needed: MIN_DESCRIPTORS });
    }
    Ok(detachment)
}

fn enter_directory(spec: &Spec) -> Result<PathBuf, Error> {
    if let Some(cwd) = &spec.cwd {
        std::env::set_current_dir(cwd).doing(format_args!("enter the directory {cwd:?}"))?;
    }
    match std::env::current_dir() {
        // The creator's directory has been deleted. The program stays there, as any child would.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(PathBuf::new()),
        found => found.doing("find the current directory"),
    }
}

/// Takes the name and makes the folder. After an error nothing of either is left.
fn prepare(
    folder: &Folder,
    request: &StartRequest,
    cwd: &Path,
    limits: &[Limit],
) -> Result<Outcome, Error> {
    let name = NameClaim::lock(folder, request.spec.name.clone())?;
    match name.check_free() {
        Err(Error::NameTaken { holder, .. }) if request.spec.if_absent => {
            return Ok(Outcome::Found(holder));
        }
        checked => checked?,
    }
    let made = folder.occupy().and_then(|lock| {
        name.give_to(folder)?;
        open_session(folder, request, cwd, limits, lock)
    });
    let (descriptors, page, notes, program) = made.inspect_err(|_| name.undo_start(folder))?;
    Ok(Outcome::Prepared(Box::new(Prepared { descriptors, page, notes, program, name })))
}

/// Opens every descriptor, and writes the first record and the first saved state.
fn open_session(
    folder: &Folder,
    request: &StartRequest,
    cwd: &Path,
    limits: &[Limit],
    lock: File,
) -> Result<(Descriptors, Page, File, ProgramCommand), Error> {
    let spec = &request.spec;
    let size = spec.size.and_then(Size::usable).unwrap_or(Size::DEFAULT);
    let wiring = Wiring::open(spec.kind, size, folder.id())?;
    let command = command::command_line(spec);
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
        server_version: VERSION.to_owned(),
        sizes: vec![SizeAt { offset: Offset(0), size }],
        ..Record::blank(folder.id().clone(), machine().to_owned(), wall_clock())
    };
    let memory = |purpose| os::anonymous_file(purpose).doing("make shared memory");
    let (notes, server_notes) = UnixDatagram::pair().doing("make a socket")?;
    let descriptors = Descriptors {
        lock,
        listener: file(folder.listen()?),
        output: wiring.output,
        far_side: wiring.far_side,
        input: wiring.input,
        relay: wiring.relay,
        scripts: wiring.scripts,
        succession: wiring.succession,
        earlier_scripts: spec
            .kind
            .runs_scripts()
            .then(|| memory(c"ptyhost-scripts"))
            .transpose()?,
        commands: (spec.kind == Kind::Terminal).then(|| memory(c"ptyhost-commands")).transpose()?,
        page: memory(c"ptyhost-page")?,
        saved: memory(c"ptyhost-saved")?,
        checkpoint: memory(c"ptyhost-checkpoint")?,
        spill: memory(c"ptyhost-spill")?,
        notes: file(server_notes),
    };
    let page = Page::map(&descriptors.page).doing("map shared memory")?;
    page.set(Word::Starting, 1);
    page.set(Word::Subreaper, (os::adopt_orphans() && os::lists_children()).into());
    page.set(Word::Readers, u64::from(spec.await_reader) + u64::from(request.viewed));
    page.set(Word::OutputAt, record.created_at.millis());
    let written = folder.write_record(&record, false);
    written.doing(format_args!("write {}", folder.record_path().display()))?;
    let listeners = os::listeners().unwrap_or_default();
    let mut live = Live {
        started: Moment::now(),
        no_record: spec.no_record,
        agent: command::link_agent(folder, spec),
        stdin: descriptors.input.as_ref().map_or_else(|| FileId::of(std::io::stdin()), FileId::of),
        awaits_viewer: request.viewed,
        earlier_listeners: listeners.iter().map(|listener| listener.socket).collect(),
        ..Live::default()
    };
    if spec.kind.runs_scripts() {
        let path = command::chosen(spec, "PATH");
        live.shell = SavedShell { path, limits: limits.to_vec(), ..SavedShell::default() };
    }
    let variables = command::variables(folder, spec, &record, &live, cwd);
    let mut program = ProgramCommand::new(command, variables, wiring.program);
    if spec.clean_env {
        program.clear_environment();
    }
    if spec.kind == Kind::Terminal && !spec.no_integration {
        live.integration_key = command::integrate(&mut program, folder);
    }
    Saved { record, live }.store(&descriptors.saved, page).doing("write to shared memory")?;
    Ok((descriptors, page, file(notes), program))
}

/// The first server sees the start through, since the keeper is the one that the program knows.
///
/// # Safety
///
/// The process has one thread.
unsafe fn start_processes(
    folder: Folder,
    prepared: Prepared,
    launcher: Launcher,
) -> Result<(), Error> {
    let Prepared { descriptors, page, notes, program, name } = prepared;
    // SAFETY: the caller's promise, here and below.
    let server = match unsafe { os::fork() }.doing("fork the server") {
        Ok(Some(server)) => server,
        Ok(None) => fork::run_and_exit(|| {
            drop((program, notes));
            os::set_process_name(SERVER_NAME);
            let _ = nix::unistd::setsid();
            match launcher.answer_after_exec(name, &folder, &descriptors.notes, page) {
                Ok(watch) => server::run(folder, descriptors, Origin::First(watch)),
                Err(_) => Ok(()),
            }
        }),
        Err(error) => {
            name.undo_start(&folder);
            launcher.answer(Err(error));
            return Ok(());
        }
    };
    drop(name);
    let descriptors = unsafe { parent::start(program, descriptors, page, &notes) };
    launcher::let_go();
    let keeper = Keeper::new(folder, descriptors, page, notes, server)?;
    unsafe { keeper.run() }
}
