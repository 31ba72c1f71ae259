//! Linux: which TCP sockets listen, and who has them.

use std::fs;
use std::io;
use std::os::fd::AsRawFd;

use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket,
};
use ptyhost_protocol::Pid;

use crate::process::Listener;

/// The length of a netlink message's header.
const HEADER: usize = 16;
/// Where `inet_diag_msg` has the port and the inode.
const PORT_AT: usize = HEADER + 4;
const INODE_AT: usize = HEADER + 68;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;

/// The listening TCP sockets of this network namespace. It asks through `sock_diag`, since
/// `/proc/net/tcp` walks the table of all connections and takes thirty times as long.
pub fn listeners() -> io::Result<Vec<Listener>> {
    let (family, protocol) = (AddressFamily::Netlink, SockProtocol::NetlinkSockDiag);
    let kernel = socket(family, SockType::Datagram, SockFlag::SOCK_CLOEXEC, protocol)?;
    let (mut all, mut buffer) = (Vec::new(), [0; 8192]);
    for family in [libc::AF_INET, libc::AF_INET6] {
        send(kernel.as_raw_fd(), &request(family as u8), MsgFlags::empty())?;
        loop {
            let length = recv(kernel.as_raw_fd(), &mut buffer, MsgFlags::empty())?;
            if take_answers(&buffer[..length], &mut all).is_none() {
                break;
            }
        }
    }
    Ok(all)
}

/// A netlink header and an `inet_diag_req_v2`.
fn request(family: u8) -> [u8; 72] {
    let mut request = [0; 72];
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    request[..4].copy_from_slice(&72u32.to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&flags.to_ne_bytes());
    request[HEADER..HEADER + 2].copy_from_slice(&[family, libc::IPPROTO_TCP as u8]);
    request[HEADER + 4..HEADER + 8].copy_from_slice(&(1u32 << TCP_LISTEN).to_ne_bytes());
    request
}

/// Reads one datagram's messages; `None` if the last of the answer was among them.
fn take_answers(mut messages: &[u8], all: &mut Vec<Listener>) -> Option<()> {
    loop {
        let length = u32::from_ne_bytes(*messages.first_chunk()?) as usize;
        let message = messages.get(..length)?;
        if u16::from_ne_bytes(*message.get(4..)?.first_chunk()?) != SOCK_DIAG_BY_FAMILY {
            return None;
        }
        all.push(Listener {
            port: u16::from_be_bytes(*message.get(PORT_AT..)?.first_chunk()?),
            socket: u32::from_ne_bytes(*message.get(INODE_AT..)?.first_chunk()?),
        });
        messages = messages.get(length.next_multiple_of(4)..).unwrap_or_default();
        if messages.is_empty() {
            return Some(());
        }
    }
}

/// The sockets among a process's first `most` descriptors, as [`Listener::socket`] has them.
pub fn sockets(pid: Pid, most: usize) -> Vec<u32> {
    let inode = |fd: fs::DirEntry| {
        let target = fd.path().read_link().ok()?;
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    };
    let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    open.take(most).filter_map(inode).collect()
}
