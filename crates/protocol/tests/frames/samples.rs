//! A message of every kind.

use std::os::unix::ffi::OsStringExt;

use bytes::Bytes;
use ptyhost_protocol::*;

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
    let mut exit = Exit::new(Cause::Parked, Coverage::Partial);
    exit.signal = Some(15);
    exit.by = Some(Sender { pid: Pid(9), uid: 1000, command: "ptyhost".to_owned() });
    exit.reason = text("why");
    exit.rule = Some(Rule { name: "park-after".to_owned(), after_ms: Millis(300_000) });
    exit.discarded = vec![Work::of(WorkKind::BackgroundJob, Process::from(&known()))];
    exit.survivors = vec![Process::from(&known())];
    exit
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
    let mut status = record.status(Liveness::Responsive, at);
    status.clients =
        vec![Viewer { pid: Pid(5), cols: 80, rows: 24, read_only: true, inside: Some(id()) }];
    status.work = vec![Work::hold(&"h1".parse().unwrap(), "deploy")];
    status.attention = record.attention;
    status.activity = Activity::Working;
    status
}

pub fn requests() -> Vec<Request> {
    let rules = Rules {
        kill_after_ms: Some(Millis(5)),
        helpers: vec!["lsp*".to_owned()],
        lifetime: Lifetime::Environment,
        ..Rules::default()
    };
    let env = vec![
        ("A".into(), Some("1".into())),
        ("B".into(), None),
        ("C".into(), Some(std::ffi::OsString::from_vec(vec![0xff]))),
    ];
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
            ..Conditions::default()
        }),
        Request::Stop(stop.clone()),
        Request::Signal(SignalRequest { name: "SIGINT".to_owned() }),
        Request::Change(Change::Rename { name: "web".parse().unwrap() }),
        Request::Change(Change::Label { labels: vec![("old".to_owned(), None)] }),
        Request::Change(Change::Resize { size: SIZE }),
        Request::Change(Change::Detach),
        Request::Change(Change::Release { id: hold.id.clone() }),
        Request::Change(Change::Hold(hold)),
        Request::Change(Change::Report { status: Declared::Blocked, text: text("go on?") }),
        Request::Change(Change::Adopt { owner: Some(known()) }),
        Request::Exec(ExecRequest {
            keyed: true,
            script: text("true"),
            ..ExecRequest::collect("key".parse().unwrap())
        }),
        Request::Layout(()),
        Request::Recap(ReadFrom::LatestInput),
        Request::Commands(()),
        Request::Environment(()),
        Request::CancelScript(()),
        Request::Summary(2),
        Request::Find("web".to_owned()),
        Request::Open(id()),
        Request::Close(()),
        Request::List(list.clone()),
        Request::Start(Box::new(StartRequest { spec, viewed: true })),
        Request::Remove(id()),
        Request::Repair(id()),
        Request::History(HistoryOptions {
            session: Some(id()),
            after: Some(LogCursor(4)),
            follow: true,
        }),
        Request::Fleet(list),
        Request::Kill(KillRequest { session: id(), stop }),
        Request::Claim(Some(Claim {
            id: ClaimId(7),
            remote: true,
            to: Claimed::Search,
            agent: Some("a".into()),
        })),
        Request::Discard(Some(3)),
        Request::Peril(id()),
        Request::Greeting(Greeting { version: "0.2.0".to_owned() }),
    ]
}

pub fn events() -> Vec<Event> {
    let modes = InputModes { bracketed_paste: true, kitty_flags: 1, ..InputModes::default() };
    let mut entry = Entry::new(status().created_at, Happening::Exited { exit: exit() });
    entry.cursor = LogCursor(4);
    entry.session = Some(id());
    let mut script = Script::running("key".parse().unwrap(), true, Offset(1));
    script.state = ScriptState::Cancelled;
    script.code = Some(130);
    script.to = Some(AT);
    script.cwd = text("/");
    let command = CommandRecord::running(1, text("make"), status().created_at, AT);
    let mut environment = Environment::default();
    environment.cwd = "/".into();
    environment.variables.push(("A".into(), "1".into()));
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
        Event::Refused(Error::NotIdle {
            session: id(),
            activity: Activity::Working,
            work: status().work,
        }),
        Event::Done(()),
        Event::Status(Box::new(status())),
        Event::Summary(Box::new(Summary::new(status(), vec!["$".to_owned()]))),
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
        Event::Script(Box::new(script)),
        Event::Layout(Layout {
            has_terminal: true,
            sizes: vec![SizeAt { offset: AT, size: SIZE }],
        }),
        Event::Recap(Box::new(Recap {
            end: AT,
            last_line: text("$"),
            command: Some(command.clone()),
            ..Recap::default()
        })),
        Event::Commands(vec![command]),
        Event::Environment(environment),
        Event::Found(id()),
        Event::Opened(()),
        Event::Closed(()),
        Event::Relay(()),
        Event::Started(Started { id: id(), created: true }),
        Event::Logged(Box::new(entry)),
        Event::Removed(id()),
        Event::Idle(()),
        Event::Discarded(true),
        Event::Peril(Some(Peril { danger: "d".to_owned(), cure: "c".to_owned(), at_logout: true })),
        Event::Greeting(Greeting { version: "0.2.0".to_owned() }),
    ]
}
