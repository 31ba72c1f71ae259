//! Seccomp filters like those of sandboxes and old container runtimes.

use std::collections::BTreeMap;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Names the calls that every test is to be refused, as in `pidfd,splice,memfd`.
const VARIABLE: &str = "PTYHOST_TEST_REFUSE";

/// Has calls fail with `errno`, in this thread and in all that it starts from now on.
fn refuse(calls: &str, errno: i32) {
    let numbers = calls.split(',').flat_map(|name| match name {
        "pidfd" => vec![libc::SYS_pidfd_open, libc::SYS_pidfd_send_signal],
        "pidfd_send_signal" => vec![libc::SYS_pidfd_send_signal],
        "splice" => vec![libc::SYS_splice],
        "memfd" => vec![libc::SYS_memfd_create],
        "kill" => vec![libc::SYS_kill],
        _ => panic!("{name:?} is not a call that the tests can refuse"),
    });
    let rules: BTreeMap<_, _> = numbers.map(|number| (number, Vec::new())).collect();
    let (refusal, machine) =
        (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into());
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, refusal, machine.unwrap()).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

pub fn refuse_as_asked() {
    std::env::var(VARIABLE).into_iter().for_each(|calls| refuse(&calls, libc::EPERM));
}

/// Does `work` on a thread that is refused these calls.
pub fn refusing<T: Send>(calls: &str, errno: i32, work: impl FnOnce() -> T + Send) -> T {
    let filtered = || {
        refuse(calls, errno);
        work()
    };
    std::thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}
