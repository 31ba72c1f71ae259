//! One session, and all that can be asked of it.

use std::path::Path;
use std::time::Duration;

use ptyhost_protocol::{
    Change, Claimed, CommandRecord, Declared, Environment, Error, Hold, HoldId, Known, Millis,
    Name, Offset, Peril, Pid, ReadOptions, ScreenOptions, Script, ScriptId, SessionId, Size, Spec,
    Status, StopRequest, Summary, ViewOptions,
};
use ptyhost_system::random_bits;

use crate::Result;
use crate::calls::requests::{self, Screen};
use crate::calls::send::{self, LongLines, Typed};
use crate::calls::wait::{self, Response, Wait, Waited};
use crate::calls::{list, owner, repair, start, stop};
use crate::machine::Address;
use crate::streams::logs::{LogOptions, Logs};
use crate::streams::reader::Reader;
use crate::streams::view::View;

/// A session, running or ended. It is cheap to clone, and dropping it does nothing.
#[derive(Clone, Debug)]
pub struct Session {
    address: Address,
}

impl Session {
    pub(crate) fn new(address: Address) -> Session {
        Session { address }
    }

    /// Its id.
    pub fn id(&self) -> &SessionId {
        &self.address.id
    }

    /// Whether it is on another machine.
    pub fn is_remote(&self) -> bool {
        self.address.machine.is_remote()
    }

    /// Its status. A host that does not answer within a second is reported as unresponsive.
    pub async fn status(&self) -> Result<Status> {
        list::status(&self.address).await
    }

    /// Its status, with up to this many of its screen's last lines.
    pub async fn summary(&self, preview: u16) -> Result<Summary> {
        list::summary(&self.address, preview).await
    }

    /// Its screen as text, also after its end.
    pub async fn screen(&self, options: ScreenOptions) -> Result<Screen> {
        requests::screen(&self.address, options).await
    }

    /// Attaches. The first events are [`ViewEvent::Attached`](crate::ViewEvent::Attached), the
    /// liveness, and a repaint; an ended session gives its last screen and then its end.
    pub fn view(&self, options: ViewOptions) -> View {
        View::new(self.address.clone(), options)
    }

    /// For a viewer that is about to show this session on the terminal at this path. It gives the
    /// session that the terminal belongs to, if any, for [`ViewOptions::inside`]. It refuses if this
    /// session's output would be fed back to it, directly or through other sessions.
    pub async fn check_terminal(&self, terminal: &Path) -> Result<Option<SessionId>> {
        owner::check_terminal(&self.address, terminal).await
    }

    /// Reads exact output. An offset past its end is an error. The session cannot be removed
    /// before a lossless reader has finished or is dropped.
    pub fn read(&self, options: ReadOptions) -> Reader {
        Reader::new(self.address.clone(), options, Claimed::Output)
    }

    /// Streams output: colours removed and a progress bar's overwrites resolved, unless raw.
    pub async fn logs(&self, options: LogOptions) -> Result<Logs> {
        Logs::open(&self.address, options).await
    }

    /// Types, and returns once all of it has been written to the program. It gives the offset of
    /// the output before the input, from which to read or wait for the response.
    pub async fn send(&self, typed: Typed) -> Result<Offset> {
        send::send(&self.address, typed, LongLines::Refuse).await
    }

    /// Like [`Session::send`], for a program that reads a stream and does not take each read for a
    /// line. A line that cooked mode would cut is handed over in parts instead of being refused.
    pub async fn send_stream(&self, typed: Typed) -> Result<Offset> {
        send::send(&self.address, typed, LongLines::Split).await
    }

    /// Waits. It carries on across a repair, a stuck server and a dropped link. A timeout and the
    /// program's end are results, not errors, unless the host never said where its output stands.
    pub async fn wait(&self, wait: Wait) -> Result<Waited> {
        wait::wait(&[&self.address], &wait).await
    }

    /// Waits in each of these sessions. The first wait to end wins, and says which session it is.
    pub async fn wait_any(sessions: &[Session], wait: Wait) -> Result<Waited> {
        let addresses: Vec<_> = sessions.iter().map(|session| &session.address).collect();
        wait::wait(&addresses, &wait).await
    }

    /// Types, and then waits from where the input began. With no condition, that is until a command
    /// has finished, the program wants more input or has ended, or its event loop has settled.
    pub async fn send_and_wait(&self, typed: Typed, wait: Wait) -> Result<Response> {
        wait::send_and_wait(&self.address, typed, wait).await
    }

    /// The commands of its shell, or its scripts, that are remembered. The last may be running.
    pub async fn commands(&self) -> Result<Vec<CommandRecord>> {
        requests::commands(&self.address).await
    }

    /// The command with this number or, with `None`, the newest.
    pub async fn command(&self, number: Option<u64>) -> Result<CommandRecord> {
        let is_wanted =
            |command: &CommandRecord| number.is_none_or(|number| command.number == number);
        self.commands().await?.into_iter().rfind(is_wanted).ok_or_else(|| Error::NoSuchCommand {
            session: self.id().clone(),
            command: number.map_or("last".to_owned(), |number| number.to_string()),
        })
    }

    /// A persistent shell's directory and exported variables, for [`Spec::like`]. While a script
    /// runs, they are those from before it.
    pub async fn environment(&self) -> Result<Environment> {
        requests::environment(&self.address).await
    }

    /// Stops all of its processes, and returns when they are gone. If any outlives the stop, it
    /// fails with [`Error::Survived`](crate::Error::Survived); a service that the request spares
    /// does not count. It is harmless to repeat. A server that does not answer is repaired first.
    pub async fn kill(&self, request: StopRequest) -> Result<Status> {
        stop::kill(&self.address, request).await
    }

    /// Deletes its record and output. It is refused while any of its processes run.
    pub async fn remove(&self) -> Result<()> {
        stop::remove(&self.address).await
    }

    /// Replaces its server, under the running program, with one from the client's binary or, if
    /// that is the older of the two, of the build that the server has.
    pub async fn repair(&self) -> Result<()> {
        repair::repair(&self.address).await
    }

    /// What in its machine's set-up will end it though nobody asks, such as systemd at a logout.
    pub async fn peril(&self) -> Result<Option<Peril>> {
        requests::peril(&self.address).await
    }

    /// What starts it again, now that it has ended: its name, command, directory and labels.
    pub async fn respec(&self) -> Result<Spec> {
        start::respec(&self.address).await
    }

    /// Signals its foreground job, and gives the pids. The signal is a name, in any letter case
    /// and with or without `SIG`, or this machine's number for it.
    pub async fn signal(&self, signal: &str) -> Result<Vec<Pid>> {
        requests::signal(&self.address, signal).await
    }

    /// Abandons the running script of a persistent shell, and keeps the shell. It gives the
    /// script once it has ended, or `None` if none was running.
    pub async fn cancel_script(&self) -> Result<Option<Script>> {
        requests::cancel_script(&self.address).await
    }

    /// The same for the script with this id, and for no other. It waits for a host that is frozen.
    pub async fn cancel_script_by_id(&self, id: ScriptId) -> Result<Script> {
        requests::cancel_script_by_id(&self.address, id).await
    }

    async fn change(&self, change: Change) -> Result<()> {
        requests::change(&self.address, change).await
    }

    /// Gives it another name, which no running session may have.
    pub async fn rename(&self, name: Name) -> Result<()> {
        self.change(Change::Rename { name }).await
    }

    /// Sets labels or, with `None`, removes them.
    pub async fn label(&self, changes: Vec<(String, Option<String>)>) -> Result<()> {
        self.change(Change::Label { labels: changes }).await
    }

    /// Gives it this size, until a writable viewer claims another.
    pub async fn resize(&self, size: Size) -> Result<()> {
        self.change(Change::Resize { size }).await
    }

    /// Detaches every viewer.
    pub async fn detach(&self) -> Result<()> {
        self.change(Change::Detach).await
    }

    /// Declares work in flight, so that the session is not idle. It lasts until it is released,
    /// or for a time, or while a process lives.
    pub async fn hold(
        &self,
        reason: &str,
        lasts: Option<Duration>,
        process: Option<Known>,
    ) -> Result<HoldId> {
        let id = HoldId::from_bits(random_bits());
        let hold = Hold {
            id: id.clone(),
            reason: reason.to_owned(),
            lasts: lasts.map(Millis::from),
            process: process.map(|known| known.identity),
        };
        self.change(Change::Hold(hold)).await?;
        Ok(id)
    }

    /// Ends a hold.
    pub async fn release(&self, hold: HoldId) -> Result<()> {
        self.change(Change::Release { id: hold }).await
    }

    /// Declares its program's status. Idle and blocked lapse at the next input, and all three
    /// when the program exits or execs.
    pub async fn report(&self, status: Declared, text: Option<String>) -> Result<()> {
        self.change(Change::Report { status, text }).await
    }

    /// Gives it another owner, or none.
    pub async fn adopt(&self, owner: Option<Known>) -> Result<()> {
        self.change(Change::Adopt { owner }).await
    }
}
