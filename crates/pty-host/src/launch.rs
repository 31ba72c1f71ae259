//! From a `Start` request to a running program with a keeper.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;

use bytes::BytesMut;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use ptyhost_protocol::*;
use ptyhost_system::os::{self, Detachment};
use ptyhost_system::store::{Folder, machine};
use ptyhost_system::{Doing, KEEPER_NAME, Moment, process, wall_clock};

use crate::keeper::Keeper;
use crate::kit::{Kit, file};
use crate::program::{self, Wiring};
use crate::saved::{Live, Saved};
use crate::shared::{Page, Word};

/// What a server needs for its own descriptors, a whole journal and a few clients. With fewer, the
/// program would start and no server could ever be asked to stop it.
const MIN_DESCRIPTORS: u64 = 64;

/// A program that has just started, with what its keeper needs.
pub struct Born {
    pub kit: Kit,
    pub program: Pid,
    /// The keeper's end of the socket to the server.
    pub notes: File,
}

/// What a start came to.
pub enum Outcome {
    Born(Box<Born>),
    /// A running session has the name.
    Found(SessionId),
}

/// Leaves the launcher's family, and starts the session. For a launcher that `stays`, it forks
/// first and only the child returns, so that the launcher is left no child to reap or to kill.
pub fn begin(folder: &Folder, stays: bool) -> Result<Outcome, Refusal> {
    os::close_inherited().doing("close inherited descriptors")?;
    os::reset_signals();
    if stays && os::fork().doing("fork the keeper")?.is_some() {
        os::exit_at_once(0);
    }
    nix::unistd::setsid().doing("leave the launcher's session")?;
    prepare_process();
    start(folder, read_spec(&mut launcher()?)?)
}

pub fn prepare_process() {
    // SIGUSR1 asks for a repair, and must not kill a keeper that does not catch it yet.
    os::ignore_signals(&[Signal::SIGPIPE, Signal::SIGXFSZ, Signal::SIGHUP, Signal::SIGUSR1]);
    os::set_process_name(KEEPER_NAME);
}

fn launcher() -> Result<File, Refusal> {
    io::stdout().as_fd().try_clone_to_owned().map(file).doing("reach the launcher")
}

/// Answers the launcher, and keeps the session if there is a new one.
pub fn conclude(folder: Folder, outcome: Result<Outcome, Refusal>) -> Result<(), Refusal> {
    let new = Started { id: folder.id().clone(), created: true };
    let started = outcome.and_then(|outcome| match outcome {
        Outcome::Born(born) => Ok((new, Some(Keeper::new(folder, *born)?))),
        Outcome::Found(id) => Ok((Started { id, created: false }, None)),
    });
    let (answer, keeper) = match started {
        Ok((started, keeper)) => (Event::Started(started), keeper),
        Err(refusal) => (Event::Refused(refusal), None),
    };
    let mut frame = BytesMut::from(&HELLO[..]);
    // A launcher that has gone takes nothing with it: the session is there to be found.
    let _ = answer
        .encode(&mut frame)
        .map(|()| launcher().map(|mut launcher| launcher.write_all(&frame)));
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = (nix::unistd::dup2_stdin(&null), nix::unistd::dup2_stdout(&null));
    }
    let _ = std::env::set_current_dir("/");
    keeper.map_or(Ok(()), Keeper::run)
}

fn read_spec(launcher: &mut File) -> Result<Spec, Refusal> {
    let (mut decoder, mut bytes) = (Decoder::default(), [0; 4096]);
    loop {
        match decoder.decode().doing("read the request")? {
            Some(Request::Start(spec)) => return Ok(*spec),
            Some(_) => return Err(ErrorCode::Protocol.because("a new host takes only Start")),
            None => match launcher.read(&mut bytes).doing("read the request")? {
                0 => return Err(ErrorCode::Protocol.because("the launcher sent no request")),
                read => decoder.feed(&bytes[..read]),
            },
        }
    }
}

fn start(folder: &Folder, spec: Spec) -> Result<Outcome, Refusal> {
    spec.check()?;
    crate::activity::Helpers::new(&spec.rules.helpers)?;
    let creator = Detachment {
        umask: umask(Mode::from_bits_retain(0o077)).bits(),
        limits: [Resource::RLIMIT_NOFILE, Resource::RLIMIT_FSIZE]
            .into_iter()
            .filter_map(os::raise_limit)
            .collect(),
        ..Detachment::default()
    };
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).doing("read the limit on open files")?;
    if limit < MIN_DESCRIPTORS {
        return Err(ErrorCode::Failed.because(format!(
            "the limit on open files is {limit}, and a session's host needs {MIN_DESCRIPTORS}"
        )));
    }
    // Held until the program runs, so that nobody is handed a session that then fails to start.
    let name = spec.name.as_ref().map(|name| folder.dir().lock_name(name)).transpose()?;
    if let Some((name, holder)) = name.as_ref().and_then(|name| Some((name, name.holder()?))) {
        return if spec.if_absent {
            Ok(Outcome::Found(holder.id().clone()))
        } else {
            Err(name.taken(&holder))
        };
    }
    let made = folder.occupy().and_then(|lock| {
        name.iter().try_for_each(|name| name.give(folder.id()))?;
        make(folder, &spec, lock, creator)
    });
    if made.is_err() {
        let _ = fs::remove_dir_all(folder.path());
        drop(name);
        spec.name.iter().for_each(|name| folder.dir().unlink_name(name, folder.id()));
    }
    made.map(Box::new).map(Outcome::Born)
}

/// Everything that can fail comes before the program starts.
fn make(folder: &Folder, spec: &Spec, lock: File, creator: Detachment) -> Result<Born, Refusal> {
    if let Some(cwd) = &spec.cwd {
        std::env::set_current_dir(cwd).doing(format_args!("enter the directory {cwd:?}"))?;
    }
    let cwd = std::env::current_dir().doing("find the current directory")?;
    let size = spec.size.and_then(Size::usable).unwrap_or(Size::DEFAULT);
    let wiring = Wiring::open(spec.kind, size)?;
    let command = program::command_line(spec);
    let record = Record {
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
    page.set(Word::Subreaper, (os::adopt_orphans() && os::lists_children()).into());
    page.set(Word::Readers, spec.await_reader.into());
    page.set(Word::OutputAt, record.created_at.millis());
    let written = folder.write_record(&record, false);
    written.doing(format_args!("write {}", folder.record_path().display()))?;
    let agent = program::link_agent(folder, spec);
    let live = Live { started: Moment::now(), no_record: spec.no_record, agent, ..Live::default() };
    let mut saved = Saved { record, live };
    saved.store(&kit, page).doing("write to shared memory")?;

    let variables = program::variables(folder, spec, &cwd, saved.live.agent.is_some());
    let pid = program::spawn(&command, variables, wiring.program, creator)?;
    saved.record.program = os::stat(pid).map(|stat| stat.identity());
    let _ = saved.store(&kit, page);
    let _ = folder.log(folder.entry(spec.name.as_ref(), Happening::Started { pid: Some(pid) }));
    Ok(Born { kit, program: pid, notes: file(notes) })
}
