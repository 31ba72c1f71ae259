//! System calls that the standard library lacks: a file for each system, and one for what they
//! share.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod linux_proc;
#[cfg(target_os = "linux")]
mod linux_sockets;
#[cfg(target_os = "macos")]
mod macos;
mod unix;
mod unix_spawn;

#[cfg(target_os = "linux")]
pub use {linux::*, linux_proc::*, linux_sockets::*};

#[cfg(target_os = "macos")]
pub use macos::*;
pub use {unix::*, unix_spawn::*};
