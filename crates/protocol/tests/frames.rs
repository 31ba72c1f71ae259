//! The bytes of every message are frozen. `fixtures/v1` holds one frame of each kind as the first
//! release wrote it, and no later build may read or write those differently.

use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use ptyhost_protocol::*;

const REQUESTS: &[u8] = include_bytes!("fixtures/v1/requests");
const EVENTS: &[u8] = include_bytes!("fixtures/v1/events");
/// The kinds that have been added since.
const LATER_REQUESTS: &[u8] = b"\x08\0\0\0\x14\x01\x07\x01\x01\x01\0\x01a\
    \x02\0\0\0\x15\x01\x03\
    \x11\0\0\0\x6e\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\
    \x0d\0\0\0\x6f\x0c0123456789ab";
const LATER_EVENTS: &[u8] = b"\x01\0\0\0\x14\x01\x06\0\0\0\x6c\x01\x01d\x01c\x01";

const SIZE: Size = Size { cols: 300, rows: 24 };
const AT: Offset = Offset(70_000);

fn id() -> SessionId {
    "0123456789ab".parse().unwrap()
}

fn text(text: &str) -> Option<String> {
    Some(text.to_owned())
}

fn labels() -> Labels {
    [("team".to_owned(), "web".to_owned())].into()
}

fn known() -> Known {
    Known {
        identity: Identity { boot: "boot".to_owned(), pid: Pid(7), start: 8 },
        command: "agent".to_owned(),
    }
}

fn exit() -> Exit {
    Exit {
        code: None,
        signal: Some(15),
        by: Some(Sender { pid: Pid(9), uid: 1000, command: "ptyhost".to_owned() }),
        reason: text("why"),
        rule: Some(Rule { name: "park-after".to_owned(), after_ms: Millis(300_000) }),
        discarded: vec![Work::of(WorkKind::BackgroundJob, Process::from(&known()))],
        survivors: vec![Process::from(&known())],
        ..Exit::new(Cause::Parked, Coverage::Partial)
    }
}

fn status() -> Status {
    let at = Timestamp::from_millis(1_800_000_000_000);
    let record = Record {
        name: Some("web".parse().unwrap()),
        labels: labels(),
        command: vec!["sh".to_owned()],
        owner: Some(known()),
        program: Some(known().identity),
        attention: Some(Attention { kind: AttentionKind::Blocked, text: text("go on?"), at }),
        end: Some(End { at, offset: AT, exit: exit() }),
        leftovers: vec![known()],
        ..Record::blank(id(), "machine".to_owned(), at)
    };
    let clients =
        vec![Viewer { pid: Pid(5), cols: 80, rows: 24, read_only: true, inside: Some(id()) }];
    let work = vec![Work::hold(&"h1".parse().unwrap(), "deploy")];
    let attention = record.attention.clone();
    Status {
        clients,
        work,
        attention,
        activity: Activity::Working,
        ..record.status(Liveness::Responsive, at)
    }
}

fn requests() -> Vec<Request> {
    let rules = Rules {
        kill_after_ms: Some(Millis(5)),
        helpers: vec!["lsp*".to_owned()],
        lifetime: Lifetime::Environment,
        ..Rules::default()
    };
    let env = vec![("A".into(), Some("1".into())), ("B".into(), None)];
    let spec = Spec {
        size: Some(SIZE),
        env,
        labels: labels(),
        owner: Some(known()),
        rules,
        ..Spec::background(["make"])
    };
    let hold = Hold {
        id: "h1".parse().unwrap(),
        reason: "deploy".to_owned(),
        lasts: Some(Millis(9)),
        process: Some(known().identity),
    };
    let list = ListOptions { only: Some(id()), labels: labels(), preview: 3 };
    let stop = StopRequest { if_idle: true, reason: text("why"), ..StopRequest::default() };
    vec![
        Request::Status(()),
        Request::View(ViewOptions {
            size: Some(SIZE),
            agent: Some("/agent".into()),
            inside: Some(id()),
            ..ViewOptions::default()
        }),
        Request::Read(ReadOptions {
            from: ReadFrom::Last(9),
            until: ReadUntil::Exit,
            lossless: true,
        }),
        Request::Watch(2),
        Request::Input(Input { seq: 1, separate: true, lazy_ack: false, data: "ls\r".into() }),
        Request::Resize(SIZE),
        Request::Theme(Theme {
            foreground: Some(Rgb(1, 2, 3)),
            background: None,
            cell: Some((8, 16)),
        }),
        Request::Repaint(()),
        Request::Shown(AT),
        Request::Screen(ScreenOptions { history: 1000, ansi: true }),
        Request::BeginInput(()),
        Request::EndInput(true),
        Request::Await(Conditions {
            idle: true,
            input: false,
            quiet: Some(Millis(500)),
            port: Some(8080),
        }),
        Request::Stop(stop.clone()),
        Request::Signal(SignalRequest { name: "SIGINT".to_owned() }),
        Request::Change(Change::Retitle(Retitle::Name("web".parse().unwrap()))),
        Request::Change(Change::Retitle(Retitle::Labels(vec![("old".to_owned(), None)]))),
        Request::Change(Change::Resize(SIZE)),
        Request::Change(Change::Detach),
        Request::Change(Change::Release(hold.id.clone())),
        Request::Change(Change::Hold(hold)),
        Request::Change(Change::Report(Declared::Blocked, text("go on?"))),
        Request::Change(Change::Adopt(Some(known()))),
        Request::Exec(ExecRequest {
            id: "key".parse().unwrap(),
            keyed: true,
            script: text("true"),
        }),
        Request::CancelScript(()),
        Request::Summary(2),
        Request::Find("web".to_owned()),
        Request::Open(id()),
        Request::Close(()),
        Request::List(list.clone()),
        Request::Start(Box::new(spec)),
        Request::Remove(id()),
        Request::Repair(id()),
        Request::History(HistoryOptions {
            session: Some(id()),
            after: Some(LogCursor(4)),
            follow: true,
        }),
        Request::Fleet(list),
        Request::Kill((id(), stop)),
    ]
}

fn events() -> Vec<Event> {
    let modes = InputModes { bracketed_paste: true, kitty_flags: 1, ..InputModes::default() };
    let what = Happening::Exited { exit: exit() };
    let entry = Entry {
        cursor: LogCursor(4),
        at: status().created_at,
        session: Some(id()),
        name: None,
        what,
    };
    let id_of_script = "key".parse().unwrap();
    vec![
        Event::Heartbeat(Heartbeat { seq: 1, offset: AT, state: State::Running }),
        Event::Repaint(Repaint {
            offset: AT,
            size: SIZE,
            first: false,
            last: true,
            data: "\x1b[H".into(),
        }),
        Event::Output(Output { offset: AT, data: Bytes::from_static(b"\0\xff") }),
        Event::Gap(Gap { from: Offset(1), to: AT }),
        Event::Resized(SIZE),
        Event::Ack(Ack { seq: Some(1), written: 3 }),
        Event::Exit(Box::new(exit())),
        Event::Detached("asked".to_owned()),
        Event::Refused(ErrorCode::DeliveryUnknown.because("broke")),
        Event::Done(()),
        Event::Status(Box::new(status())),
        Event::Summary(Box::new(Summary { status: status(), preview: vec!["$".to_owned()] })),
        Event::Reading(Extent { from: Offset(1), end: AT, state: State::Lost }),
        Event::Text(Text("界\n".into())),
        Event::Screen(ScreenInfo {
            size: SIZE,
            cursor: Cursor { row: 1, col: 2, visible: true },
            offset: AT,
        }),
        Event::InputState(InputState {
            offset: AT,
            tty: true,
            modes,
            cooked: Some(CookedLine { limit: 4095, typed: 1 }),
        }),
        Event::Awaited(Awaited { reason: WaitReason::Port, offset: AT }),
        Event::Signalled(vec![Pid(7)]),
        Event::Script(Script {
            id: id_of_script,
            keyed: true,
            state: ScriptState::Cancelled,
            code: Some(130),
            from: Offset(1),
            to: Some(AT),
            cwd: text("/"),
        }),
        Event::Found(id()),
        Event::Opened(()),
        Event::Closed(()),
        Event::Relay(()),
        Event::Started(Started { id: id(), created: true }),
        Event::Logged(Logged(Box::new(entry))),
        Event::Removed(id()),
        Event::Idle(()),
    ]
}

fn check<M: Message + PartialEq + Debug>(fixture: &[u8], messages: Vec<M>, kind: fn(&M) -> u8) {
    let mut written = BytesMut::new();
    messages.iter().for_each(|message| message.encode(&mut written).unwrap());
    assert_eq!(written, fixture);

    let (stream, mut random) = ([&HELLO, fixture].concat(), fastrand::Rng::with_seed(1));
    for longest in [1, 7, 100, stream.len()] {
        let (mut decoder, mut read, mut rest) = (Decoder::default(), Vec::<M>::new(), &stream[..]);
        while let Some(piece) = rest
            .split_off(..random.usize(1..=longest).min(rest.len()))
            .filter(|piece| !piece.is_empty())
        {
            decoder.feed(piece);
            read.extend(std::iter::from_fn(|| decoder.decode().unwrap()));
        }
        assert_eq!(read, messages);
    }
    for number in 0..=u8::MAX {
        let is_known = M::decode(number, Bytes::new()) != Err(FrameError::UnknownKind(number));
        assert_eq!(
            messages.iter().any(|message| kind(message) == number),
            is_known,
            "kind {number} needs a fixture"
        );
    }
}

#[test]
fn every_request_of_version_1_keeps_its_bytes() {
    let claim =
        Claim { id: ClaimId(7), remote: true, to: Claimed::Search, agent: Some("a".into()) };
    let later = vec![
        Request::Claim(Some(claim)),
        Request::Discard(Some(3)),
        Request::StartViewed(Box::default()),
        Request::Peril(id()),
    ];
    check(&[REQUESTS, LATER_REQUESTS].concat(), [requests(), later].concat(), Request::kind);
}

#[test]
fn every_event_of_version_1_keeps_its_bytes() {
    let peril = Peril { danger: "d".to_owned(), cure: "c".to_owned(), at_logout: true };
    let later = vec![Event::Discarded(true), Event::Peril(Some(peril))];
    check(&[EVENTS, LATER_EVENTS].concat(), [events(), later].concat(), Event::kind);
}

#[test]
fn a_message_over_the_limit_is_refused_and_leaves_the_stream_whole() {
    let mut out = BytesMut::from("before");
    let long = Event::Text(Text(vec![0; MAX_FRAME + 1].into()));
    assert_eq!(long.encode(&mut out), Err(FrameError::TooLong(MAX_FRAME + 1)));
    assert_eq!(out, "before");
}

#[test]
fn an_entry_from_a_later_build_is_read_as_unknown() {
    let line = r#"{"cursor":1,"at":"2027-01-15T08:00:00Z","session":null,"name":null,"kind":"novel","extra":1}"#;
    assert_eq!(serde_json::from_str::<Entry>(line).unwrap().what, Happening::Unknown);
}
