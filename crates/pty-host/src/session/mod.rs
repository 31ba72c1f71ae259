//! A session as its server holds it, apart from its clients.
//!
//! [`Session`] only puts the components together, and passes each what it needs of the others.
//!
//! | Component | Owns |
//! |---|---|
//! | `state/` | All that outlasts this server: decisions, the record, the event log |
//! | `output/` | The way from the program to the journal, and holding output back |
//! | `screen/` | The model, the answers to queries, the checkpoint |
//! | `program/` | The program's processes and terminal, and the link to the keeper |
//! | `activity/` | Reports, holds and attention, and the judgement of activity |
//! | `commands/` | The records of the commands that a terminal's shell runs |
//! | `lifecycle/` | Rules, the stop, the program's end, its leftovers |
//! | `shell/` | The scripts of a persistent shell |
//! | `folder_guard.rs` | The lock and the socket, and putting back a deleted folder |

mod activity;
mod agent_link;
mod commands;
mod folder_guard;
mod freshness;
mod lifecycle;
mod output;
mod program;
mod screen;
mod shell;
mod state;
mod suspension;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use activity::reports::{self, Reports};
pub use activity::{Helpers, Judgement, PortCheck, Repose, Settlement};
use activity::{Look, TerminalModes, add_details, attention, holds};
use bytes::Buf;
use commands::Commands;
use folder_guard::{Contents, FolderGuard};
pub use freshness::{FreshLook, OutputTaken};
use freshness::{Freshness, Need};
use lifecycle::{Leftovers, ProgramEnd, RuleWatch, Stopper};
pub use output::Journal;
use output::{Output, Take};
pub use program::ProgramIo;
use program::{ExitWatch, KeeperLink, Program};
use ptyhost_protocol::*;
use ptyhost_screen::Found;
use ptyhost_store::{Folder, Screen, StopOrder};
use ptyhost_system::{Moment, wall_clock};
pub use screen::{LiveScreen, MarkKind};
use shell::ScriptShell;
pub use shell::SnapshotFile;
pub use shell::dialect::Dialect;
pub use state::{Live, Saved, SavedShell, State};
use suspension::SuspendKey;

use crate::shared::descriptors::Descriptors;
use crate::shared::first_exec;
use crate::shared::handover::Handover;
use crate::shared::page::{Page, Word};
use crate::turn::Turn;

/// How long output is left unread for a creator that said it would attach.
const VIEWER_WAIT: Duration = Duration::from_secs(10);

pub struct Session {
    state: State,
    output: Output,
    screen: LiveScreen,
    program: Program,
    helpers: Helpers,
    reports: Reports,
    commands: Commands,
    suspend_key: SuspendKey,
    rules: RuleWatch,
    stopper: Stopper,
    end: ProgramEnd,
    leftovers: Leftovers,
    shell: Option<ScriptShell>,
    guard: FolderGuard,
    freshness: Freshness,
    /// The latest output or input.
    active_at: Moment,
    /// Where the output stood when the latest input was written.
    typed_at: Offset,
}

/// How a server came to be.
pub enum Origin {
    /// With its session, and with the watch that the program's process opened on itself.
    First(Option<OwnedFd>),
    Replacement(Option<Handover>),
}

/// What a session needs to know of its clients.
#[derive(Clone, Copy, Debug)]
pub struct ClientFacts {
    /// A writable viewer is attached.
    pub has_writer: bool,
    /// Some input is queued that the program has not been given.
    pub has_queued_input: bool,
    /// The first mark that any viewer still needs.
    pub oldest_mark: Option<u64>,
}

/// Takes in something that the scanner found, once, however often the output is replayed.
fn take_in(
    found: Found,
    journal: &Journal,
    commands: &mut Commands,
    reports: &mut Reports,
    program: &mut Program,
    state: &mut State,
) {
    if found.end > state.live().declarations.noted {
        commands.note_output(&found, journal, state);
        reports.note_output(found, program, state);
    }
}

impl Session {
    /// Picks the session up where the keeper or the previous server left it.
    pub fn open(
        folder: Folder,
        descriptors: Descriptors,
        origin: Origin,
    ) -> Result<Session, Error> {
        let Descriptors { lock, listener, output, far_side, input, relay, scripts, notes, .. } =
            descriptors;
        let page = Page::map(&descriptors.page).doing("map shared memory")?;
        let mut state = State::load(folder, descriptors.saved, descriptors.earlier_scripts, page)?;
        first_exec::resume(state.folder(), state.record().name.as_ref(), &notes, page);
        // The page has a new shell before the record does.
        let identity = page.program().or_else(|| state.record().program.clone());
        state.edit().record.program = identity.clone();
        let (watch, handover) = match origin {
            Origin::First(watch @ Some(_)) => (ExitWatch::through(identity, watch), None),
            Origin::First(None) => (ExitWatch::new(identity), None),
            Origin::Replacement(handover) => (ExitWatch::new(identity), handover),
        };
        let end = ProgramEnd::new(watch, &state);
        if let Some(Handover { reason, by, timer_ms, fell_back }) = handover {
            let version = VERSION.to_owned();
            state.log(Happening::ServerReplaced { reason, by, timer_ms, version, fell_back });
        }

        let is_terminal = state.record().kind.has_terminal();
        let (pipe, shell) = match scripts {
            Some(files) => {
                (None, Some(ScriptShell::new(input, files, descriptors.succession, &mut state)?))
            }
            None => (input, None),
        };
        let input =
            if is_terminal { Some(output.try_clone().doing("keep the terminal")?) } else { pipe };
        let io = ProgramIo::new(input, far_side, is_terminal).doing("watch the program's input")?;
        // The previous server may have died between saving a size and setting it.
        io.set_size(state.record().size(), state.live().theme.cell);
        let mut program =
            Program::new(io, KeeperLink::new(notes, &state).doing("watch the keeper")?);
        let output = Output::open(output, relay, descriptors.spill, &mut state)?;
        let mut reports = Reports::default();
        let mut commands = Commands::new(descriptors.commands, &state);
        let on_report = |found, state: &mut State| {
            take_in(found, output.journal(), &mut commands, &mut reports, &mut program, state);
        };
        let screen =
            LiveScreen::rebuild(descriptors.checkpoint, output.journal(), &mut state, on_report);
        Ok(Session {
            helpers: Helpers::new(&state.record().rules.helpers)?,
            suspend_key: SuspendKey::default(),
            rules: RuleWatch::new(&state),
            stopper: Stopper::new(&state),
            leftovers: Leftovers::default(),
            guard: FolderGuard::new(lock, listener)?,
            freshness: Freshness::default(),
            active_at: Moment::now(),
            typed_at: state.latest_input(),
            state,
            output,
            screen,
            program,
            reports,
            commands,
            end,
            shell,
        })
    }

    // What can be read at any time.

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn record(&self) -> &Record {
        self.state.record()
    }

    pub fn journal(&self) -> &Journal {
        self.output.journal()
    }

    pub fn screen(&self) -> &LiveScreen {
        &self.screen
    }

    pub fn io(&self) -> &ProgramIo {
        &self.program.io
    }

    /// The listening socket, and a number that changes whenever it is a new one.
    pub fn listener(&self) -> (&File, u64) {
        self.guard.listener()
    }

    pub fn active_at(&self) -> Moment {
        self.active_at
    }

    /// Whether there has been output since the latest input was written.
    pub fn has_drawn(&self) -> bool {
        self.state.output_end() > self.typed_at
    }

    /// Whether a persistent shell is in the middle of a script, which is not being abandoned.
    pub fn is_running_script(&self) -> bool {
        self.shell.as_ref().is_some_and(ScriptShell::is_running) && !self.end.is_under_way()
    }

    /// The commands or scripts that are remembered.
    pub fn commands(&self) -> Vec<CommandRecord> {
        self.commands.all(&self.state)
    }

    /// A persistent shell's directory and exported variables.
    pub fn environment(&self) -> Result<Environment, Error> {
        self.record().require_script_shell()?;
        self.state.require_running()?;
        let saved = self.shell.as_ref().and_then(|shell| shell.environment(&self.state));
        saved.ok_or_else(|| {
            let id = &self.record().id;
            ErrorCode::Refused.because(format!("the shell of session {id} has not saved its state"))
        })
    }

    /// Whether output is left unread while the last lossless reader is at this place.
    pub fn holds_back(&self, lossless: Option<Offset>) -> bool {
        self.output.would_hold_back(lossless, &self.state)
    }

    /// Whether there is nothing left to own.
    pub fn is_over(&self) -> bool {
        self.state.has_ended() && self.leftovers.are_gone() && !self.state.has_stop_under_way()
    }

    /// Whether something has been put off to the next turn, which is then due at once.
    pub fn has_deferred_work(&self) -> bool {
        self.freshness.wanted() != Need::Nothing
            || self.has_settled_end()
            || self.program.keeper.has_news()
    }

    fn has_settled_end(&self) -> bool {
        self.end.is_settled() || self.shell.as_ref().is_some_and(ScriptShell::is_settled)
    }

    // The phases of a turn, in their order.

    /// Learns what has become of the processes, and sends the signals that earlier turns decided on.
    pub fn hear(&mut self, turn: &mut Turn) {
        let Session { state, output, program, leftovers, stopper, .. } = self;
        let has_news = program.keeper.hear(state, turn);
        if has_news {
            stopper.look_again();
            leftovers.look_again();
        }
        stopper.advance(program, leftovers, state, turn);
        self.end.advance(program, output, state, turn);
        leftovers.advance(program, state, turn);
        if let Some(shell) = &mut self.shell {
            shell.advance(program, output, state, turn);
        }
        self.suspend_key.advance(program, state, turn);
    }

    /// The one place where output is taken. `lossless` is the place of the last lossless reader. An
    /// end that was only waiting for its last output is then recorded.
    pub fn take_output(&mut self, lossless: Option<Offset>, turn: &mut Turn) {
        let (take, wants_look) = match self.freshness.wanted() {
            // A look from before an end would be out of date after it.
            _ if self.has_settled_end() => (Take::Last, false),
            Need::Look => (Take::All, true),
            Need::Output => (Take::All, false),
            Need::Nothing => (Take::Batch, false),
        };
        let Session { state, screen, program, reports, commands, .. } = self;
        let look = wants_look.then(|| Look::take(&self.helpers, program, state));
        self.output.take(take, lossless, state, turn.cx, |journal, state| {
            self.active_at = turn.now;
            screen.scan(journal, state, |found, state| {
                take_in(found, journal, commands, reports, program, state);
            });
            screen.checkpointed()
        });
        self.freshness.provide(take != Take::Batch, look);
        if let Some(shell) = &mut self.shell {
            shell.record_end(state);
        }
        if self.end.is_settled() {
            self.record_end(turn);
        }
        self.commands.write(&self.state);
    }

    /// Records the program's end, unless it is a persistent shell and another takes its place.
    fn record_end(&mut self, turn: &mut Turn) {
        let state = &mut self.state;
        let code = self.end.exit(Coverage::Partial, state).shell_code();
        if let Some(shell) = &mut self.shell {
            // The environment's lifetime is a rule: a shell that succeeds hands its jobs over.
            let hands_over =
                code == Some(0) && state.record().rules.lifetime == Lifetime::Environment;
            let may_go_on = state.live().stopped.is_none() && !hands_over;
            if let Some(successor) = shell.note_exit(code, may_go_on, &self.program, state, turn) {
                self.end = ProgramEnd::new(ExitWatch::new(Some(successor)), state);
                turn.again();
                return;
            }
        }
        self.screen.update_title(self.output.journal(), state);
        self.commands.end(code, state.output_end(), state);
        self.commands.write(state);
        let coverage = self.leftovers.search(&mut self.program, state, turn);
        let exit = self.end.exit(coverage, state);
        self.end.record(exit, !self.leftovers.are_gone(), state, turn);
    }

    /// Decides what no client has asked for, after the turn's requests.
    pub fn decide(&mut self, clients: ClientFacts, turn: &mut Turn) {
        if let Some(order) = self.due_order(clients, turn) {
            // An order that has to wait is given again, and a refused one needs no answer.
            let _ = self.stop(order, clients.has_queued_input, turn);
        }
        reports::settle_reporters(&mut self.state, turn);
        self.screen.forget_marks_before(clients.oldest_mark.unwrap_or(u64::MAX));
        if !self.is_over() {
            let Session { state, output, screen, commands, program, .. } = self;
            self.guard.advance(
                Contents { state, output, screen, commands, keeper: &program.keeper },
                turn,
            );
        }
    }

    fn do_rules_apply(&self) -> bool {
        let live = self.state.live();
        live.stop.is_none() && live.stopped.is_none() && !self.record().service && !self.is_over()
    }

    fn due_order(&mut self, clients: ClientFacts, turn: &mut Turn) -> Option<StopOrder> {
        if !self.do_rules_apply() {
            return None;
        }
        if let order @ Some(_) = self.rules.timed_order(&mut self.state, turn) {
            return order;
        }
        if !turn.is_due(self.rules.next_parking_look(&self.state)?) {
            return None;
        }
        let mut judgement = None;
        if !clients.has_writer {
            let Poll::Ready(look) = self.poll_look() else { return None };
            judgement = Some(self.judge(&look, clients.has_queued_input));
        }
        self.rules.parking_order(judgement, &self.state, turn)
    }

    /// Begins to read the output, once the creator has attached or has been waited for in vain.
    pub fn await_first_viewer(&mut self, has_come: bool, turn: &mut Turn) {
        let live = self.state.live();
        if live.awaits_viewer
            && (has_come || live.stop.is_some() || turn.is_due(live.started + VIEWER_WAIT))
        {
            self.state.edit().live.awaits_viewer = false;
            turn.again();
        }
    }

    /// Does what was put off while the session was busy, and frees memory.
    pub fn rest(&mut self, turn: &mut Turn) {
        self.guard.check_for_move(self.state.folder(), turn);
        self.checkpoint_at_rest();
        self.output.free_buffer();
    }

    fn checkpoint_at_rest(&mut self) {
        self.screen.rest(self.output.journal(), &mut self.state);
        self.output.trim(self.screen.checkpointed());
    }

    /// Saves the turn's decisions, before any client hears of them.
    pub fn commit(&mut self, turn: &mut Turn) {
        self.state.commit(turn);
        let live = self.state.live();
        if self.do_rules_apply() {
            let owner = self.record().owner.as_ref().filter(|_| live.owner_gone.is_none());
            let owner = owner.map(|owner| &owner.identity);
            self.program.keeper.publish(self.rules.deadline(&self.state), owner);
        } else {
            self.program.keeper.publish(live.stop.as_ref().map(|stop| stop.kill_at), None);
        }
    }

    /// The server's last act. The keeper then exits too.
    pub fn finish(mut self) {
        let is_recorded = !self.state.live().no_record;
        if is_recorded {
            self.checkpoint_at_rest();
        }
        self.state.flush();
        if is_recorded {
            let _ = self.journal().write_back();
        }
        let folder = self.state.folder();
        self.state.page().set(Word::Finished, 1);
        let _ = std::fs::remove_file(folder.socket_path());
        // A stopped keeper would hold the lock of a session that nobody serves.
        self.program.thaw_host(&self.state);
        if self.record().keeper.is_none() {
            folder.dir().apply_retention(folder);
        }
    }

    // What clients ask, between `take_output` and `commit`. `Pending` means the next turn.

    pub fn poll_output(&mut self) -> Poll<OutputTaken> {
        self.freshness.poll_output()
    }

    pub fn poll_look(&mut self) -> Poll<FreshLook> {
        self.freshness.poll_look()
    }

    /// The screen, with all of the output that has been taken.
    pub fn current_screen(&mut self) -> &Screen {
        self.screen.catch_up(self.output.journal(), &mut self.state)
    }

    pub fn judge(&mut self, look: &FreshLook, has_queued_input: bool) -> Judgement {
        let mut modes = TerminalModes::default();
        if self.io().is_terminal() && !self.state.has_ended() {
            modes.cooked = self.io().is_cooked();
            // Only raw mode needs the model, which a flood may have left far behind.
            if !modes.cooked {
                modes.bracketed_paste =
                    self.current_screen().terminal.input_modes().bracketed_paste;
            }
        }
        look.look().judge(modes, has_queued_input, &self.program, &mut self.state)
    }

    /// What the foreground job is doing about its input.
    pub fn repose(&mut self, look: &FreshLook) -> Repose {
        match Repose::of(look.look(), &mut self.program) {
            // A line editor that shows its prompt has drawn all, whatever its timers are for.
            Repose::Watching { has_short_timer: true } => {
                let cursor = self.current_screen().terminal.cursor();
                Repose::Watching { has_short_timer: !cursor.visible || cursor.col == 0 }
            }
            repose => repose,
        }
    }

    /// What has happened since a place in the output.
    pub fn recap(&mut self, from: ReadFrom, _: OutputTaken) -> Recap {
        let record = self.state.current_record();
        let commands = self.commands();
        self.current_screen().recap(from, &record, &commands)
    }

    pub fn is_serving(&mut self, port: &mut PortCheck) -> bool {
        port.is_served(&mut self.program, &self.state)
    }

    /// The status, but for its viewers.
    pub fn status(&mut self, look: &FreshLook, has_queued_input: bool, turn: &mut Turn) -> Status {
        if self.state.has_ended() {
            self.leftovers.search(&mut self.program, &mut self.state, turn);
        }
        let judgement = self.judge(look, has_queued_input);
        self.screen.update_title(self.output.journal(), &mut self.state);
        let mut status = self.state.current_record().status(Liveness::Responsive, wall_clock());
        status.activity = judgement.activity;
        status.work = judgement.work;
        add_details(&mut status, judgement.foreground, look.look(), &self.state);
        status.problem =
            self.journal().failure().map(|error| format!("cannot write output to disk: {error}"));
        status
    }

    /// Begins a stop, or joins the one under way. Every path comes through here. The judgement and
    /// the record are made in one call, so no hold or input can come between them.
    pub fn stop(
        &mut self,
        order: StopOrder,
        has_queued_input: bool,
        turn: &mut Turn,
    ) -> Poll<Result<(), Error>> {
        order.check()?;
        if self.state.has_stop_under_way() {
            self.stopper.join(order.request.grace, &mut self.state, turn);
            return Poll::Ready(Ok(()));
        }
        // A program that is dead already has its end recorded first, or the stop would be taken for
        // its cause.
        self.end.hurry();
        if self.end.is_settled() {
            return Poll::Pending;
        }
        if self.state.has_ended() {
            self.leftovers.search(&mut self.program, &mut self.state, turn);
        }
        if order.applies_to(self.record())? {
            let look = ready!(self.poll_look());
            let Judgement { activity, work, .. } = self.judge(&look, has_queued_input);
            let coverage = self.program.coverage(&self.state);
            let stop = order.decide(self.record(), (activity, work), coverage, Moment::now())?;
            self.stopper.begin(stop, &mut self.state, turn);
        }
        Poll::Ready(Ok(()))
    }

    /// Signals each process of the foreground job.
    pub fn signal(&mut self, name: &str, by: Sender) -> Result<Vec<Pid>, Error> {
        // A persistent shell itself, and what earlier scripts left running, are spared.
        let tree = match self.shell {
            Some(_) => shell::script_tree(&mut self.program, &self.state),
            None => self.program.tree(&self.state),
        };
        let (signal, pids) = self.program.signal_foreground(name, &tree.members, &self.state)?;
        // A job that stops now does so at the sender's wish, not for the suspend key.
        self.state.edit().live.suspension = None;
        let listed = pids.iter().copied().take(MAX_LISTED).collect();
        self.state.log(Happening::Signalled {
            signal: name.to_owned(),
            pids: listed,
            by: by.clone(),
        });
        self.end.note_signal(signal, by);
        self.rules.touch();
        Ok(pids)
    }

    /// Makes a change and saves it, or makes none. `None` means that another process has the lock
    /// on a name, and the change is to be tried again. The server sees to viewers and sizes itself.
    pub fn change(
        &mut self,
        change: &Change,
        by: Sender,
        now: Moment,
    ) -> Result<Option<()>, Error> {
        let happening = match change {
            Change::Hold(hold) => {
                self.rules.touch();
                self.state.transact(|state| holds::add(hold, by, state, now))?
            }
            Change::Release { id } => self.state.transact(|state| holds::release(id, by, state))?,
            Change::Report { status, text } => {
                return self.report(*status, text.clone(), by, now).map(Some);
            }
            Change::Adopt { owner } => {
                // What an ended program left running still has an owner.
                if self.is_over() || self.state.is_being_stopped() || self.record().service {
                    self.state.require_running()?;
                }
                self.rules.adopt(owner.as_ref(), by, &mut self.state)?
            }
            _ => {
                let edit = |state: &mut State| {
                    // On a copy, so that a try that finds the name locked counts as no change.
                    let mut record = state.record().clone();
                    let made = state.folder().change_name_or_labels(&mut record, change, by)?;
                    if made.is_some() {
                        state.edit().record = record;
                    }
                    Ok(made)
                };
                let Some(happening) = self.state.transact(edit)? else { return Ok(None) };
                happening
            }
        };
        self.state.log(happening);
        Ok(Some(()))
    }

    fn report(
        &mut self,
        declared: Declared,
        text: Option<String>,
        by: Sender,
        now: Moment,
    ) -> Result<(), Error> {
        self.state.require_running()?;
        if declared == Declared::Unknown {
            return Err(Error::unsupported("this status"));
        }
        check_text("report", text.as_deref().unwrap_or_default())?;
        // To say once more that it is idle is no sign of work.
        if self
            .state
            .live()
            .declarations
            .report
            .as_ref()
            .is_none_or(|(earlier, _)| *earlier != declared)
        {
            self.rules.touch();
        }
        self.state.transact(|state| {
            reports::note_report((declared, text), by.pid, &mut self.program, state, now);
            Ok(())
        })
    }

    /// Starts a script, unless its id is known, and gives it as it stands.
    pub fn exec(
        &mut self,
        request: &ExecRequest,
        _: OutputTaken,
        turn: &mut Turn,
    ) -> Poll<Result<Script, Error>> {
        let known = self.record().script(&request.id).cloned();
        let is_new = known.is_err() && request.script.is_some();
        if is_new && (self.shell.is_some() || self.state.has_ended()) {
            self.state.require_running()?;
        }
        let Some(shell) = &mut self.shell else { return Poll::Ready(known) };
        if let Some(wanted) = &request.shell {
            shell::check_options(wanted, is_new, &self.state)?;
        }
        if request.cancel && known.as_ref().is_ok_and(|script| script.to.is_none()) {
            shell.cancel(&mut self.state, turn);
        }
        let Some(text) = request.script.as_ref().filter(|_| is_new) else {
            return Poll::Ready(known);
        };
        if self.end.is_under_way() && self.state.record().running_script().is_none() {
            // The shell is dead, and the turn that replaces it is to come.
            return Poll::Pending;
        }
        self.rules.touch();
        Poll::Ready(shell.start(request, text, &mut self.program, &mut self.state, turn))
    }

    /// Begins to abandon the running script, if there is one, and gives its id.
    pub fn cancel_script(&mut self, turn: &Turn) -> Result<Option<ScriptId>, Error> {
        self.record().require_script_shell()?;
        if let Some(shell) = &mut self.shell {
            shell.cancel(&mut self.state, turn);
        }
        Ok(self.record().running_script().map(|script| script.id.clone()))
    }

    /// Gives the session this size, as near as it can have it. What the program has written so far
    /// was meant for the old size, and so must have been taken.
    pub fn resize(&mut self, size: Size, _: OutputTaken) {
        let Some(size) = size.usable().filter(|&size| size != self.record().size()) else { return };
        self.screen.resize(size, self.output.journal(), &mut self.state);
        self.state.save();
        self.io().set_size(size, self.state.live().theme.cell);
    }

    /// Makes a repaint for a viewer, and counts it.
    pub fn repaint(&mut self, viewer: &ViewOptions, with_history: bool) -> Repaint {
        self.state.edit().record.repaints += 1;
        let journal = self.output.journal();
        self.screen.catch_up(journal, &mut self.state).repaint(viewer, with_history, journal)
    }

    /// Learns what a viewer's terminal said of itself.
    pub fn learn_theme(&mut self, new: Theme) {
        let theme = &mut self.state.edit().live.theme;
        theme.foreground = new.foreground.or(theme.foreground);
        theme.background = new.background.or(theme.background);
        theme.cell = new.cell.or(theme.cell);
    }

    /// Points the session's `SSH_AUTH_SOCK` at this agent.
    pub fn follow_agent(&mut self, agent: &OsStr) {
        agent_link::follow(agent, &mut self.state);
    }

    /// The same, if it leads nowhere.
    pub fn offer_agent(&mut self, agent: &OsStr) {
        agent_link::offer(agent, &mut self.state);
    }

    /// Someone is here who can answer.
    pub fn note_attendance(&mut self) {
        self.rules.touch();
        attention::clear(&mut self.state);
    }

    /// A viewer has come, gone or changed its size.
    pub fn note_viewers_changed(&mut self) {
        self.state.note_change();
    }

    /// A sender's input begins here in the output.
    pub fn note_input(&mut self) {
        self.state.note_input();
    }

    /// Called before typed bytes are written. It saves, so that no server sees their effect and not
    /// what they have made lapse.
    pub fn note_typing(&mut self, bytes: &[u8], turn: &mut Turn) {
        self.note_attendance();
        self.active_at = turn.now;
        self.typed_at = self.state.output_end();
        self.state.note_change();
        self.commands.note_typing(bytes, &self.state);
        self.suspend_key.note_typing(bytes, &mut self.program, &mut self.state, turn);
        self.reports.note_typing(bytes, &mut self.program, &mut self.state);
        self.state.save();
    }

    pub fn poll_write_input(
        &mut self,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.program.io.poll_write(cx, bytes)
    }

    /// Writes the answers to the program's queries.
    pub fn poll_write_replies(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let replies = self.screen.unwritten_replies();
        while !replies.is_empty() {
            let written = ready!(self.program.io.poll_write(cx, replies))?;
            replies.advance(written);
        }
        Poll::Ready(Ok(()))
    }

    /// Drops the input that the terminal holds.
    pub fn discard_input(&mut self) {
        self.program.io.discard_input();
    }

    /// Closes the pipe to a background shell's stdin.
    pub fn close_input(&mut self) {
        self.program.io.close_pipe();
        self.program.keeper.close_input();
    }
}
