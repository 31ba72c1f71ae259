//! The Rust client as a program uses it: streams, the split view, builders and errors.

use std::fmt::Debug;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FusedStream;
use ptyhost_client::{
    Activity, Cause, Client, Conditions, Error, ErrorCode, Exec, FleetEvent, HistoryOptions,
    ListOptions, LogOptions, Offset, ReadEvent, ReadOptions, Result, Route, ScreenOptions, Session,
    Size, Spec, StopRequest, Typed, View, ViewEvent, ViewEvents, ViewOptions, Wait, WaitReason,
    WorkKind, can_resend,
};

use crate::support::*;

/// The world's sessions, through `ptyhost bridge`.
fn bridged(world: &World) -> Client {
    let root = world.path("");
    let root = root.display();
    let state = world.state.display();
    let bin = world.binary.parent().unwrap().display();
    let command = format!("env T='{root}' PTYHOST_DIR='{state}' PATH='{bin}':/usr/bin:/bin");
    Client::remote(Route::Command(command))
}

fn session(world: &World, id: &str) -> Session {
    world.client().session(id.parse().unwrap())
}

/// Takes all of a stream, and checks that it then stays ended.
async fn drain<T: Debug>(
    mut stream: impl FusedStream<Item = Result<T>> + Send + Unpin + Debug,
) -> Vec<Result<T>> {
    let mut items = Vec::new();
    while let Some(item) = stream.next().await {
        items.push(item);
    }
    for _ in 0..3 {
        assert!(stream.is_terminated(), "{stream:?}");
        assert!(stream.next().await.is_none(), "{stream:?}");
    }
    items
}

#[track_caller]
fn all_ok<T: Debug>(items: Vec<Result<T>>) -> Vec<T> {
    assert!(!items.is_empty());
    items.into_iter().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_ends_with_one_error<T: Debug>(mut items: Vec<Result<T>>, code: ErrorCode) {
    assert_eq!(items.pop().unwrap().unwrap_err().code(), code);
    assert!(items.iter().all(Result::is_ok), "{items:?}");
}

/// What a terminal would have been sent since its last reset.
#[derive(Default)]
struct Shown {
    bytes: Vec<u8>,
    acks: Vec<u64>,
    gaps: usize,
}

impl Shown {
    fn take(&mut self, event: ViewEvent) {
        match event {
            ViewEvent::Repaint(repaint) if repaint.first => self.bytes = repaint.data.to_vec(),
            ViewEvent::Repaint(repaint) => self.bytes.extend_from_slice(&repaint.data),
            ViewEvent::Output(output) => self.bytes.extend_from_slice(&output.data),
            ViewEvent::Ack(number) => self.acks.push(number),
            ViewEvent::Gap(_) => self.gaps += 1,
            ViewEvent::DeliveryUnknown(_) | ViewEvent::Discarded(_) | ViewEvent::Refused(_) => {
                panic!("input was lost: {event:?}")
            }
            _ => {}
        }
    }

    fn has(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.bytes).contains(text)
    }

    async fn read_until(&mut self, events: &mut ViewEvents, text: &str) {
        while !self.has(text) {
            self.take(events.next().await.unwrap().expect("the view goes on"));
        }
    }
}

/// Sixty-four KiB of numbered lines.
fn block(number: u64) -> String {
    (0..4096).map(|line| format!("{number:06} {line:07}\r\n")).collect()
}

async fn painted(session: &Session) -> View {
    let mut view = session.view(ViewOptions::default());
    while !matches!(view.next().await.unwrap().unwrap(), ViewEvent::Repaint(repaint) if repaint.last)
    {
    }
    view
}

async fn await_viewers(session: &Session, count: usize) {
    while session.status().await.unwrap().clients.len() != count {}
}

#[test]
fn every_stream_gives_none_for_ever_after_its_last_item() {
    let world = World::new();
    let id = world.start("s", "echo hello");
    world.await_gone("s");
    for client in [world.client(), bridged(&world)] {
        block_on(async {
            let session = client.find(&format!(" {id}\r")).await.unwrap();
            let whole = all_ok(drain(session.view(ViewOptions::default())).await);
            assert!(matches!(whole.last(), Some(ViewEvent::Exit(_))));
            let (input, events) = session.view(ViewOptions::default()).split();
            assert_eq!(all_ok(drain(events).await).last(), whole.last());
            assert_eq!(input.send("x").await.unwrap_err().code(), ErrorCode::Ended);

            let read = all_ok(drain(session.read(ReadOptions::default().follow())).await);
            assert!(matches!(read.last(), Some(ReadEvent::End(Some(_)))));
            all_ok(drain(session.logs(LogOptions::default()).await.unwrap()).await);
            let history = HistoryOptions::default().session(session.id().clone()).follow();
            all_ok(drain(client.events(history)).await);
            let shell = Spec::default().env("T", world.path(""));
            let execution = client.exec("shell", Exec::script("echo hi").shell(shell)).await;
            all_ok(drain(execution.unwrap()).await);
        });
    }
}

#[test]
fn every_stream_gives_none_for_ever_after_an_error() {
    let world = World::new();
    block_on(async {
        let missing = session(&world, "0123456789ab");
        let code = ErrorCode::NoSuchSession;
        assert_ends_with_one_error(drain(missing.view(ViewOptions::default())).await, code);
        let (_input, events) = missing.view(ViewOptions::default()).split();
        assert_ends_with_one_error(drain(events).await, code);
        let mut reader = missing.read(ReadOptions::default());
        assert_eq!(reader.next().await.unwrap_err().code(), code);
        assert_eq!(reader.next().await, Ok(None));

        let unreachable = Client::remote(Route::Command("false".to_owned()));
        let events = unreachable.events(HistoryOptions::default().follow());
        assert_ends_with_one_error(drain(events).await, ErrorCode::Link);
        let fleet = unreachable.watch(ListOptions::default());
        assert_ends_with_one_error(drain(fleet).await, ErrorCode::Link);
    });
}

#[test]
fn logs_and_a_script_end_with_one_error_when_their_session_vanishes() {
    let world = World::new();
    block_on(async {
        let shell = Spec::default().env("T", world.path(""));
        let exec = Exec::script("sleep 9999").shell(shell);
        let execution = world.client().exec("shell", exec).await.unwrap();
        let session = execution.session().clone();
        let logs = session.logs(LogOptions::default().follow()).await.unwrap();
        let [keeper, server] =
            ["keeper_pid", "server_pid"].map(|field| world.process("shell", field));
        signal(&keeper, SIGKILL);
        signal(&server, SIGKILL);
        session.kill(StopRequest::default()).await.unwrap();
        session.remove().await.unwrap();
        assert_ends_with_one_error(drain(logs).await, ErrorCode::NoSuchSession);
        assert_ends_with_one_error(drain(execution).await, ErrorCode::NoSuchSession);
    });
}

#[test]
fn a_split_view_delivers_input_while_its_events_are_not_polled() {
    let world = World::new();
    for (name, client) in [("near", world.client()), ("far", bridged(&world))] {
        world.start(name, &format!("stty raw -echo; echo ready; exec tee {name}"));
        world.await_output(name, "ready");
        let all: String = (1..=96).map(block).collect();
        block_on(async {
            let session = client.find(name).await.unwrap();
            let (input, mut events) = session.view(ViewOptions::default()).split();
            for number in 1..=96 {
                assert_eq!(input.send(block(number)).await, Ok(number));
            }
            let size = Size { cols: 70, rows: 20 };
            input.resize(size).await.unwrap();
            input.send("the end\r\n").await.unwrap();
            input.flush().await.unwrap();
            session.wait(Wait::matching("the end").unwrap()).await.unwrap();
            assert_eq!(session.screen(ScreenOptions::default()).await.unwrap().size, size);

            let mut shown = Shown::default();
            shown.read_until(&mut events, "the end").await;
            assert!(shown.has("000096 0004095"));
            assert!(shown.gaps > 0, "all of the output was buffered");
            while shown.acks.len() < 97 {
                shown.take(events.next().await.unwrap().unwrap());
            }
            assert_eq!(shown.acks, Vec::from_iter(1..=97));
        });
        eventually("all has arrived", || world.read(name) == all.clone() + "the end\r\n");
    }
}

#[test]
fn a_split_view_that_lagged_gets_the_last_screen_before_the_exit() {
    let world = World::new();
    let id = world.start("s", "stty raw -echo; echo ready; head -c 2097152; echo finished");
    world.await_output("s", "ready");
    block_on(async {
        let (input, events) = painted(&session(&world, &id)).await.split();
        // More is sent than the program reads, so the view is still being read when it exits.
        for number in 1.. {
            let Ok(_) = input.send(block(number)).await else { break };
        }
        let mut events = all_ok(drain(events).await);
        assert!(matches!(events.pop(), Some(ViewEvent::Exit(_))));
        events.retain(|event| matches!(event, ViewEvent::Repaint(_) | ViewEvent::Output(_)));
        let mut shown = Shown::default();
        for event in events {
            shown.take(event);
        }
        assert!(shown.has("finished"));
    });
}

#[test]
fn a_split_view_that_is_not_being_read_notices_a_new_server_before_it_types() {
    let world = World::new();
    let id = world.start("s", "read; seq 500000; read word; echo $word >got");
    block_on(async {
        let session = session(&world, &id);
        let (input, _events) = painted(&session).await.split();
        input.send("\r").await.unwrap();
        session.wait(Wait::matching("^500000$").unwrap().from(Offset(0))).await.unwrap();
        let quiet = Conditions::default().quiet(Duration::from_millis(500));
        session.wait(Wait::default().conditions(quiet)).await.unwrap();
        session.repair().await.unwrap();
        input.send("afterwards\r").await.unwrap();
        session.wait(Wait::default()).await.unwrap();
    });
    assert_eq!(world.await_file("got"), "afterwards");
}

#[test]
fn an_interrupt_passes_input_that_waits_for_room() {
    let world = World::new();
    let id = world.start("s", "stty -icanon -echo; echo ready; exec sleep 9999");
    world.await_program("s", "sleep");
    block_on(async {
        let (input, events) = painted(&session(&world, &id)).await.split();
        input.send(vec![b'a'; 2 << 20]).await.unwrap();
        assert!(futures_util::FutureExt::now_or_never(input.send("waits")).is_none());
        assert_eq!(input.clone().send("\x03").await, Ok(2));
        let events = all_ok(drain(events).await);
        assert!(events.contains(&ViewEvent::Discarded(1)));
        assert!(matches!(events.last(), Some(ViewEvent::Exit(exit)) if exit.signal == Some(2)));
    });
}

#[test]
fn a_split_view_detaches_when_both_halves_are_dropped() {
    let world = World::new();
    let id = world.start("s", "exec cat");
    block_on(async {
        let session = session(&world, &id);
        let (input, events) = painted(&session).await.split();
        drop(events);
        input.send("typed alone\r").await.unwrap();
        session.wait(Wait::matching("typed alone").unwrap().from(Offset(0))).await.unwrap();
        await_viewers(&session, 1).await;
        drop(input);
        await_viewers(&session, 0).await;

        let (input, mut events) = painted(&session).await.split();
        drop(input);
        session.send(Typed::line("seen alone")).await.unwrap();
        Shown::default().read_until(&mut events, "seen alone").await;
        drop(events);
        await_viewers(&session, 0).await;
    });
}

#[test]
fn builders_set_what_they_name() {
    let world = World::new();
    block_on(async {
        let client = world.client();
        let spec =
            Spec::terminal(["sh", "-c", r#"read word; echo "$word $WHERE"; pwd; read word"#])
                .name("built".parse().unwrap())
                .size(Size { cols: 50, rows: 10 })
                .cwd("/usr")
                .env("T", world.path(""))
                .env("WHERE", "there")
                .label("app", "demo")
                .kill_after(Duration::from_secs(600));
        let session = client.start(spec.clone()).await.unwrap();
        let again = client.start_with_status(spec.if_absent()).await.unwrap();
        assert!(!again.created);
        assert_eq!((again.status.handle(), again.status.cols), ("built", 50));

        let offset = session.send(Typed::text("hi").enter().timeout(DEADLINE)).await.unwrap();
        let waited = session.wait(Wait::matching("^/usr$").unwrap().from(offset)).await.unwrap();
        assert_eq!(waited.reason, WaitReason::Match);
        let quiet = Conditions::default().quiet(Duration::from_millis(10));
        let waited = session.wait(Wait::default().conditions(quiet)).await.unwrap();
        assert_eq!(waited.reason, WaitReason::Quiet);
        let logs = session.logs(LogOptions::default().tail(2)).await.unwrap();
        assert_eq!(logs.page().await.unwrap().text, "hi there\n/usr\n");

        let mut others = client.watch(ListOptions::default().label("app", "other"));
        assert_eq!(others.next().await, Ok(Some(FleetEvent::Synced)));
        let own = client.killable(ListOptions::default().label("app", "demo")).await.unwrap();
        assert_eq!(own.len(), 1);

        let request = StopRequest::default().grace(Duration::from_secs(1)).reason("done");
        let exit = session.kill(request).await.unwrap().exit.unwrap();
        assert_eq!((exit.cause, exit.reason.as_deref()), (Cause::Killed, Some("done")));
    });
}

#[test]
fn an_error_keeps_its_facts_here_and_over_a_bridge() {
    let world = World::new();
    for (name, client) in [("near", world.client()), ("far", bridged(&world))] {
        world.start(name, "stty raw -echo; exec sleep 9999");
        world.await_program(name, "sleep");
        block_on(async {
            let session = client.find(name).await.unwrap();
            session.hold("a build", None, None).await.unwrap();
            let error = session.kill(StopRequest::default().if_idle()).await.unwrap_err();
            let Error::NotIdle { session: id, activity, work } = error else { panic!("{error:?}") };
            assert_eq!((&id, activity), (session.id(), Activity::Working));
            let hold = work.iter().find(|work| work.kind == WorkKind::Hold).unwrap();
            assert_eq!(hold.reason.as_deref(), Some("a build"));

            let typed = Typed::text(vec![b'a'; 1 << 20]).timeout(Duration::from_secs(3));
            let error = session.send(typed).await.unwrap_err();
            assert!(!can_resend(&error));
            let Error::PartlySent { written, source } = error else { panic!("{error:?}") };
            assert!((1..1 << 20).contains(&written), "{written}");
            assert_eq!(source.code(), ErrorCode::TimedOut);
        });
    }
}

#[test]
fn the_source_of_a_local_failure_is_the_io_error() {
    let world = World::new();
    let client = world.client().with_binary(world.path("missing"));
    let error = block_on(client.start(Spec::terminal(["true"]))).unwrap_err();
    let Error::Failed { source, .. } = &error else { panic!("{error:?}") };
    let kind = source.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
    assert_eq!(kind, Some(std::io::ErrorKind::NotFound));
}
