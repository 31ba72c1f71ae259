//! Which machine a session belongs to.
//!
//! A machine is known by its id. One that has none, as most containers, goes by its host name,
//! which is new each time that the container is made. Its earlier sessions are then in the folders
//! of its earlier names.

use std::fs;
use std::sync::LazyLock;

use ptyhost_protocol::Record;
use ptyhost_system::os;

use super::{Folder, Presence, StateDir};

/// Where each machine has its folder, under the user's home.
pub(super) const MACHINES: &str = ".local/state/ptyhost";
/// How [`os::boot`] ends outside any container: Linux gives its first pid namespace this number.
const OUTERMOST: &str = "/4026531836";

static ID: LazyLock<Option<String>> = LazyLock::new(os::machine_id);
static HOST_NAME: LazyLock<String> =
    LazyLock::new(|| nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned());

/// What tells this machine's records from those of another that shares the directory.
pub fn machine() -> &'static str {
    ID.as_deref().unwrap_or(&HOST_NAME)
}

/// Whether [`machine`] is only a host name.
pub fn is_named_by_host() -> bool {
    ID.is_none()
}

fn boot_of(record: &Record) -> &str {
    record.program.as_ref().or(record.keeper.as_ref()).map_or("", |process| &process.boot)
}

/// Whether a record's machine had an id. The first release did not record that, and a container's
/// host name looks just like one.
fn had_id(record: &Record) -> bool {
    let looks_like_id =
        record.machine.len() == 12 && record.machine.bytes().all(|byte| byte.is_ascii_hexdigit());
    !record.named_by_host && looks_like_id && boot_of(record).ends_with(OUTERMOST)
}

impl Folder {
    /// Whether the session's lock can be believed here. Another machine's may not show.
    pub fn shows_lock_of(&self, record: &Record) -> bool {
        let kernel = |boot| str::split(boot, '/').next();
        let shares_locks = || {
            kernel(boot_of(record)) == kernel(os::boot()) || os::has_only_local_locks(self.path())
        };
        record.machine == machine()
            || record.machine == *HOST_NAME
            || (is_named_by_host() && shares_locks())
    }

    /// Whether a session under another name of this machine is its own. A container that runs
    /// beside this one keeps its running sessions to itself.
    pub(super) fn is_inherited(&self) -> bool {
        self.read_record().is_ok_and(|record| {
            let is_within_reach =
                || boot_of(&record) == os::boot() || self.presence() == Ok(Presence::Free);
            !had_id(&record) && self.shows_lock_of(&record) && is_within_reach()
        })
    }
}

impl StateDir {
    /// The folder of all machines, if this is the usual directory of this one.
    pub fn machines(&self) -> Option<&std::path::Path> {
        self.root.parent().filter(|all| all.ends_with(MACHINES) && self.root.ends_with(machine()))
    }

    /// The directories that this machine may have had under other names.
    pub(super) fn former(&self) -> Vec<StateDir> {
        let Some(all) = self.machines() else { return Vec::new() };
        let roots = match *ID {
            Some(_) => vec![all.join(&*HOST_NAME)],
            None => {
                fs::read_dir(all).into_iter().flatten().flatten().map(|one| one.path()).collect()
            }
        };
        let others = roots.into_iter().filter(|root| *root != self.root && root.is_dir());
        others.filter_map(|root| StateDir::at(root).ok()).collect()
    }
}
