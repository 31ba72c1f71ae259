//! Every reader of an ended session's files, through the client library. The input is the record,
//! the checkpoint, the event log, journal segments and the commands, with `FILE` between them.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use ptyhost_client::{
    Client, HistoryOptions, ListOptions, LogOptions, Result, ScreenOptions, SessionId, ViewOptions,
    Wait,
};
use tokio::runtime::{Builder, Runtime};

static ROOT: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

/// Only reads: the record may name any pid.
async fn read_all(client: Client, id: SessionId) -> Result<()> {
    let session = client.session(id.clone());
    let listed = client.summaries(ListOptions { preview: 3, ..ListOptions::default() }).await?;
    assert_eq!(listed.len(), 1, "a damaged session is still listed");
    serde_json::to_string(&listed).unwrap();
    for session in [None, Some(id)] {
        let mut events = client.events(HistoryOptions { session, ..HistoryOptions::default() });
        while let Some(entry) = events.next().await? {
            entry.what.to_string();
        }
    }
    session.screen(ScreenOptions { history: 50, ansi: true }).await?;
    session.logs(LogOptions { tail: Some(2), ..LogOptions::default() }).await?.page().await?;
    session.commands().await?;
    session.wait(Wait::default()).await?;
    let mut view = session.view(ViewOptions::default());
    while view.next().await?.is_some() {}
    Ok(())
}

fuzz_target!(|input: &[u8]| {
    let id = SessionId::from_bits(0);
    let folder = ROOT.path().join("sessions").join(id.as_str());
    let log = ROOT.path().join("events");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    fs::create_dir_all(&log).unwrap();
    let mut rest = input;
    for name in [
        "record",
        "checkpoint",
        "events",
        "output.0",
        "output.4096",
        "output.18446744073709551000",
        "commands",
        "lock",
    ] {
        let end = rest.windows(4).position(|window| window == b"FILE").unwrap_or(rest.len());
        if end > 0 || !name.starts_with("output") {
            fs::write(folder.join(name), &rest[..end]).unwrap();
        }
        rest = rest.get(end + 4..).unwrap_or_default();
    }
    fs::copy(folder.join("events"), log.join("0")).unwrap();
    // An error is a fine answer to a damaged file. A panic or a hang is not.
    let _ = RUNTIME.block_on(read_all(Client::at(ROOT.path()).unwrap(), id));
});
